"""From estimates to decisions. It reads no roster and no learner, so a trace can repeat it."""

from collections.abc import Mapping
from typing import NamedTuple

from ..model.decision import RouteDecision
from ..model.errors import NoRouteError
from ..model.text import printable, some
from .explanation import describe, itemise
from .exploration import draw, propensities
from .search import Search
from .table import Plan, Table
from .utility import disutility

# A forecast of the remaining cost or time is easily off by this share of itself.
_FORECAST_ERROR = 0.1


class Choice(NamedTuple):
    selected: RouteDecision
    alternatives: tuple[RouteDecision, ...]  # best first, the selected one among them


def choose(table: Table, shown: float = 0) -> Choice:
    """The decision, with the best `shown` plans and, if it is not among them, itself."""
    search = Search(table)
    search.search_for_feasibility()
    exploring = table.settings.exploration
    plans = search.alternatives() if exploring or shown else [search.best]
    if (stay := search.staying_put) and _is_worth_keeping(stay, search.best, table):
        plans = [stay, *(plan for plan in plans if plan.assignees != stay.assignees)]
    chances = propensities(plans, table)
    chosen = draw(chances, table) if exploring else 0
    gap = search.gap
    staying_put = itemise(search.staying_put, table) if search.staying_put else None

    def decision(position: int) -> RouteDecision:
        diagnostics = _diagnostics(plans[position], search, gap, table)
        if exploring:
            diagnostics["explored"] = float(position > 0)
        return describe(plans[position], table, staying_put, diagnostics, chances[position])

    selected = decision(chosen)
    kept = [i for i in range(len(plans) if shown else 0) if i < shown or i == chosen]
    return Choice(selected, tuple(selected if i == chosen else decision(i) for i in kept))


def _is_worth_keeping(kept: Plan, best: Plan, table: Table) -> bool:
    """Limits outrank utility. But they end a plan in force only if it surely needs another."""
    checkpoint = table.checkpoint
    if not (checkpoint.state.is_committed and table.settings.allow_degraded):
        return False
    if kept.feasible or disutility(kept.rank) > disutility(best.rank):
        return False
    if not best.feasible:
        return True
    latency, hopeful = (
        table.objective.latency(kept.makespan, len(kept.topology)),
        1 - _FORECAST_ERROR,
    )
    at_work = {step.holder for step in table.steps if step.is_in_flight}
    return (
        hopeful * kept.cost <= checkpoint.budget_left
        and hopeful * latency <= checkpoint.time_left_ms
        and any(step.is_in_flight and cell.moved for step, cell in zip(table.steps, best.cells))
        # Nothing starts on that hope.
        and all(s.after or agent in at_work for s, agent in zip(table.steps, kept.assignees))
    )


def _diagnostics(plan: Plan, search: Search, gap: float, table: Table) -> dict[str, float]:
    return {
        "optimality_gap": gap + max(disutility(plan.rank) - disutility(search.best.rank), 0.0),
        "candidates": float(len(table.rows)),
        "partial_plans": float(search.effort),
    }


def no_feasible_plan(
    nearest: RouteDecision, excluded: Mapping[str, tuple[str, ...]]
) -> NoRouteError:
    violations = nearest.constraint_violations
    return NoRouteError(
        f"no plan for task {nearest.task_id!r} meets its limits; "
        f"the nearest breaks {printable(some(violations))}",
        excluded_agents=excluded,
        constraint_violations=violations,
    )
