"""Now and then choosing a plan other than the best, with a known chance."""

import json
import math
import random

from .table import Plan, Table
from .utility import disutility

# One decision in twenty keeps evidence coming, at a small and bounded cost.
_RATE = 0.05
# A plan this much of a success behind the best is drawn e times less often than a close one.
_TEMPERATURE = 0.15


def propensities(plans: list[Plan], table: Table) -> list[float]:
    """The chance of each plan, best first. None that breaks a limit or loses work is drawn."""
    safe = [plan.feasible and not plan.loss for plan in plans[1:]]
    if not table.settings.exploration or not any(safe):
        return [1.0] + [0.0] * len(safe)
    nearest = disutility(plans[1 + safe.index(True)].rank)
    temperature = _TEMPERATURE * table.prices.unit
    odds = [
        math.exp((nearest - disutility(plan.rank)) / temperature) if is_safe else 0.0
        for plan, is_safe in zip(plans[1:], safe)
    ]
    total = sum(odds)
    return [1.0 - _RATE, *(_RATE * odd / total for odd in odds)]


def draw(chances: list[float], table: Table) -> int:
    """The position of the chosen plan. The seed reads nothing that has a unit."""
    checkpoint = table.checkpoint
    inputs = [
        table.settings.seed,
        checkpoint.task.task_id,
        table.estimates.results_seen,
        [(s.name, s.holder, s.progress.fraction, sorted(s.attempts)) for s in checkpoint.steps],
    ]
    return random.Random(json.dumps(inputs)).choices(range(len(chances)), chances)[0]
