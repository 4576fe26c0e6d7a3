"""Entering an attempt in its agent's life tables, and filling in the end of one that was cut short.

If only whole attempts were scored, an agent whose slow attempts are cut short would seem to be
quick and never to fail. So such an attempt counts as the table says that it would have ended.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ..model.checks import MAX_AMOUNT, MIN_AMOUNT
from .bills import Bill
from .effects import StepKind
from .hierarchy import price_on
from .life import LifeTable
from .records import SkillRecord
from .update import StoredObservation


class Lengths(NamedTuple):
    """The tables of money and of time after one attempt, and the attempt's totals."""

    by_cost: LifeTable
    by_time: LifeTable
    cost: Bill | None
    latency: Bill | None
    score: float | None  # to expect of an attempt that was cut short, if its length tells


def after_whole(
    record: SkillRecord, observation: StoredObservation, kinds: Sequence[StepKind]
) -> tuple[LifeTable, LifeTable]:
    """An amount that is partly a guess, or a share of a team's, is left out."""
    score = observation.score if observation.weight == 1.0 else None
    amounts = [
        (bill.amount, _forecast(record, bill, in_time, observation.size, kinds))
        if bill and bill.amount and bill.weight == 1.0
        else None
        for in_time, bill in ((False, observation.cost), (True, observation.latency))
    ]
    tables = []
    for table, own, other in zip((record.by_cost, record.by_time), amounts, amounts[::-1]):
        multiple = min(other[0] / other[1], MAX_AMOUNT) if other else 1.0
        tables.append(
            table.with_ended(own[0] / table.scale(own[1]), score, multiple) if own else table
        )
    return tables[0], tables[1]


def after_cut(
    record: SkillRecord, observation: StoredObservation, kinds: Sequence[StepKind], usual: float
) -> Lengths:
    tables, totals = [record.by_cost, record.by_time], [observation.cost, observation.latency]
    scores = []
    for at, bill in enumerate((observation.cost_when_cut, observation.latency_when_cut)):
        if not (bill and bill.amount):
            continue
        table, forecast = tables[at], _forecast(record, bill, bool(at), observation.size, kinds)
        scale, curve = table.scale(forecast), table.curve
        total = used = bill.amount / scale
        if not MIN_AMOUNT <= used <= MAX_AMOUNT:
            continue
        if table.record_after(used)[1]:
            total += table.left_after(used, usual, forecast / scale, 0.0)
            totals[at] = bill.over(used / total)
        if curve.is_telling:
            scores.append(curve.quality_after(used, usual))
        tables[at] = table.with_cut(used, max(total, table.mean))
    return Lengths(tables[0], tables[1], totals[0], totals[1], min(scores, default=None))


def _forecast(
    record: SkillRecord, bill: Bill, in_time: bool, size: float | None, kinds: Sequence[StepKind]
) -> float:
    """What the record expected of that whole step, or else just what it used."""
    billing, amount = record.latency if in_time else record.cost, bill.amount or 0.0
    if not billing.weight:
        return max(amount, MIN_AMOUNT)
    quote = amount / bill.ratio if bill.ratio else None, bill.rate, size
    found = billing.forecast(*quote)
    if kinds:
        found = price_on(
            kinds, record.kinds, lambda k: k.latency if in_time else k.cost, in_time, quote, found
        )
    return max(found[0], MIN_AMOUNT)
