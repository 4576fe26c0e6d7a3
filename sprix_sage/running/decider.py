"""One decision of a run: ask the router, see what stands in the way, and act on the rest."""

from ..model.decision import RouteDecision
from ..model.errors import NoRouteError
from . import triggers
from .approval import Status
from .attempt import Attempt
from .end_reasons import EndReason
from .handler import EventHandler
from .obstacles import Obstacle, obstacle_in
from .planner import Planner, Proposal
from .steering import Steering
from .watchdog import Watchdog


class Decider:
    def __init__(
        self, handler: EventHandler, planner: Planner, steering: Steering, watchdog: Watchdog
    ) -> None:
        self._handler, self._planner, self._steering, self._watchdog = (
            handler,
            planner,
            steering,
            watchdog,
        )
        self._ledger, self._plan, self._replan = handler.ledger, handler.plan, handler.replan
        self._admission, self._approval = handler.admission, handler.approval

    def decide(self) -> None:
        """It leaves any starts and cancels in the outbox, and any obstacle in `Steering`."""
        steering, admission = self._steering, self._admission
        halt = steering.obstacle if steering.is_halted else admission.refused_for_too_long()
        obstacle = halt or self._watchdog.hard_limit(for_starts=True) or self._exhausted()
        proposal, waiting = None, list[str]()
        status: Status = "declined"
        if obstacle is None:
            try:
                proposal, status = self._reviewed()
            except NoRouteError as error:
                obstacle = obstacle_in(error)
        if proposal and (obstacle := self._obstacle_to(proposal.decision, status)):
            status = "declined"

        if proposal and proposal.decision is not self._plan.current:
            self._handler.records.decision(proposal, status)
        if proposal and status == "applied":
            waiting = self._apply(proposal.decision)
        else:  # it predates the event, which may have been a failure or a revoked permission
            self._plan.current = None
        admission.keep_only(waiting)
        if overdue := admission.queued_for_too_long():
            halt = obstacle = overdue
            admission.keep_only(waiting := [])

        self._replan.is_needed = False
        steering.obstacle, steering.is_halted = obstacle, halt is not None
        self._handler.changed()
        self._approval.decided(proposal.decision if proposal else None, status, bool(waiting))

    def _obstacle_to(self, decision: RouteDecision, status: Status) -> Obstacle | None:
        """Why the run will not act on it. Work that is not worth going on with is given up here."""
        if status == "declined":
            return Obstacle("rejected", f"rejected: {decision.explanation}")
        if late := self._planner.not_worth_finishing(decision):
            why = f"waiting longer for the step {late[0].requirement!r} would not pay"
            self._handler.end(late[0], EndReason.STOPPED, why)
            return Obstacle("not_worth_it", f"{why}. {decision.explanation}")
        if futile := self._planner.not_worth_retrying(decision):
            why = f"another try at the step {futile[0]!r} would not pay"
            self._give_up(self._ledger.ended_at(futile[0])[-1])
            return Obstacle("not_worth_it", f"{why}. {decision.explanation}")
        unpaid = self._planner.beyond_pool(decision)
        return self._unpaid(unpaid[0], decision) if unpaid else None

    def _unpaid(self, name: str, decision: RouteDecision) -> Obstacle:
        will_renew = self._admission.usage.renewal_ms(decision.steps[name].cost) is not None
        until = " until its next period" if will_renew else ""
        return Obstacle("pool", f"the pool cannot pay for the step {name!r}{until}", will_renew)

    def _reviewed(self) -> tuple[Proposal, Status]:
        approval, planner = self._approval, self._planner
        if approval.decision and not self._replan.is_needed:
            return approval.review(Proposal(approval.decision), is_replanning=False)
        if self._replan.is_routine and not approval.decision and (routine := planner.routine()):
            return routine, "applied"
        return approval.review(planner.propose(), is_replanning=True)

    def _exhausted(self) -> Obstacle | None:
        last = triggers.exhausted(self._ledger, self._handler.options)
        if last is None:
            return None
        self._give_up(last)
        used = self._ledger.used.get(last.requirement, 0)
        return Obstacle(
            "attempts",
            f"step {last.requirement!r} has reached max_attempts ({used} used), "
            f"last with {last.agent_id!r}: {last.reason!r}",
        )

    def _give_up(self, last: Attempt) -> None:
        if last.ending is EndReason.WORK:
            self._handler.updates.outcome(0.0)

    def _apply(self, decision: RouteDecision) -> list[str]:
        """Act on the decision, and return the steps that must wait to start."""
        ledger, starts = self._ledger, self._planner.starts_under(decision)
        for attempt in self._planner.displaced_by(decision):
            # A last try moves only if its agent may no longer have it, which is not its fault.
            ending = EndReason.DROPPED if self._planner.is_last_try(attempt) else EndReason.MOVED
            self._handler.end(
                attempt, ending, f"moved to {decision.assignments[attempt.requirement]}"
            )
        if decision is not self._plan.current:
            self._plan.adopt(decision, ledger, self._planner.is_long)
        return [name for name in starts if not self._start(name, decision)]

    def _start(self, name: str, decision: RouteDecision) -> bool:
        estimate = decision.steps[name]
        is_trial = estimate.cost_rate is None and self._planner.is_trial(
            estimate.agent_id or "", name
        )
        if is_admitted := self._admission.admit(name, estimate, is_trial):
            attempt = self._ledger.begin(name, decision, is_trial)
            self._handler.outbox.actions.append(self._ledger.start_of(attempt))
            self._handler.records.attempt("start", attempt, estimate=attempt.estimate)
        return is_admitted
