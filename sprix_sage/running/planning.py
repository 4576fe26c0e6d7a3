"""Asking the router for a run's next plan, in a way that cannot pass a step back and forth."""

from collections.abc import Mapping
from dataclasses import replace

from ..model.agent import Bid
from ..model.decision import RouteDecision
from ..model.errors import InputError, NoRouteError
from ..model.state import ExecutionState
from ..router import SAGERouter
from .attempt import Phase
from .ledger import Ledger

# Whom a step may not go back to, from the strictest rule to the last resort.
_BARS = ((Phase.FAILED, Phase.MOVED), (Phase.FAILED,), ())


def propose(router: SAGERouter, ledger: Ledger) -> RouteDecision:
    """The router's plan, using an agent that left a step only if nobody else can take it."""
    state, bids = ledger.state(), _bids(router, ledger)
    leniency = {attempt.requirement: 0 for attempt in ledger.attempts}
    while True:
        barred = _with_bars(state, ledger, leniency)
        try:
            decision = router.route(ledger.task, bids, barred)
        except NoRouteError as error:
            # With no step blocked, the limits are the cause, and any bar may be what breaks them.
            stuck = error.blocked_steps or tuple(barred.barred_agents)
            if not stuck or not barred.barred_agents.keys() >= set(stuck):
                raise
            leniency.update((name, leniency[name] + 1) for name in stuck)
        else:
            break

    # A step that keeps being moved is hard or noisily judged, and one more move will not help.
    moves = ledger.count(Phase.MOVED)
    displaced = ledger.displaced_by(decision)
    pinned = {
        a.requirement: a.agent_id for a in displaced if moves[a.requirement] >= ledger.max_attempts
    }
    if not pinned:
        return decision
    return _if_allowed(router, ledger, {**decision.assignments, **pinned}, barred) or decision


def stay_put(router: SAGERouter, ledger: Ledger) -> RouteDecision | None:
    """The plan in force, if it is still allowed and retries no agent that has just failed."""
    state = _with_bars(
        ledger.state(), ledger, {attempt.requirement: 0 for attempt in ledger.attempts}
    )
    return _if_allowed(router, ledger, assignments_in_force(router, ledger), state)


def assignments_in_force(router: SAGERouter, ledger: Ledger) -> Mapping[str, str]:
    """Before the first plan, every step is the owner's."""
    if ledger.plan:
        return ledger.plan.assignments
    owner = ledger.owner_id or router._incumbent_id
    return {step.name: owner for step in ledger.task.requirements if owner}


def _with_bars(
    state: ExecutionState, ledger: Ledger, leniency: Mapping[str, int]
) -> ExecutionState:
    live = ledger.by_step(Phase.LIVE)
    bars: dict[str, set[str]] = {}
    for attempt in ledger.attempts:
        name = attempt.requirement
        is_back = name in live and live[name].agent_id == attempt.agent_id
        if attempt.phase in _BARS[leniency[name]] and not is_back:
            bars.setdefault(name, set()).add(attempt.agent_id)
    return replace(state, barred_agents=bars) if bars else state


def _if_allowed(
    router: SAGERouter, ledger: Ledger, assignments: Mapping[str, str], state: ExecutionState
) -> RouteDecision | None:
    try:
        decision = router.evaluate(ledger.task, assignments, _bids(router, ledger), state)
    except InputError:
        return None
    return decision if decision.feasible or router._settings.allow_degraded else None


def _bids(router: SAGERouter, ledger: Ledger) -> list[Bid]:
    return [bid for bid in ledger.bids if bid.agent_id in router._roster]
