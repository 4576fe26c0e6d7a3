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


class Choice(NamedTuple):
    selected: RouteDecision
    alternatives: tuple[RouteDecision, ...]  # best first, the selected one among them


def choose(table: Table, shown: float = 0) -> Choice:
    """The decision, with the best `shown` plans and, if it is not among them, itself."""
    search = Search(table)
    search.insist_on_feasibility()
    exploring = table.settings.exploration
    plans = search.alternatives() if exploring or shown else [search.best]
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
