"""What one try by one agent at every task would have scored and cost.

Where the agent ran a step, its result stands. Elsewhere the router's record forecasts it, given
how hard and how bulky the step proved for those who did run it.

Both sides must be scored alike. Later verdicts correct the routed tasks, but the record has them
only in part. So forecasts move by the gap between the record and the agent's corrected results.
"""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import takewhile

from ...history.ranges import with_range
from ...history.results import PASS_MARK
from ...model.text import some
from ...model.value import Json
from .accounts import RunAccount
from .forecasts import Forecasts, Sum
from .judge import Audit
from .steps import RecordedStep
from .totals import TaskTotals

# With fewer tries than this, a figure would be the record's prior and little else.
_FEWEST_TRIES = 3
# Past this width of score, or this ratio of spend, a range seldom settles a choice.
_WIDE_SCORE, _WIDE_SPEND = 0.2, 2.0


class _Comparison:
    def __init__(self) -> None:
        self.routed, self.own = TaskTotals(), Audit()
        self.score, self.spend = Sum(), Sum()
        self.steps: Counter[str] = Counter()  # by skill
        self.scores = self.costs = 0  # of the agent's own, on those steps
        self.escalated = self.unpriced = 0
        # In shares of a task: the steps that the agent ran, and the steps that are forecast.
        self.ran = self.forecast = 0.0
        self.surprise = 0.0  # on the first, its scores less what the record expects


