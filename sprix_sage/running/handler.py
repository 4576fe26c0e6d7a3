"""How an event revises a run's ledger, and how the limits, the log and the router hear of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..model import checks
from ..model.task import Requirement
from ..model.value import amended
from . import triggers
from .actions import Cancel
from .admission import Admission
from .approval import Approval
from .attempt import Attempt, Phase
from .end_reasons import EndReason
from .events import Completed, Event, Failed, Progress
from .ledger import Ledger
from .options import Options
from .outbox import Outbox
from .plan import CurrentPlan
from .records import Records
from .updates import Updates


@dataclass(slots=True)
class Replan:
    """Whether anything that could change the plan has happened since the last decision."""

    is_needed: bool
    is_routine: bool  # only steps that went as forecast have ended

    def request(self, is_routine: bool = False) -> None:
        self.is_routine = is_routine and (self.is_routine or not self.is_needed)
        self.is_needed = True


@dataclass(slots=True)
class EventHandler:
    """It decides nothing. Each change of an entry's cost, score or phase goes through `_revise`."""

    options: Options
    ledger: Ledger
    plan: CurrentPlan
    approval: Approval
    admission: Admission
    outbox: Outbox
    records: Records
    updates: Updates
    replan: Replan
    cancel_reason: str | None
    changes: int
    is_restored: bool = True  # and has yet to act
    draft_of: Callable[[str], Any] | None = None  # the driver's, by attempt id

    @property
    def is_over(self) -> bool:
        return self.ledger.is_done or (self.cancel_reason is not None and not self.ledger.live)

    def changed(self, is_late: bool = False) -> None:
        """Have the run saved. A later cost or verdict `is_late`, and any copy may bring those."""
        self.changes += 1
        if committer := self.outbox.committer:
            committer.is_unsaved = True
            committer.has_own_changes |= not is_late

    def take_over(self) -> None:
        """A run may be restored only to be read, so it takes nothing from its worker until now."""
        committer, usage = self.outbox.committer, self.admission.usage
        if self.is_restored and committer and usage.shared and not self.is_over:
            committer.takes_over = True
            for attempt in self.ledger.live.values():
                usage.shared.stage(usage.of(attempt), usage.of(attempt))
        self.is_restored &= self.is_over

    def tick(self, now_ms: float) -> None:
        ledger, was_ms = self.ledger, self.ledger.now_ms
        was_in_time = was_ms < ledger.deadline_at_ms
        ledger.tick(now_ms)
        if self.admission.usage.tell_time(was_ms):
            self.replan.request()
        if was_in_time and ledger.now_ms >= ledger.deadline_at_ms:
            self.replan.request()

    # Events of an attempt

    def report(self, event: Event, now_ms: float) -> None:
        ledger, before = self.ledger, self.ledger.find(event.attempt_id)
        after = before.after(event, ledger.no_earlier(now_ms), self.options.pass_mark)
        if after is before:
            return
        if isinstance(event, Progress) and _is_only_alive(before, after):
            self._notice(before, after, now_ms)  # a sign of life is neither logged nor saved
            return ledger.store(after)
        retry_after_ms = None
        if isinstance(event, Failed) and not (before.ending or after.was_accepted):
            self.approval.refused()
            if after.rule.backs_off:
                retry_after_ms = event.retry_after_ms
                not_before_ms = self.admission.not_before(after, retry_after_ms)
                after = amended(after, not_before_ms=not_before_ms)
        self._notice(before, after, now_ms)
        is_late = before.phase is Phase.ENDED
        self._revise(after, partial(self.records.event, event, after, is_late), retry_after_ms)

    def await_verdict(self, event: Completed, now_ms: float) -> None:
        before = self.ledger.find(event.attempt_id)
        if before.is_open:
            after = before.delivered(event, self.ledger.no_earlier(now_ms))
        else:
            after = before.billed(event, self.ledger.no_earlier(now_ms))
        if after is not before:
            self._notice(before, after, now_ms)
            late = {"late": True} if before.ending else {}
            self._revise(
                after, partial(self.records.attempt, "delivered", after, cost=event.cost, **late)
            )

    def record_verdict(self, attempt: Attempt, score: float, is_audit: bool) -> None:
        after = amended(attempt, late_verdict=score, is_audit=is_audit)
        self._revise(
            after, partial(self.records.attempt, "verdict", after, score=score, audit=is_audit)
        )

    def take_verdict(self, attempt: Attempt, score: float, is_audit: bool) -> None:
        """The journal has had this verdict first, and has stored its evidence and its record."""
        if attempt.late_verdict != score:
            former = self.ledger.score()
            self.ledger.store(amended(attempt, late_verdict=score, is_audit=is_audit))
            self.updates.outcome(self.ledger.score(), former, attempt.attempt_id)
            self.changed(is_late=True)

    def amend(self, attempt: Attempt, **fields: object) -> None:
        """Change what only a driver reads."""
        self.take_over()
        self.ledger.store(amended(attempt, **fields))
        self.changed()

    def record_resend(self, attempt: Attempt) -> None:
        after = amended(attempt, resends=attempt.resends + 1)
        self.replan.request()
        self._revise(after, partial(self.records.attempt, "resent", after))

    def end(self, attempt: Attempt, ending: EndReason, reason: str) -> None:
        """End an attempt on the run's own account, and tell its agent if it has it."""
        after = attempt.ended(ending, reason, self.ledger.now_ms)
        if attempt.is_open and self.draft_of and (draft := self.draft_of(attempt.attempt_id)):
            after = amended(after, output=checks.json_value(draft, "the draft"), is_judged=False)
        if self.outbox.withdraw(attempt.attempt_id):  # its Start never reached the caller
            after = amended(
                after, ending=EndReason.DROPPED, is_timed=False, cost=0.0, cost_fraction=1.0
            )
        elif attempt.is_open:
            self.outbox.actions.insert(0, Cancel(attempt.attempt_id, attempt.agent_id, reason))
        self.replan.request()
        self._revise(after, partial(self.records.attempt, "cancel", after, reason=reason))

    def _notice(self, before: Attempt, after: Attempt, now_ms: float) -> None:
        """Take note of the time, and of whether this change of an entry could change the plan."""
        self.changes += 1
        if not self.is_over:
            self.tick(now_ms)
        if after.ending is EndReason.COMPLETED and not before.ending:
            self.replan.request(is_routine=triggers.is_as_forecast(after, self.ledger))
        elif triggers.is_news(before, after, self.ledger, bool(self.approval.decision)):
            self.replan.request()

    # Changes to the task

    def cancel(self, reason: str) -> None:
        self.take_over()
        self.changed()
        self.cancel_reason = reason
        self.approval.close()
        self.admission.keep_only(())
        if not self.ledger.live:
            self._close("canceled", reason=reason)

    def add_steps(self, steps: Sequence[Requirement]) -> None:
        self.ledger.add_steps(steps)
        self.take_over()
        self.changed()
        self.replan.request()
        self.records.note("steps_added", steps=[step.name for step in steps])

    # Revising an entry

    def _revise(
        self, after: Attempt, record: Callable[[], None], retry_after_ms: float | None = None
    ) -> None:
        ledger, before = self.ledger, self.ledger.attempts[after.attempt_id]
        former_score = ledger.score()
        if not before.ending:
            self.take_over()
        self.changed(is_late=before.ending is not None)
        ledger.store(after)
        self.admission.usage.settle(before, after, retry_after_ms)
        record()
        self.updates.post(before, after)
        if after.ending and not before.ending:
            self._close_step(after)
        if after.ending is EndReason.COMPLETED:
            self.updates.outcome(ledger.score(), former_score, after.attempt_id)

    def _close_step(self, attempt: Attempt) -> None:
        """Close the step of an attempt that has just ended, and the run if that ends it."""
        if attempt.ending is EndReason.COMPLETED:
            self.plan.complete(attempt.requirement)
        else:  # an earlier "no" was to another question
            self.approval.forget_rejections(attempt.requirement)
        if self.ledger.is_done:
            self._close("done", score=self.ledger.score())
        elif self.is_over:
            self._close("canceled", reason=self.cancel_reason)

    def _close(self, kind: str, **fields: object) -> None:
        self.approval.close()
        self.admission.keep_only(())
        self.admission.set_alarm()
        self.records.end(kind, **fields)


def _is_only_alive(before: Attempt, after: Attempt) -> bool:
    return amended(after, heard_ms=before.heard_ms, unchanged_ms=before.unchanged_ms) == before
