"""A run's state machine: how news leads to decisions, and decisions to actions."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

from ..core import putting_off
from ..model.agent import Bid
from ..model.decision import RouteDecision
from ..model.errors import NoRouteError
from ..model.task import Requirement
from ..model.value import amended, unchecked
from ..router import SAGERouter, core_of
from . import watch
from .actions import Action, Cancel
from .admission import Admission
from .approval import Approval, NeedsApproval, Stage, Status
from .attempt import Attempt, Phase
from .endings import Ending
from .events import Completed, Event, Failed
from .ledger import Ledger
from .lessons import Lessons
from .outbox import Log, Outbox
from .plan import Plan
from .planner import Planner, Proposal
from .pool import Account, BudgetPool
from .records import Records
from .saved import SavedRun

RunStatus = Literal["running", "waiting", "blocked", "done", "canceled"]


class Engine:
    """Its callers have checked what they pass. Each of its parts changes only its own state."""

    def __init__(
        self,
        router: SAGERouter,
        saved: SavedRun,
        needs_approval: NeedsApproval | None,
        log: Log | None,
        pool: BudgetPool | None,
    ) -> None:
        self._core, self.options = core_of(router), saved.options
        clock = saved.began_ms, saved.now_ms, saved.retried_at
        self.ledger = ledger = Ledger(
            saved.run_id, saved.task, self.options.judge_cost, saved.attempts, *clock
        )
        self.plan, self.outbox = Plan(saved.plan), Outbox(saved.outbox, self._core, log)
        self._admission = Admission(self._core, ledger, Account(pool) if pool else None)
        self.planner = Planner(router, self.options, ledger, self.plan, self._admission)
        self.approval = Approval(saved.approval, needs_approval, ledger, self.plan, self.planner)
        self.records = Records(ledger, self.outbox)
        self._lessons = Lessons(ledger, self.plan, self.outbox)
        self.planner.bids, self._roster_digest = saved.bids, saved.roster_digest
        self._has_news, self._obstacle, self._halt = saved.has_news, saved.obstacle, saved.halt
        self.cancel_reason, self.changes = saved.cancel_reason, saved.revision
        self._is_routine = saved.is_routine
        self._awaits_records = False  # the unsent starts do, and no error has held them back

    def saved(self) -> SavedRun:
        ledger = self.ledger
        return unchecked(
            SavedRun,
            run_id=ledger.run_id,
            task=ledger.task,
            options=self.options,
            plan=self.plan.saved(),
            approval=self.approval.saved(),
            outbox=self.outbox.saved(),
            status=self.status,
            revision=self.changes + self.outbox.deliveries,
            attempts=tuple(ledger.attempts.values()),
            began_ms=ledger.began_ms,
            now_ms=ledger.clock_ms,
            retried_at=ledger.retried_at,
            bids=self.planner.bids,
            roster_digest=self._roster_digest,
            has_news=self._has_news or self._admission.is_waiting,  # queues are not saved
            is_routine=self._is_routine,
            obstacle=self._obstacle,
            halt=self._halt,
            cancel_reason=self.cancel_reason,
        )

    # Where it stands

    @property
    def is_over(self) -> bool:
        return self.ledger.is_done or (self.cancel_reason is not None and not self.ledger.live)

    @property
    def status(self) -> RunStatus:
        if self.is_over:
            return "done" if self.ledger.is_done else "canceled"
        return "waiting" if self.waiting_reason else "blocked" if self.blocked_reason else "running"

    @property
    def pending(self) -> RouteDecision | None:
        return self.approval.decision if self.approval.stage is Stage.HELD else None

    @property
    def waiting_reason(self) -> str | None:
        if self.pending:
            return f"approval of: {self.pending.explanation}"
        live = self.ledger.live.values()
        has_more_to_do = self._admission.expects_to_start or self.cancel_reason is not None
        if live and not has_more_to_do and all(a.phase is Phase.WAITING for a in live):
            return "; ".join(f"{attempt.attempt_id!r} needs {attempt.reason!r}" for attempt in live)
        return None

    @property
    def blocked_reason(self) -> str | None:
        is_busy = self._has_news or self.approval.decision or self._admission.is_waiting
        return None if is_busy or self.ledger.live or self.is_over else self._obstacle

    @property
    def wake_at_ms(self) -> float | None:
        ledger, times = self.ledger, [self._admission.wake_ms]
        for attempt in ledger.live.values():
            times += watch.stalls_at(attempt, self.options), watch.overdue_at(attempt)
        is_at_work = any(a.phase is Phase.WORKING for a in ledger.live.values())
        is_bound = self.options.stop_at_limits and (ledger.live or self.pending)
        if (
            is_at_work or is_bound or self._admission.is_waiting
        ) and ledger.now_ms < ledger.deadline_at_ms:
            times.append(ledger.deadline_at_ms)
        return min((at for at in times if at is not None and at < math.inf), default=None)

    # Time passing

    def advance(self, now_ms: float) -> tuple[Action, ...]:
        ledger, outbox = self.ledger, self.outbox
        self.changes += not self.is_over or bool(outbox.actions)
        if not self.is_over:
            self.tick(now_ms)
            self._look_around()
        if not outbox.deliver():  # so that the decision knows what was just learned
            return ()
        if self._has_news and not self._awaits_records:
            for attempt_id in outbox.unsent:  # decided before the news, so it may no longer hold
                self.end(ledger.find(attempt_id), Ending.DROPPED, "never sent")
        if not outbox.unsent and self._must_decide():
            with putting_off(outbox.put_off if outbox.defers else None):
                self._decide()
        self._admission.set_alarm()
        self._awaits_records = not outbox.deliver()
        if self._awaits_records:
            return ()
        for attempt in map(ledger.find, outbox.unsent):
            ledger.restart_clock(attempt, ledger.now_ms - attempt.started_ms)
        actions, outbox.actions = tuple(outbox.actions), []
        return actions

    def defer_slow_writes(self, defers: bool) -> None:
        self.outbox.defers, self._awaits_records = defers, False

    def tick(self, now_ms: float) -> None:
        ledger = self.ledger
        was_in_time = ledger.now_ms < ledger.deadline_at_ms
        ledger.tick(now_ms)
        if was_in_time and ledger.now_ms >= ledger.deadline_at_ms:
            self._hear_news()

    def _hear_news(self, is_routine: bool = False) -> None:
        self._is_routine = is_routine and (self._is_routine or not self._has_news)
        self._has_news = True

    def _must_decide(self) -> bool:
        if self.ledger.is_done or self.cancel_reason is not None:
            return False
        if self._admission.has_news():
            self._hear_news()
        is_answered = self.approval.stage in (Stage.APPROVED, Stage.REJECTED)
        return self._has_news or (is_answered and not self._admission.is_waiting)

    def _look_around(self) -> None:
        ledger = self.ledger
        if self.cancel_reason is not None:
            for attempt in list(ledger.live.values()):
                self.end(attempt, Ending.DROPPED, self.cancel_reason)
            return
        self._notice_roster()
        limit = self._hard_limit(for_starts=False)
        unsent = set(self.outbox.unsent)
        for attempt in [attempt for attempt in ledger.live.values() if attempt.is_open]:
            if reason := limit or self._overrun_by(attempt):
                self.end(attempt, Ending.STOPPED, reason)
            elif attempt.attempt_id in unsent:
                continue
            elif watch.stalls_at(attempt, self.options) <= ledger.now_ms:
                self.end(amended(attempt, has_stalled=True), Ending.LOST, "stalled")
            elif watch.is_overrunning(attempt, ledger.now_ms):
                ledger.store(watch.reviewed(attempt, ledger.now_ms))
                self._hear_news()

    def _hard_limit(self, for_starts: bool) -> str | None:
        return watch.hard_limit(self.ledger, for_starts) if self.options.stop_at_limits else None

    def _overrun_by(self, attempt: Attempt) -> str | None:
        """A limit stops work only for that work's own overrun."""
        account = self._admission.account
        if not watch.is_past_its_reservation(attempt, self.options):
            return None
        if self.ledger.is_overdrawn:
            return watch.budget_spent(self.ledger)
        return "the pool is spent" if account and account.is_overdrawn else None

    def _notice_roster(self) -> None:
        ledger, roster = self.ledger, self._core.roster
        with self._core.lock:
            digest, earlier = roster.digest(), self._roster_digest
            if digest == earlier:
                return
            changed, self._roster_digest = roster.changed_since(earlier), digest
            agents = {a.agent_id: roster.agents.get(a.agent_id) for a in ledger.live.values()}
        owner_id = self.plan.owner_id or self._core.incumbent_id
        if changed is not None and not watch.could_matter(changed, ledger, owner_id):
            return
        if self.blocked_reason:  # with nothing else left to try, it is worth asking again
            self.approval.forget_rejections()
        self._hear_news()
        # Work without permission stops at once. That is no choice, so it waits for no approval.
        for attempt in list(ledger.live.values()):
            if attempt.is_open and watch.has_lost_permission(
                attempt, agents[attempt.agent_id], ledger
            ):
                self.end(attempt, Ending.DROPPED, "permission revoked")

    # Deciding

    def _decide(self) -> None:
        status: Status = "declined"
        self._halt = self._halt or self._admission.refused_for_too_long()
        obstacle = self._halt or self._hard_limit(for_starts=True) or self._exhausted()
        proposal, waiting = None, list[str]()
        if obstacle is None:
            try:
                proposal, status = self._reviewed()
            except NoRouteError as error:
                obstacle = str(error)
        if proposal and status == "declined":
            obstacle = f"rejected: {proposal.decision.explanation}"
        elif proposal and (unpaid := self.planner.beyond_pool(proposal.decision)):
            obstacle, status = f"the pool cannot pay for the step {unpaid[0]!r}", "declined"

        if proposal and proposal.decision is not self.plan.current:
            self.records.decision(proposal, status)
        if proposal and status == "applied":
            waiting = self._apply(proposal.decision)
        else:  # it predates the news, which may have been a failure or a revoked permission
            self.plan.current = None
        self._admission.keep_only(waiting)
        if overdue := self._admission.queued_for_too_long():
            self._halt = obstacle = overdue
            self._admission.keep_only(waiting := [])
        self._has_news, self._obstacle = False, obstacle
        self.approval.decided(proposal.decision if proposal else None, status, bool(waiting))
        if self.blocked_reason:
            self.records.end("blocked", reason=obstacle)

    def _reviewed(self) -> tuple[Proposal, Status]:
        approval, planner = self.approval, self.planner
        if approval.decision and not self._has_news:
            return approval.review(Proposal(approval.decision), has_news=False)
        if self._is_routine and not approval.decision and (routine := planner.routine()):
            return routine, "applied"
        return approval.review(planner.propose(), has_news=True)

    def _exhausted(self) -> str | None:
        last = watch.exhausted(self.ledger, self.options)
        if last is None:
            return None
        if last.ending is Ending.WORK:
            self._lessons.outcome(0.0)
        failures = self.ledger.used[last.requirement]
        return (
            f"step {last.requirement!r} has reached max_attempts ({failures} failed), "
            f"last with {last.agent_id!r}: {last.reason!r}"
        )

    def _apply(self, decision: RouteDecision) -> list[str]:
        """Act on the decision, and return the steps that must wait to start."""
        ledger, starts, waiting = self.ledger, self.planner.starts_under(decision), []
        for attempt in self.planner.displaced_by(decision):
            self.end(attempt, Ending.MOVED, f"moved to {decision.assignments[attempt.requirement]}")
        if decision is not self.plan.current:
            self.plan.adopt(decision, ledger, self.planner.is_long)
        for name in starts:
            if self._admission.admit(name, decision.steps[name]):
                attempt = ledger.begin(name, decision)
                self.outbox.actions.append(ledger.start_of(attempt))
                self.records.attempt("start", attempt, estimate=attempt.estimate)
            else:
                waiting.append(name)
        return waiting

    # News from outside

    def take_bids(self, bids: tuple[Bid, ...]) -> None:
        if set(bids) != set(self.planner.bids):
            self.planner.bids = bids
            self.changes += 1
            self._hear_news()

    def report(self, event: Event, now_ms: float) -> None:
        ledger, before = self.ledger, self.ledger.find(event.attempt_id)
        after = before.after(event, ledger.no_earlier(now_ms), self.options.pass_mark)
        if after is before:
            return
        retry_after_ms = None
        if isinstance(event, Failed) and not (before.ending or after.was_accepted):
            self.approval.refused()
            if after.rule.backs_off:
                retry_after_ms = event.retry_after_ms
                not_before_ms = self._admission.not_before(after, retry_after_ms)
                after = amended(after, not_before_ms=not_before_ms)
        self._hear(before, after, now_ms)
        is_late = before.phase is Phase.ENDED
        self._book(after, partial(self.records.event, event, after, is_late), retry_after_ms)

    def await_verdict(self, event: Completed, now_ms: float) -> None:
        before = self.ledger.find(event.attempt_id)
        if before.is_open:
            after = before.delivered(event, self.ledger.no_earlier(now_ms))
        else:
            after = before.billed(event, self.ledger.no_earlier(now_ms))
        if after is not before:
            self._hear(before, after, now_ms)
            late = {"late": True} if before.ending else {}
            self._book(
                after, partial(self.records.attempt, "delivered", after, cost=event.cost, **late)
            )

    def _hear(self, before: Attempt, after: Attempt, now_ms: float) -> None:
        """Take note of the time, and of whether this change of an entry could change the plan."""
        self.changes += 1
        if not self.is_over:
            self.tick(now_ms)
        if after.ending is Ending.COMPLETED and not before.ending:
            self._hear_news(is_routine=watch.is_as_forecast(after, self.ledger))
        elif watch.is_news(before, after, self.ledger, bool(self.approval.decision)):
            self._hear_news()

    def cancel(self, reason: str) -> None:
        self.cancel_reason = reason
        self.approval.close()
        self._admission.keep_only(())
        if not self.ledger.live:
            self._close("canceled", reason=reason)

    def add_steps(self, steps: Sequence[Requirement]) -> None:
        self.ledger.add_steps(steps)
        self._hear_news()
        self.records.note("steps_added", steps=[step.name for step in steps])

    def retry(self) -> None:
        self.ledger.retry()
        self.approval.forget_rejections()
        self._halt = None
        self._hear_news()
        self.records.note("retry")

    def record_verdict(self, attempt: Attempt, score: float) -> None:
        after = amended(attempt, late_verdict=score)
        self._book(after, partial(self.records.attempt, "verdict", after, score=score))

    def end(self, attempt: Attempt, ending: Ending, reason: str) -> None:
        """End an attempt on the run's own account, and tell its agent if it has it."""
        after = attempt.ended(ending, reason, self.ledger.now_ms)
        if self.outbox.withdraw(attempt.attempt_id):  # its Start never reached the caller
            after = amended(
                after, ending=Ending.DROPPED, is_timed=False, cost=0.0, cost_fraction=1.0
            )
        elif attempt.is_open:
            self.outbox.actions.insert(0, Cancel(attempt.attempt_id, attempt.agent_id, reason))
        self._hear_news()
        self._book(after, partial(self.records.attempt, "cancel", after, reason=reason))

    # The ledger

    def _book(
        self, after: Attempt, record: Callable[[], None], retry_after_ms: float | None = None
    ) -> None:
        """Revise an entry. The run, the pool, the seats, the log and the router hear it here."""
        ledger, before = self.ledger, self.ledger.find(after.attempt_id)
        former_score = ledger.score()
        ledger.store(after)
        self._admission.post(before, after, retry_after_ms)
        record()
        self._lessons.post(before, after)
        if after.ending and not before.ending:
            self._settle(after)
        if after.ending is Ending.COMPLETED:
            self._lessons.outcome(ledger.score(), former_score)

    def _settle(self, attempt: Attempt) -> None:
        """Close the step of an attempt that has just ended, and the run if that ends it."""
        if attempt.ending is Ending.COMPLETED:
            self.plan.complete(attempt.requirement)
        else:  # an earlier "no" was to another question
            self.approval.forget_rejections(attempt.requirement)
        if self.ledger.is_done:
            self._close("done", score=self.ledger.score())
        elif self.is_over:
            self._close("canceled", reason=self.cancel_reason)

    def _close(self, kind: str, **fields: object) -> None:
        self.approval.close()
        self._admission.keep_only(())
        self._admission.set_alarm()
        self.records.end(kind, **fields)
