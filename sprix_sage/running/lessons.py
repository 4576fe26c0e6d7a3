"""What an attempt that has ended says about its agent's skill and prices."""

from ..learning.credit import Result, cost_of, latency_of
from .attempt import LEAST_DONE, Attempt
from .endings import RULES, Ending, Teaches

# A bill that was extrapolated from a part of the work counts for this much of a real one.
_EXTRAPOLATED = 0.5


def result_of(attempt: Attempt, has_delivered: bool, judge_cost: float) -> Result:
    teaches = RULES[attempt.ending or Ending.DROPPED].teaches
    spent = attempt.spend(attempt.heard_ms, judge_cost).total
    if teaches not in (Teaches.SKILL, Teaches.PART):
        return Result(None, spent=spent)

    cost, time = cost_of(attempt.estimate), latency_of(attempt.estimate)
    billed = None if attempt.cost is None else attempt.spend(attempt.heard_ms).total
    took_ms = attempt.worked_ms(attempt.heard_ms) if attempt.is_timed else None
    if has_delivered:
        weight = 1.0 if billed == attempt.cost else _EXTRAPOLATED
        return Result(attempt.quality, 1.0, cost.bill(billed, weight), time.bill(took_ms), spent)

    # Part of the work costing less than all of it should says nothing, but costing more does.
    cost_bill = cost.bill(billed) if billed and billed > cost.expected else None
    if teaches is Teaches.SKILL:
        return Result(0.0, 1.0, cost_bill, None, spent)
    time_bill = time.bill(took_ms) if took_ms and took_ms > time.expected else None
    done = max(attempt.done_by(attempt.heard_ms), LEAST_DONE)
    return Result(attempt.quality, min(done, 1.0 - LEAST_DONE), cost_bill, time_bill, spent)
