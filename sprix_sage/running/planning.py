"""Asking the router for a run's next plan, in a way that cannot pass a step back and forth."""

from collections.abc import Mapping
from dataclasses import replace

from ..model.agent import Bid
from ..model.decision import RouteDecision
from ..model.errors import InputError, NoRouteError
from ..model.state import ExecutionState
from ..router import SAGERouter, core_of
from .attempt import Phase
from .ledger import Ledger

# Whom a step may not go back to, from the strictest rule to the last resort.
_BARS = ((Phase.FAILED, Phase.MOVED), (Phase.FAILED,), ())
# A forecast of the remaining cost or time is easily off by this share of itself.
_FORECAST_ERROR = 0.1


def propose(router: SAGERouter, ledger: Ledger) -> RouteDecision:
    """The router's plan, unless the run has reason to keep to its own."""
    decision, state = _route(router, ledger)
    if not (ledger.plan and decision.switch_recommended):
        return decision
    kept = stay_put(router, ledger)
    if kept and not kept.feasible and kept.utility >= decision.utility:  # limits force the move
        if not decision.feasible:
            return _because(kept, "No move would meet the limits.")
        if ledger.displaced_by(decision) and _is_near_miss(kept, ledger):
            return _because(kept, "That is too near a miss to cancel better work for.")

    # A step that keeps being moved is hard or noisily judged, and one more move will not help.
    moves = ledger.count(Phase.MOVED)
    displaced = ledger.displaced_by(decision)
    pinned = {
        a.requirement: a.agent_id for a in displaced if moves[a.requirement] >= ledger.max_attempts
    }
    if pinned and (kept := _if_allowed(router, ledger, {**decision.assignments, **pinned}, state)):
        return _because(kept, "A step has been moved as often as max_attempts allows.")
    return decision


def _because(decision: RouteDecision, reason: str) -> RouteDecision:
    return replace(decision, explanation=f"{decision.explanation} {reason}")


def _is_near_miss(kept: RouteDecision, ledger: Ledger) -> bool:
    """Whether the plan may well meet its limits yet, and starts nothing on that hope."""
    hopeful = 1.0 - _FORECAST_ERROR
    return (
        ledger.spent + hopeful * kept.cost <= ledger.task.budget
        and ledger.elapsed_ms + hopeful * kept.latency_ms <= ledger.task.deadline_ms
        and not ledger.ready_under(kept)
    )


def _route(router: SAGERouter, ledger: Ledger) -> tuple[RouteDecision, ExecutionState]:
    """Route, using an agent that left a step only if nobody else can take it."""
    state, bids = ledger.state(), _bids(router, ledger)
    leniency = {attempt.requirement: 0 for attempt in ledger.attempts}
    while True:
        barred = _with_bars(state, ledger, leniency)
        try:
            return router.route(ledger.task, bids, barred), barred
        except NoRouteError as error:
            # With no step blocked, the limits are the cause, and any bar may be what breaks them.
            stuck = error.blocked_steps or tuple(barred.barred_agents)
            if not stuck or not barred.barred_agents.keys() >= set(stuck):
                raise
            leniency.update((name, leniency[name] + 1) for name in stuck)


def stay_put(router: SAGERouter, ledger: Ledger) -> RouteDecision | None:
    """The plan in force, if it is still allowed and gives no step to an agent barred from it."""
    state = _with_bars(
        ledger.state(), ledger, {attempt.requirement: 0 for attempt in ledger.attempts}
    )
    return _if_allowed(router, ledger, assignments_in_force(router, ledger), state)


def assignments_in_force(router: SAGERouter, ledger: Ledger) -> Mapping[str, str]:
    """Before the first plan, every step is the owner's."""
    if ledger.plan:
        return ledger.plan.assignments
    owner = ledger.owner_id or router.incumbent_id
    return {step.name: owner for step in ledger.task.requirements if owner}


def _with_bars(
    state: ExecutionState, ledger: Ledger, leniency: Mapping[str, int]
) -> ExecutionState:
    live = ledger.by_step(Phase.LIVE)
    bars: dict[str, set[str]] = {}
    for attempt in ledger.attempts:
        name = attempt.requirement
        is_back = name in live and live[name].agent_id == attempt.agent_id
        may_retry = ledger.retry_in_place and attempt.phase is Phase.FAILED
        if attempt.phase in _BARS[leniency[name]] and not (is_back or may_retry):
            bars.setdefault(name, set()).add(attempt.agent_id)
    return replace(state, barred_agents=bars) if bars else state


def _if_allowed(
    router: SAGERouter, ledger: Ledger, assignments: Mapping[str, str], state: ExecutionState
) -> RouteDecision | None:
    try:
        decision = router.evaluate(ledger.task, assignments, _bids(router, ledger), state)
    except InputError:
        return None
    return decision if decision.feasible or core_of(router).settings.allow_degraded else None


def _bids(router: SAGERouter, ledger: Ledger) -> list[Bid]:
    return [bid for bid in ledger.bids if bid.agent_id in core_of(router).roster.agents]
