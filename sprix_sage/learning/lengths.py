"""Entering an attempt in its agent's life tables, and filling in the end of one that was cut short.

If only whole attempts were scored, an agent whose slow attempts are cut short would seem to be
quick and never to fail. So such an attempt counts as the table says that it would have ended.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ..model.checks import MAX_AMOUNT, MIN_AMOUNT
from .actuals import Actual
from .effects import StepKind, priced
from .hierarchy import price_on
from .kinds import HISTORY_OF, OwnKinds
from .life import LifeTable
from .records import SkillRecord
from .update import StoredObservation


class Kinds(NamedTuple):
    of_step: Sequence[StepKind]
    own: OwnKinds


class Lengths(NamedTuple):
    """The tables of money and of time after one attempt, and the attempt's totals."""

    by_cost: LifeTable
    by_time: LifeTable
    cost: Actual | None
    latency: Actual | None
    score: float | None  # to expect of an attempt that was cut short, if its length tells


def after_whole(
    record: SkillRecord, observation: StoredObservation, kinds: Kinds | None
) -> tuple[LifeTable, LifeTable]:
    """An amount that is partly a guess, or a share of a team's, is left out."""
    score, size = observation.score if observation.weight == 1.0 else None, observation.size
    by_cost, by_time, cost, time = record.by_cost, record.by_time, 0.0, 0.0
    expected_cost = expected_time = 1.0
    if (actual := observation.cost) and actual.amount and actual.weight == 1.0:
        cost, expected_cost = actual.amount, _forecast(record, actual, False, size, kinds)
    if (actual := observation.latency) and actual.amount and actual.weight == 1.0:
        time, expected_time = actual.amount, _forecast(record, actual, True, size, kinds)
    if cost:
        other = min(time / expected_time, MAX_AMOUNT) or 1.0
        by_cost = by_cost.with_ended(cost / by_cost.scale(expected_cost), score, other)
    if time:
        other = min(cost / expected_cost, MAX_AMOUNT) or 1.0
        by_time = by_time.with_ended(time / by_time.scale(expected_time), score, other)
    return by_cost, by_time


def after_cut(
    record: SkillRecord, observation: StoredObservation, kinds: Kinds | None, quality: float
) -> Lengths:
    """`quality` is what was expected of the attempt when it began."""
    tables, totals = [record.by_cost, record.by_time], [observation.cost, observation.latency]
    scores = []
    for at, actual in enumerate((observation.cost_when_cut, observation.latency_when_cut)):
        if not (actual and actual.amount):
            continue
        table, forecast = tables[at], _forecast(record, actual, bool(at), observation.size, kinds)
        scale, curve = table.scale(forecast), table.curve.on_a_step_of(quality)
        total = used = actual.amount / scale
        if not MIN_AMOUNT <= used <= MAX_AMOUNT:
            continue
        if table.record_after(used)[1]:
            total += table.left_after(used, quality, forecast / scale, 0.0)
            totals[at] = actual.over(used / total)
        if curve.is_telling:
            scores.append(curve.quality_after(used, quality))
        tables[at] = table.with_cut(used, max(total, table.mean))
    return Lengths(tables[0], tables[1], totals[0], totals[1], min(scores, default=None))


def _forecast(
    record: SkillRecord, actual: Actual, in_time: bool, size: float | None, kinds: Kinds | None
) -> float:
    """What the record expected of that whole step, or else just what it used."""
    history, amount = record.latency if in_time else record.cost, actual.amount or 0.0
    if not history.weight:
        return max(amount, MIN_AMOUNT)
    quote = amount / actual.ratio if actual.ratio else None, actual.rate, size
    found = history.forecast(*quote)
    if kinds and (step := priced(kinds.of_step)):
        found = price_on(step, kinds.own, HISTORY_OF[in_time], in_time, quote, found)
    return max(found[0], MIN_AMOUNT)
