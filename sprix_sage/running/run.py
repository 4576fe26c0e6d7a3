"""One task from its first decision to its last step, with no I/O and no clock."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ..limits.pool import BudgetPool, charges_of
from ..model import checks
from ..model.agent import Bid
from ..model.errors import InputError
from ..model.task import MAX_STEPS, Requirement, Task
from ..model.value import amended, nested
from ..router import SAGERouter, core_of
from ..routing.checkpoint import FRESH, Checkpoint
from .actions import Action
from .approval import NeedsApproval, SavedApproval
from .attempt import Phase
from .changes import RunStore, StoredRun
from .commands import Command, CommandKind
from .commits import Write
from .end_reasons import EndReason
from .engine import Engine
from .events import Completed, Event, Waiting
from .options import Options
from .outbox import Log, SavedOutbox
from .plan import SavedPlan
from .saved import FORMAT, SavedRun, read_saved
from .triggers import stalls_at
from .view import RunView

# All that new runs have in common, checked once and not for each of them.
_UNBEGUN = SavedRun(
    Task("new", [Requirement("new")]),
    Options(None, None, 1, False),
    SavedPlan(None),
    SavedApproval(),
    SavedOutbox(),
)

# As random as a UUID, and quicker to make.
_ID_BYTES = 16


class TaskRun(RunView):
    """Tell it what happens with `report`, and ask it what to do with `advance`.

    Times are the caller's milliseconds: epoch time, if a run is to survive a restart. Many runs
    may share a router, but one run belongs to one thread at a time.
    """

    def __init__(
        self,
        router: SAGERouter,
        task: Task,
        *,
        owner_id: str | None = None,
        stall_after_ms: float | None = None,
        accept_score: float | None = None,
        max_attempts: int = 3,
        retry_in_place: bool = False,
        needs_approval: NeedsApproval | None = None,
        log: Log | None = None,
        stop_at_limits: bool = False,
        pool: BudgetPool | None = None,
        judge_cost: float = 0.0,
    ) -> None:
        attempts = stall_after_ms, accept_score, max_attempts, retry_in_place
        options = Options(*attempts, stop_at_limits, judge_cost)
        task = nested(Task)(task, "task")
        plan = _UNBEGUN.plan if owner_id is None else SavedPlan(owner_id)
        saved = amended(
            _UNBEGUN, task=task, options=options, plan=plan, run_id=os.urandom(_ID_BYTES).hex()
        )
        self._set_up(router, saved, needs_approval, log, pool)
        self._engine.handler.is_restored = False

    def _set_up(
        self,
        router: SAGERouter,
        saved: SavedRun,
        needs_approval: NeedsApproval | None,
        log: Log | None,
        pool: BudgetPool | None,
    ) -> None:
        if not isinstance(router, SAGERouter):
            checks.refuse("router", "a SAGERouter", router)
        checks.optional(checks.function)(needs_approval, "needs_approval")
        checks.optional(checks.function)(log, "log")
        if needs_approval is not None:
            saved = amended(saved, options=amended(saved.options, has_approval=True))
        elif saved.options.has_approval:
            raise InputError(
                f"the run of {saved.task.task_id!r} was saved with needs_approval, "
                "so from_dict needs needs_approval= too"
            )
        if pool is not None:
            if not isinstance(pool, BudgetPool):
                checks.refuse("pool", "a BudgetPool", pool)
            saved = amended(saved, options=amended(saved.options, has_pool=True))
        charges = None if pool is None else charges_of(pool)
        self._engine = Engine(router, saved, needs_approval, log, charges)
        self._given = router, needs_approval, log, pool
        self._wake: Callable[[], object] | None = None
        self._lacks_pool = saved.options.has_pool and pool is None

    # Driving it

    def advance(self, now_ms: float, bids: Iterable[Bid] | None = None) -> tuple[Action, ...]:
        """What to do now, cancels first. It routes only on an event that could change the plan.

        `bids` replace those given before. If this raises, the next call returns the actions.
        """
        now_ms = checks.signed(now_ms, "now_ms")
        self._require_pool()
        if bids is not None:
            listed = checks.each(nested(Bid))(bids, "bids")
            if listed != self._engine.planner.bids:
                # A bidder may have just left, or be about to join, so any agent's bid is kept.
                Checkpoint(self.task, FRESH, None, listed)
                self._engine.take_bids(listed)
        return self._engine.advance(now_ms)

    def report(self, event: Event, now_ms: float) -> None:
        """Count an event. A repeated one is ignored, and a late one revises the cost."""
        if not isinstance(event, Event):
            checks.refuse("event", "a Progress, Waiting, Completed or Failed", event)
        self._require_pool(has_cost=not isinstance(event, Waiting) and event.cost is not None)
        self._engine.handler.report(event, checks.signed(now_ms, "now_ms"))
        self._changed()

    def _require_pool(self, has_cost: bool = False) -> None:
        """A run may be restored without its pool to be read or given verdicts, but not to spend."""
        if self._lacks_pool and (has_cost or not self._engine.handler.is_over):
            raise InputError(f"{self._name} was saved with a pool, so from_dict needs pool=")

    # Steering it

    def approve(self) -> None:
        """Let the pending decision act at the next `advance`, if it is still the router's plan."""
        self._obey(Command(CommandKind.APPROVE))

    def reject(self) -> None:
        """Refuse the pending decision. The run keeps to the plan in force as far as it can."""
        self._obey(Command(CommandKind.REJECT))

    def answer(self, step: str, answer: Any) -> None:
        """Answer a step's question with text or JSON data, for its driver to send."""
        waiting = {a.requirement: a for a in self._engine.live if a.phase is Phase.WAITING}
        if checks.identifier(step, "step") not in waiting:
            raise InputError(f"step {step!r} awaits no answer; those that do: {list(waiting)}")
        if answer is None:
            checks.refuse("the answer", "text or JSON data", answer)
        if self._wake and waiting[step].is_sending_answer:
            raise InputError(f"step {step!r} has had its answer, which is on its way to the agent")
        self._obey(Command(CommandKind.ANSWER, attempt_id=waiting[step].attempt_id, text=answer))

    def _obey(self, command: Command) -> None:
        self._engine.steering.obey(command)
        self._changed()
        self._engine.raise_if_stale()

    def cancel(self, reason: str = "canceled") -> None:
        """Give the task up, with no blame on any agent. The next `advance` cancels its attempts."""
        checks.text(reason, "reason")
        if not self._engine.handler.is_over and self._engine.handler.cancel_reason is None:
            self._obey(Command(CommandKind.CANCEL, text=reason))

    def add_steps(self, requirements: Iterable[Requirement]) -> None:
        """Add steps, which may depend on any others. A run that was done goes on."""
        steps = checks.each(nested(Requirement), MAX_STEPS)(requirements, "requirements")
        if self._engine.handler.cancel_reason is not None:
            raise InputError(f"{self._name} has been canceled, so it takes no more steps")
        if steps:
            self._engine.handler.add_steps(steps)
            self._changed()

    def retry(self) -> None:
        """Give a blocked run its attempts again, and forget what was rejected."""
        if self.status != "blocked":
            raise InputError(
                f"only a blocked run can be retried, and {self._name} is {self.status}"
            )
        self._obey(Command(CommandKind.RETRY))

    def record_verdict(self, step: str, score: float, *, audit: bool = False) -> bool:
        """Say how a completed step turned out, in place of its judge. False the second time.

        `audit` says that the step was drawn at random, so that it may speak for other steps.
        """
        checks.flag(audit, "audit")
        ledger, score = self._engine.ledger, checks.score(score, "score")
        checks.known([checks.identifier(step, "step")], ledger.steps, "step", "step")
        if step not in ledger.completed:
            raise InputError(f"the step {step!r} of {self._name} is open, so it takes no verdict")
        self._engine.read_inbox()
        if is_new := ledger.completed[step].late_verdict is None:
            self._engine.handler.record_verdict(ledger.completed[step], score, audit)
        self._changed()
        return is_new

    def _changed(self) -> None:
        if self._wake:
            self._wake()
        self._engine.outbox.deliver()

    # For drivers

    def worth_judging(self, attempt_id: str, fraction: float | None = None) -> bool:
        """Whether a verdict on this attempt's draft, at `fraction` done, is worth `judge_cost`."""
        attempt, fee = self._engine.ledger.find(attempt_id), self._engine.options.judge_cost
        fraction = checks.optional(checks.fraction)(fraction, "fraction")
        if not (attempt.is_open and fee):
            return attempt.is_open
        return self._engine.planner.worth_of_verdict(attempt, fraction) > fee

    def verdict_on(self, attempt_id: str, output: Any) -> float | None:
        """The score that this very output of the attempt has been given, if any."""
        attempt = self._engine.ledger.find(attempt_id)
        return attempt.quality if attempt.is_judged and output == attempt.output else None

    def await_verdict(self, event: Completed, now_ms: float) -> None:
        """Keep a delivery, and stop its agent's clock, until a `Completed` brings its score."""
        if not isinstance(event, Completed):
            checks.refuse("event", "a Completed", event)
        self._require_pool(has_cost=event.cost is not None)
        self._engine.handler.await_verdict(event, checks.signed(now_ms, "now_ms"))
        self._changed()

    def reset_silence(self, attempt_id: str, now_ms: float, delay_ms: float | None = 0.0) -> None:
        """Say that an attempt's silence until now was the caller's doing.

        So was `delay_ms` of the time that it has taken. None means that its time is not known.
        """
        ledger, attempt = self._engine.ledger, self._engine.ledger.find(attempt_id)
        now_ms = checks.signed(now_ms, "now_ms")
        delay_ms = checks.optional(checks.amount)(delay_ms, "delay_ms")
        if attempt.phase is Phase.WORKING:
            self._engine.handler.tick(now_ms)
            ledger.restart_clock(attempt, delay_ms)
            self._engine.handler.changes += 1

    def heartbeat(self, attempt_id: str, now_ms: float, *, has_progressed: bool = False) -> None:
        """Count a sign of life, with no record and no save. Progress resets both timeouts."""
        ledger, attempt = self._engine.ledger, self._engine.ledger.find(attempt_id)
        if attempt.phase is Phase.WORKING:
            self._engine.handler.tick(checks.signed(now_ms, "now_ms"))
            unchanged_ms = attempt.unchanged_ms + ledger.now_ms - attempt.heard_ms
            unchanged_ms = 0.0 if has_progressed else unchanged_ms
            ledger.store(amended(attempt, heard_ms=ledger.now_ms, unchanged_ms=unchanged_ms))
            self._engine.handler.changes += 1

    def stalled_by(self, now_ms: float) -> set[str]:
        """The ids of the attempts that `advance(now_ms)` would give up as stalled."""
        now_ms = self._engine.ledger.no_earlier(checks.signed(now_ms, "now_ms"))
        return {
            a.attempt_id for a in self._engine.live if stalls_at(a, self._engine.options) <= now_ms
        }

    def set_checkpoint(self, attempt_id: str, checkpoint: Any) -> None:
        """Save this JSON data with an attempt: what you need to follow it after a restart."""
        attempt = self._engine.ledger.find(attempt_id)
        checkpoint = checks.json_value(checkpoint, "checkpoint")
        if checkpoint != attempt.checkpoint:
            self._engine.handler.amend(attempt, checkpoint=checkpoint)
            self._changed()

    def take_answer(self, attempt_id: str, checkpoint: Any) -> None:
        """Drop an attempt's answer from `answers`, and set the checkpoint that now holds it."""
        attempt = self._engine.ledger.find(attempt_id)
        checkpoint = checks.json_value(checkpoint, "checkpoint")
        self._engine.handler.amend(attempt, checkpoint=checkpoint, answer=None)
        self._changed()

    def record_resend(self, attempt_id: str) -> None:
        """Say that an attempt's request goes out again, so that its agent may charge twice."""
        attempt = self._engine.ledger.find(attempt_id)
        if attempt.is_open:
            self._require_pool()
            self._engine.handler.record_resend(attempt)
            self._changed()

    def forget(self, now_ms: float) -> None:
        """Free its slots and charge its reservations, as if nobody referred to it any more."""
        self._engine.forget(checks.signed(now_ms, "now_ms"))

    def abandon(self, attempt_id: str) -> None:
        """End an attempt that the caller cannot follow any more. It uses up no attempt."""
        attempt = self._engine.ledger.find(attempt_id)
        if attempt.is_open:
            self._require_pool()
            self._engine.handler.end(attempt, EndReason.DROPPED, "lost")
            self._changed()

    @contextmanager
    def attended(
        self,
        wake: Callable[[], object],
        *,
        has_judge: bool = False,
        draft_of: Callable[[str], Any] | None = None,
    ) -> Iterator[Callable[[], Write | None]]:
        """For an event loop: `wake` is called at each change, and no call waits for a journal.

        It gives a function that returns the next slow write, to be called in any thread, or None.
        `advance` returns no actions until those writes are done. With `has_judge`, results will be
        scored in time, so fallbacks are planned. `draft_of` is that of `drive`.
        """
        if self._wake is not None:
            raise InputError(f"{self._name} is already being driven")
        self._wake = self._engine.on_command = checks.function(wake, "wake")
        self._engine.planner.has_judge = checks.flag(has_judge, "has_judge")
        self._engine.handler.draft_of = checks.optional(checks.function)(draft_of, "draft_of")
        self._engine.defer_slow_writes(True)
        try:
            yield self._engine.next_slow_write
        finally:
            self._wake, self._engine.planner.has_judge = None, False
            self._engine.handler.draft_of = self._engine.on_command = None
            self._engine.defer_slow_writes(False)

    @property
    def _name(self) -> str:
        return f"the run of {self.task.task_id!r}"

    # Saving it

    def to_dict(self, *, shared: bool = False) -> dict[str, Any]:
        """The whole run, outputs included, as strict JSON data.

        If `shared`, it costs only what has changed since the last such call, and has the very same
        objects for the rest. Nothing in it may then be changed.
        """
        engine, saved = self._engine, self._engine.saved()
        if engine.committer:
            engine.committer.note_save(saved.revision)
        is_shared = checks.flag(shared, "shared")
        return engine.shared_json(saved) if is_shared else FORMAT.stamp(saved.to_dict())

    @classmethod
    def from_dict(
        cls,
        router: SAGERouter,
        saved: Mapping[str, Any],
        *,
        needs_approval: NeedsApproval | None = None,
        log: Log | None = None,
        pool: BudgetPool | None = None,
    ) -> "TaskRun":
        run = cls.__new__(cls)
        run._set_up(router, read_saved(saved), needs_approval, log, pool)
        if isinstance(saved, StoredRun) and core_of(router).recorder:
            # A log that stopped here would leave reports without the rest of the run.
            attach(run, saved.store, logs=log is None and run._engine.outbox.logged_to_journal)
        return run

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_engine": self._engine.saved(), "_wake": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        router, *hooks = state["_given"]
        self._set_up(router, state["_engine"], *hooks)


def attach(run: TaskRun, store: RunStore, *, logs: bool = False) -> bool:
    """Have each of the run's commits save it, if it commits to this store at all."""
    committer = run._engine.committer
    if committer is None or committer.store is not store:
        return False
    committer.is_attached = True
    if logs:
        run._engine.outbox.log_to_journal_too()
    return True


def is_saved_in(run: TaskRun, store: RunStore) -> bool:
    """Whether the run's last commit to this store saved it as it stands."""
    engine, committer = run._engine, run._engine.committer
    is_committed = committer and committer.store is store and committer.has_saved(engine.revision)
    return bool(is_committed and not engine.outbox.actions)
