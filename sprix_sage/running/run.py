"""One task from its first decision to its last step: a state machine with no I/O and no clock."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal

from ..learning.credit import example_of
from ..learning.update import Update
from ..model import checks
from ..model.agent import Bid
from ..model.decision import RouteDecision
from ..model.errors import InputError, NoRouteError
from ..model.state import ExecutionState
from ..model.stored import Format, Upgrade
from ..model.task import Task
from ..model.value import nested
from ..router import SAGERouter, core_of
from ..routing.checkpoint import FRESH, Checkpoint
from .actions import Action, Cancel, Start
from .approval import Approval, NeedsApproval
from .attempt import Attempt, Phase
from .events import Completed, Event
from .ledger import Ledger
from .outbox import Log, Outbox
from .planning import propose

_FORMAT = Format(
    "sprix-sage-router/run",
    {
        2: Upgrade(
            added=(
                "size",
                "tags",
                "labels",
                "decision_id",
                "task_id",
                "step",
                "spent",
                "propensity",
                "violations",
            )
        )
    },
)


class TaskRun:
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
        accept_score: float = 0.0,
        max_attempts: int = 3,
        retry_in_place: bool = False,
        needs_approval: NeedsApproval | None = None,
        log: Log | None = None,
    ) -> None:
        ledger = Ledger(task, owner_id, stall_after_ms, accept_score, max_attempts, retry_in_place)
        self._attach(router, ledger, needs_approval, log)

    def _attach(
        self,
        router: SAGERouter,
        ledger: Ledger,
        needs_approval: NeedsApproval | None,
        log: Log | None,
    ) -> None:
        if not isinstance(router, SAGERouter):
            checks.refuse("router", "a SAGERouter", router)
        checks.optional(checks.function)(needs_approval, "needs_approval")
        checks.optional(checks.function)(log, "log")
        self._router, self._ledger = router, ledger
        self._outbox = Outbox(ledger, router, log)
        self._approval = Approval(ledger, router, needs_approval)

    # Driving it

    def advance(self, now_ms: float, bids: Iterable[Bid] | None = None) -> tuple[Action, ...]:
        """What to do now, cancels first. It routes only if something has changed.

        `bids` replace those given before. If this raises, the next call returns the actions.
        """
        ledger, now_ms = self._ledger, checks.signed(now_ms, "now_ms")
        if bids is not None:
            self._take_bids(checks.each(nested(Bid))(bids, "bids"))
        if not ledger.is_done:
            self._cancel_stalled(ledger.tick(now_ms))
            self._notice_roster()
            if ledger.has_news:
                self._withdraw_unsent()
            self._outbox.deliver()  # so that the decision knows what was just learned
            if ledger.has_news or ledger.approved is not None:
                self._decide()
        self._outbox.deliver()
        actions, ledger.actions = ledger.actions, ()
        return actions

    def report(self, event: Event, now_ms: float) -> None:
        """Count an event. A repeated one is ignored, and a late one adds only its cost."""
        if not isinstance(event, Event):
            checks.refuse("event", "a Progress, Waiting, Completed or Failed", event)
        ledger, now_ms = self._ledger, checks.signed(now_ms, "now_ms")
        before = ledger.find(event.attempt_id)
        attempt = before.after(event, ledger.no_earlier(now_ms), ledger.accept_score)
        if attempt is not before:
            if not ledger.is_done:
                ledger.tick(now_ms)
            ledger.store(attempt)
            ledger.has_news |= _bearing(attempt) != _bearing(before)
            verdict = (
                {"accepted": attempt.phase is Phase.COMPLETED}
                if isinstance(event, Completed)
                else {}
            )
            kind = type(event).__name__.lower()
            self._outbox.note(kind, **event.to_dict(), **verdict, late=not before.is_live)
            if before.is_live and not attempt.is_live:
                self._settle(attempt, event if isinstance(event, Completed) else None)
        self._outbox.deliver()

    def approve(self) -> None:
        """Let the pending decision act at the next `advance`, if it is still the router's plan."""
        self._answer(True)

    def reject(self) -> None:
        """Refuse the pending decision. The run keeps to the plan in force as far as it can."""
        self._answer(False)

    # Looking at it

    @property
    def status(self) -> Literal["running", "waiting", "blocked", "done"]:
        if self._ledger.is_done:
            return "done"
        return "waiting" if self.waiting_reason else "blocked" if self.blocked_reason else "running"

    @property
    def pending(self) -> RouteDecision | None:
        """The decision that is held for approval."""
        return self._ledger.held if self._ledger.approved is None else None

    @property
    def waiting_reason(self) -> str | None:
        """What a person must give, while the status is "waiting"."""
        if self.pending:
            return f"approval of: {self.pending.explanation}"
        live = self._ledger.live
        if live and not any(attempt.is_working for attempt in live):
            return "; ".join(
                f"{attempt.attempt_id!r} needs {attempt.waiting_for!r}" for attempt in live
            )
        return None

    @property
    def blocked_reason(self) -> str | None:
        """Why there is no way forward, while the status is "blocked"."""
        ledger = self._ledger
        at_rest = not (ledger.has_news or ledger.held or self._ledger.live)
        return ledger.obstacle if at_rest else None

    @property
    def wake_at_ms(self) -> float | None:
        """When to call `advance` if nothing is reported: the moment of the first stall."""
        return min(self._ledger.stall_times().values(), default=None)

    @property
    def open_attempts(self) -> tuple[Start, ...]:
        """The `Start` of every attempt that has not ended."""
        return tuple(self._ledger.starts_of(self._ledger.live))

    @property
    def state(self) -> ExecutionState:
        return self._ledger.state()

    @property
    def outputs(self) -> dict[str, Any]:
        """A copy of each completed step's output."""
        completed = self._ledger.by_step(Phase.COMPLETED)
        return {name: checks.json_value(a.output, "output") for name, a in completed.items()}

    def to_dict(self) -> dict[str, Any]:
        """The whole run, outputs included, as strict JSON data."""
        return _FORMAT.stamp(self._ledger.to_dict())

    @classmethod
    def from_dict(
        cls,
        router: SAGERouter,
        saved: Mapping[str, Any],
        *,
        needs_approval: NeedsApproval | None = None,
        log: Log | None = None,
    ) -> "TaskRun":
        run = cls.__new__(cls)
        ledger = _FORMAT.read(Ledger, saved, "saved run")
        run._attach(router, ledger, needs_approval, log)
        return run

    # What can change between decisions

    def _take_bids(self, bids: tuple[Bid, ...]) -> None:
        ledger = self._ledger
        if set(bids) != set(ledger.bids):
            # A bidder may have just left, or be about to join, so any agent's bid is kept.
            Checkpoint(ledger.task, FRESH, None, bids)
            ledger.bids, ledger.has_news = bids, True

    def _cancel_stalled(self, now_ms: float) -> None:
        for attempt_id, stalls_at in self._ledger.stall_times().items():
            if stalls_at <= now_ms:
                self._cancel(self._ledger.find(attempt_id), Phase.FAILED, "stalled")

    def _notice_roster(self) -> None:
        ledger, digest = self._ledger, core_of(self._router).roster.digest()
        if digest == ledger.roster_digest:
            return
        if self.blocked_reason:
            ledger.rejected = {}  # with nothing else left to try, it is worth asking again
        ledger.roster_digest, ledger.has_news = digest, True
        # Work without permission stops at once. That is no choice, so it waits for no approval.
        needs = {step.name: step.permissions for step in ledger.task.requirements}
        for attempt in self._ledger.live:
            agent = core_of(self._router).roster.agents.get(attempt.agent_id)
            needed = {*needs[attempt.requirement], *ledger.task.required_permissions}
            if not needed.issubset(agent.permissions if agent else ()):
                self._cancel(attempt, Phase.DROPPED, "permission revoked")

    def _withdraw_unsent(self) -> None:
        """A `Start` that an error held back was decided before the news, and may no longer hold."""
        for action in self._ledger.actions:
            if isinstance(action, Start):
                self._cancel(self._ledger.find(action.attempt_id), Phase.DROPPED, "never sent")

    def _answer(self, approved: bool) -> None:
        if not self.pending:
            raise InputError(f"no decision of task {self._ledger.task.task_id!r} is pending")
        self._approval.answer(approved)
        self._outbox.note("approval", approved=approved)
        self._outbox.deliver()

    def _unattended(self) -> list[tuple[Start, bool]]:
        """For `drive`: each attempt that is already under way, and whether it is waiting."""
        unsent = {action.attempt_id for action in self._ledger.actions}
        live = [attempt for attempt in self._ledger.live if attempt.attempt_id not in unsent]
        return [(s, not a.is_working) for s, a in zip(self._ledger.starts_of(live), live)]

    def _excuse(self, attempt_id: str, now_ms: float, delay_ms: float = 0.0) -> None:
        """For `drive`: this silence is the caller's own, and so is `delay_ms` of the work."""
        attempt = self._ledger.find(attempt_id)
        if attempt.is_live:
            now_ms = self._ledger.tick(now_ms)
            started_ms = min(attempt.started_ms + max(delay_ms, 0.0), now_ms)
            self._ledger.store(replace(attempt, started_ms=started_ms, heard_ms=now_ms))

    def _rejoin(self, attempt_id: str, now_ms: float) -> None:
        """For `drive`: nobody was listening until now, so the agent's own time is unknown."""
        self._excuse(attempt_id, now_ms)
        self._ledger.store(replace(self._ledger.find(attempt_id), is_timed=False))

    def _lose(self, attempt_id: str) -> None:
        """End an attempt that nobody is following any more, with no blame on its agent."""
        self._cancel(self._ledger.find(attempt_id), Phase.DROPPED, "lost")

    # Deciding

    def _decide(self) -> None:
        ledger = self._ledger
        decision, status, obstacle = None, "declined", self._exhausted()
        if obstacle is None:
            try:
                decision = ledger.held if not ledger.has_news else None
                decision, status = self._approval.review(decision or propose(self._router, ledger))
            except NoRouteError as error:
                obstacle = str(error)
        if decision and status == "declined":
            obstacle = f"rejected: {decision.explanation}"

        self._approval.hold(decision if status == "held" else None)
        if decision:
            self._outbox.note("decision", decision=decision, status=status)
        if decision and status == "applied":
            self._apply(decision)
        ledger.has_news, ledger.obstacle = False, obstacle
        if self.blocked_reason:
            self._outbox.note("blocked", reason=obstacle)

    def _exhausted(self) -> str | None:
        completed = self._ledger.by_step(Phase.COMPLETED)
        for name, failures in self._ledger.count(Phase.FAILED).items():
            if failures >= self._ledger.max_attempts and name not in completed:
                last = self._ledger.by_step(Phase.FAILED)[name]
                return (
                    f"step {name!r} has reached max_attempts ({failures} failed), "
                    f"last with {last.agent_id!r}: {last.failure!r}"
                )
        return None

    def _apply(self, decision: RouteDecision) -> None:
        ledger, ready = self._ledger, self._ledger.ready_under(decision)
        for attempt in ledger.displaced_by(decision):
            self._cancel(
                attempt, Phase.MOVED, f"moved to {decision.assignments[attempt.requirement]}"
            )
        if ledger.changed_by(decision):
            ledger.plan, ledger.owner_id = decision, decision.agents[0]
        attempts = [ledger.begin(name, decision) for name in ready]
        for attempt, start in zip(attempts, ledger.starts_of(attempts)):
            ledger.actions += (start,)
            self._outbox.note(
                "start",
                attempt_id=start.attempt_id,
                requirement=start.requirement,
                skill=start.skill,
                agent_id=start.agent_id,
                estimate=attempt.estimate,
            )

    # Ending attempts

    def _cancel(self, attempt: Attempt, phase: Phase, reason: str) -> None:
        ledger, cancel = self._ledger, Cancel(attempt.attempt_id, attempt.agent_id, reason)
        unsent = [action for action in ledger.actions if action.attempt_id == attempt.attempt_id]
        if unsent:  # an error kept its Start from ever reaching the caller
            attempt = replace(attempt, phase=Phase.DROPPED, cost=0.0)
            ledger.actions = tuple(action for action in ledger.actions if action not in unsent)
        else:
            # The decision priced the work so far by this fraction, so the cancel must too.
            done = attempt.done_by(ledger.now_ms or 0.0)
            fraction, failure = (
                (attempt.fraction, reason) if phase is Phase.FAILED else (done, None)
            )
            attempt = replace(attempt, phase=phase, fraction=fraction, failure=failure)
            ledger.actions = (cancel, *ledger.actions)
        ledger.store(attempt)
        ledger.has_news = True
        self._outbox.note("cancel", **cancel.to_dict())
        self._settle(attempt, None)

    def _settle(self, attempt: Attempt, delivery: Completed | None) -> None:
        """Teach the router about an attempt that has just ended, and the task if that ends it."""
        ledger, task_id = self._ledger, self._ledger.task.task_id
        if lesson := attempt.lesson(delivery):
            self._outbox.teach(attempt.attempt_id, Update((lesson,), task_id=task_id))
        if attempt.phase is not Phase.COMPLETED:  # an earlier "no" was to another question
            ledger.rejected = {s: a for s, a in ledger.rejected.items() if s != attempt.requirement}
        elif ledger.is_done and ledger.plan:
            ledger.held, ledger.approved, score = None, None, ledger.score()
            if score is not None:
                example = example_of(ledger.plan, score)
                self._outbox.teach(f"{task_id}#done", Update(example=example, task_id=task_id))
            self._outbox.note("done", spent=ledger.spent, elapsed_ms=ledger.elapsed_ms, score=score)


def _bearing(attempt: Attempt) -> tuple[object, ...]:
    """All that a decision reads of an attempt. More output alone is no reason to route."""
    return attempt.phase, attempt.is_working, attempt.fraction, attempt.quality, attempt.cost
