"""A decision again, from its trace alone."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..model import checks
from ..model.decision import RouteDecision
from ..model.settings import RouterWeights
from ..model.value import nested
from ..routing.checkpoint import Checkpoint
from ..routing.choice import choose
from ..routing.table import Table
from ..routing.trace import RoutingTrace
from .records import TRACE, read_trace

# Versions of Python, and C libraries, round sums and logarithms differently in the last place.
_ROUNDING = 1e-9


def replay(
    trace: RoutingTrace | Mapping[str, Any], weights: RouterWeights | None = None
) -> RouteDecision:
    """The decision that the trace's estimates lead to, under its own weights or under these.

    `trace` may also be its `to_dict()`, or its record in a journal. The shortlist is the one that
    was recorded, though other weights might have drawn up another.
    """
    if isinstance(trace, Mapping) and trace.get("kind") == TRACE:
        trace = read_trace(trace)
    trace = nested(RoutingTrace)(trace, "trace")
    weights = checks.optional(nested(RouterWeights))(weights, "weights")
    settings = trace.settings if weights is None else replace(trace.settings, weights=weights)
    checkpoint = Checkpoint(trace.task, trace.state, trace.estimates.owner_id)
    return choose(Table(checkpoint, trace.estimates, settings)).selected


def same_plan(one: RouteDecision, other: RouteDecision) -> bool:
    return one.agents[0] == other.agents[0] and one.assignments == other.assignments


def same_figures(one: RouteDecision, other: RouteDecision) -> bool:
    def figures(plan: RouteDecision) -> list[float]:
        forecast = plan.success_probability, plan.cost, plan.latency_ms, plan.propensity
        return [*forecast, plan.feasible, *(plan.terms.get(name, 0.0) for name in one.terms)]

    return all(math.isclose(a, b, rel_tol=_ROUNDING) for a, b in zip(figures(one), figures(other)))