class Baseline:
    """Over the tasks that ended with a score, and of those the priced ones if there are any."""

    def __init__(self, agent_id: str, forecasts: Forecasts) -> None:
        self._agent_id, self._forecasts, self._tasks = agent_id, forecasts, 0
        self._unscored = 0  # tasks with some finished work, and no score
        self._priced, self._unpriced = _Comparison(), _Comparison()

    def add(self, account: RunAccount) -> None:
        self._tasks += 1
        self._unscored += account.score is None and bool(account.steps)
        if account.score is None or not account.steps:
            return
        sums = self._unpriced if account.spend is None else self._priced
        sums.routed.add(account)
        for name, step in account.steps.items():
            self._add_step(sums, step, account.share_of(name))
        for attempt, share in account.kept():
            if attempt.agent_id == self._agent_id:
                sums.own.add(attempt, share)

    def _add_step(self, sums: _Comparison, step: RecordedStep, share: float) -> None:
        agent_id, first = self._agent_id, step.tries[0]
        own = [each for each in step.tries if each.agent_id == agent_id]
        score = next((each.score for each in own if each.score is not None), None)
        cost = next((each.cost for each in own if each.cost is not None), None)
        sums.steps[step.skill] += 1
        sums.scores += score is not None
        sums.costs += cost is not None
        is_second = score is not None and first.agent_id != agent_id
        sums.escalated += is_second and (first.score or 0.0) < PASS_MARK
        sums.score.known += share * (score or 0.0)
        sums.spend.known += cost or 0.0
        if score is None:
            sums.forecast += share
        else:
            earlier = takewhile(lambda each: each.agent_id != agent_id, step.tries)
            sums.ran += share
            sums.surprise += share * (
                score - self._forecasts.at(step, agent_id, earlier).score.mean
            )
        if score is None or cost is None:
            forecast = self._forecasts.at(step, agent_id, step.tries)
            if score is None:
                sums.score.add(forecast.score, agent_id, step.skill, share)
            if cost is None and forecast.cost:
                sums.spend.add(forecast.cost, agent_id, step.skill)
            sums.unpriced += cost is None and not forecast.cost

    def figures(self, whole: Audit) -> Json:
        sums = self._priced if self._priced.routed.tasks else self._unpriced
        routed, tasks, agent_id = sums.routed.figures(whole), sums.routed.tasks, self._agent_id
        scores = sum(self._forecasts.scores_of(agent_id, skill) for skill in sums.steps)
        costs = sum(self._forecasts.costs_of(agent_id, skill) for skill in sums.steps)
        score = lead = spend = saved = None
        if max(scores, sums.scores) >= _FEWEST_TRIES:
            score, lead = self._success(sums, whole, scores)
        if max(costs, sums.costs) >= _FEWEST_TRIES and not sums.unpriced:
            spend = {name: total / tasks for name, total in sums.spend.skewed_range().items()}
        if spend and routed["spend"] is not None:
            saved = {name: each * tasks - routed["spend"] for name, each in spend.items()}
        found = {"agent_id": agent_id, "tasks": tasks, "score": score, "spend": spend}
        caveats = list(self._caveats(sums, score, spend, has_history=scores > sums.scores + 1))
        if score and (whole.possible_error or (whole.feedback_only and self._unscored)):
            caveats.append(
                "Feedback is no random sample, so it widens the range of success. "
                "To narrow it, give random steps a verdict with audit=True."
            )
        if 0 < tasks < self._tasks:
            caveats.append(
                f"Tasks left out for lack of a score or a cost: {self._tasks - tasks:,}."
            )
        real = {"score": routed["success"], "spend": routed["spend_per_task"]}
        return found | {"caveats": caveats, "routed": real, "saved": saved, "lead": lead}

    def _success(self, sums: _Comparison, whole: Audit, on_record: float) -> tuple[Json, Json]:
        """The agent's success, and routing's lead over it. It has `on_record` scores in all."""
        routed, tasks, correction = sums.routed, sums.routed.tasks, sums.own.correction(whole)
        # The part of its record that comes from these tasks, so that its scoring can be checked.
        checked = sums.scores / max(on_record, sums.scores) if whole.known_error else 0.0
        reach = checked * sums.forecast / (sums.ran or 1.0)
        estimate = (sums.score.total + correction + reach * (sums.surprise + correction)) / tasks
        audit_margin = (1 + reach) * (sums.own.margin() or abs(correction))
        margin = math.hypot(sums.score.margin, audit_margin) / tasks
        # The rest of its record may have been scored by the same judge, and never corrected.
        doubt = whole.known_error * (1 - checked) * sums.forecast / tasks + whole.possible_error
        # A task that has a score only because someone spoke up is unlike those that have none.
        self_selected = min(routed.audit.feedback_only / tasks, 1.0)
        doubt += self_selected * self._unscored / (self._unscored + tasks)
        score = with_range(estimate, margin + doubt, 0.0, 1.0)
        lead = (routed.success(whole) or 0.0) - score["estimate"]
        lead_margin = math.hypot(margin, routed.audit.margin() / tasks) + doubt
        return score, with_range(lead, lead_margin, -1.0, 1.0)

    def _caveats(
        self, sums: _Comparison, score: Json | None, spend: Json | None, has_history: bool
    ) -> Iterator[str]:
        name, forecasts = self._agent_id, self._forecasts
        untried = sorted(skill for skill in sums.steps if not forecasts.has_tried(name, skill))
        if not sums.steps:
            yield "No routed task has ended with a score, so there is nothing to compare."
        elif len(untried) == len(sums.steps):
            known = sorted({each for skill in sums.steps for each in forecasts.agents_of(skill)})
            yield f"{name} has no result on these tasks' skills. These agents have: {some(known)}."
        elif not (score and spend):
            lacking = "a cost" if score else "a score" if spend else "a score or a cost"
            yield f"{name} has too few tries with {lacking} for a figure: it takes {_FEWEST_TRIES}."
        if not (score or spend):
            return
        if untried:
            share = sum(sums.steps[skill] for skill in untried) / sums.steps.total()
            yield (
                f"{name} never tried {some(untried)} ({share:.1%} of the steps), "
                "so that part is inferred from its other skills."
            )
        if 0 < sums.scores == sums.escalated and not has_history:
            yield f"{name} only ran what others had failed, so the rest is inferred."
        is_wide = score and 2 * sums.score.margin / sums.routed.tasks > _WIDE_SCORE
        if is_wide or (spend and spend["high"] > _WIDE_SPEND * spend["low"]):
            yield f"The range is wide. To narrow it, import results of {name} on random tasks."
