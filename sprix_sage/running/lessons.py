"""What a run teaches its router: of each attempt that has ended, and of the task as a whole."""

from ..core import Core
from ..learning.credit import Result, cost_of, latency_of, lesson_of
from ..learning.update import Update
from .attempt import LEAST_DONE, Attempt
from .endings import RULES, Ending, Teaches
from .history import History
from .lagging import lag_of
from .outbox import Outbox
from .plan import Plan

# A bill that was extrapolated from a part of the work counts for this much of a real one.
_EXTRAPOLATED = 0.5
# A bill for finishing a draft counts for less, since how much of the draft was of use is a guess.
_RESUMED = 0.1


class Lessons:
    """Each has a key of its own, so that a journal takes it once however often it is sent."""

    def __init__(self, core: Core, history: History, plan: Plan, outbox: Outbox) -> None:
        self._core, self._history, self._plan, self._outbox = core, history, plan, outbox

    def attempt(self, attempt: Attempt, has_delivered: bool) -> None:
        spent = self._history.spend_of(attempt).total
        result = self._cut_short(attempt, spent) or _result_of(attempt, has_delivered, spent)
        if result.score is not None or result.cost or result.latency or result.spent:
            self._teach(attempt.attempt_id, attempt, result)

    def verdict(self, attempt: Attempt) -> None:
        self._teach(f"{attempt.attempt_id}#verdict", attempt, Result(attempt.late_verdict))

    def outcome(self, score: float | None) -> None:
        if score is not None and (update := self._plan.outcome(score)):
            self._outbox.teach(f"{self._history.task.task_id}#done", update)

    def _cut_short(self, attempt: Attempt, spent: float) -> Result | None:
        """One that lagged counts as those that ran on, or ending failures early would flatter."""
        is_cut = RULES[attempt.ending or Ending.DROPPED].teaches is Teaches.PART
        lag = lag_of(self._core, attempt, attempt.heard_ms) if is_cut else None
        if lag is None or attempt.quality is not None:
            return None
        estimate, whole = attempt.estimate, 1.0 + lag.further
        cost = cost_of(estimate).bill(attempt.cost and spent * whole, lag.belief * _EXTRAPOLATED)
        time = latency_of(estimate).bill(attempt.worked_ms(attempt.heard_ms) * whole, lag.belief)
        return Result(estimate.quality * lag.kept, lag.belief, cost, time, spent)

    def _teach(self, key: str, attempt: Attempt, result: Result) -> None:
        task = self._history.task
        lesson = lesson_of(task.task_id, attempt.requirement, attempt.estimate, result)
        source = task.task_id, attempt.decision_id, attempt.propensity, task.labels
        self._outbox.teach(key, Update((lesson,), {}, None, *source))


def _result_of(attempt: Attempt, has_delivered: bool, spent: float) -> Result:
    teaches = RULES[attempt.ending or Ending.DROPPED].teaches
    if teaches not in (Teaches.SKILL, Teaches.PART):
        return Result(None, spent=spent)

    cost, time = cost_of(attempt.estimate), latency_of(attempt.estimate)
    billed = None if attempt.cost is None else attempt.spend(attempt.heard_ms).total
    took_ms = attempt.worked_ms(attempt.heard_ms) if attempt.is_timed else None
    if has_delivered:
        weight = 1.0 if billed == attempt.cost else _EXTRAPOLATED
        sure = _RESUMED if attempt.is_resumed else 1.0
        bills = cost.bill(billed, sure * weight), time.bill(took_ms, sure)
        return Result(attempt.quality, 1.0, *bills, spent)

    # Part of the work costing less than all of it should says nothing, but costing more does.
    cost_bill = cost.bill(billed) if billed and billed > cost.expected else None
    if teaches is Teaches.SKILL:
        return Result(0.0, 1.0, cost_bill, None, spent)
    time_bill = time.bill(took_ms) if took_ms and took_ms > time.expected else None
    done = max(attempt.done_by(attempt.heard_ms), LEAST_DONE)
    return Result(attempt.quality, min(done, 1.0 - LEAST_DONE), cost_bill, time_bill, spent)
