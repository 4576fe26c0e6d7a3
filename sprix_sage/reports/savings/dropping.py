"""What doing without each agent would have cost, by the router's record of the others."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

from ...history.ranges import with_range
from ...history.results import PASS_MARK
from ...model.value import Json
from .accounts import RunAccount
from .forecasts import Forecasts, Sum, TryForecast
from .judge import Audit
from .steps import RecordedStep, RecordedTry

# No loss: the whole range is within this much of the success rate, and this share of the spend.
_NO_LOSS = 0.01
# Where no value in money is on record, a step is worth this many tries by its costliest agent.
_VALUE_IN_TRIES = 10
# As many as a router shortlists. Of more, those with the longest records are weighed.
_MOST_SUBSTITUTES = 12
_PLANS_REMEMBERED = 4_096


class _DropEffect:
    def __init__(self) -> None:
        self.score, self.spend, self.own = Sum(), Sum(), Audit()
        self.steps = self.stranded = self.unpriced = 0
        self.replaced = 0.0  # the steps that a substitute gets, in shares of a task
        self.substitutes: Counter[str] = Counter()


class Dropping:
    """The other agents' tries stand. If none of them passed, the best of the rest get the step."""

    def __init__(self, forecasts: Forecasts) -> None:
        self._forecasts, self._tasks, self._spend = forecasts, 0, 0.0
        self._changes: defaultdict[str, _DropEffect] = defaultdict(_DropEffect)
        self._allowed: set[str] = set()
        self._used: set[str] = set()
        self._lineup = lru_cache(_PLANS_REMEMBERED)(self._best_lineup)

    def add(self, account: RunAccount) -> None:
        self._allowed.update(account.terms.allowed if account.terms else ())
        self._used.update(each.agent_id for turns in account.turns for each in turns)
        if account.score is None or not account.steps:
            return
        self._tasks += 1
        self._spend += account.spend or 0.0
        for name, step in account.steps.items():
            for agent_id in {each.agent_id for each in step.tries}:
                self._redo(account, name, agent_id)
        for attempt in (each for turns in account.turns for each in turns):
            if attempt.agent_id in self._changes:
                self._changes[attempt.agent_id].spend.known -= attempt.spent or 0.0
        for attempt, share in account.kept():
            if attempt.agent_id in self._changes and account.status == "done":
                self._changes[attempt.agent_id].own.add(attempt, share)

    def _redo(self, account: RunAccount, name: object, agent_id: str) -> None:
        step, change, terms = account.steps[name], self._changes[agent_id], account.terms
        change.steps += 1
        is_done, last = account.status == "done", step.tries[-1]
        if last.agent_id != agent_id and (is_done or (last.score or 0.0) >= PASS_MARK):
            return
        others = [each for each in step.tries if each.agent_id != agent_id]
        most = max(terms.tries if terms else 1, len(step.tries))
        lineup = self._plan(account, name, others, most - len(others))
        share, reach, seen = account.share_of(name), 1.0, list(step.tries)
        if is_done:
            change.score.known -= share * (
                (account.score or 0.0) if last.score is None else last.score
            )
            change.stranded += not lineup
        change.replaced += share * bool(lineup)
        change.substitutes.update(lineup[:1])
        # The lineup ignores the dropped agent's result. Forecasts use it, as a sign of difficulty.
        for substitute in lineup:
            forecast = self._forecasts.at(step, substitute, seen)
            worth = forecast.score if most == 1 else forecast.score._replace(mean=forecast.passing)
            change.score.add(worth, substitute, step.skill, share, reach)
            if forecast.cost:
                change.spend.add(forecast.cost, substitute, step.skill, 1.0, reach)
            change.unpriced += not forecast.cost
            reach *= forecast.failure
            seen.append(RecordedTry(substitute, 0.0, None))

    def _plan(
        self, account: RunAccount, name: object, failed: list[RecordedTry], tries: int
    ) -> list[str]:
        step, terms = account.steps[name], account.terms
        tried = {each.agent_id for each in step.tries}
        able = [
            agent_id
            for agent_id in self._forecasts.agents_of(step.skill)
            if agent_id not in tried
            and (not terms or (agent_id in terms.allowed and (agent_id, name) not in terms.barred))
        ]
        value = terms and terms.value and terms.value * account.share_of(name)
        # Rounded, so that like steps share a plan.
        size, value = (
            each and 2.0 ** round(math.log2(each)) for each in (step.size, value or None)
        )
        kind, others = (step.skill, size, step.tags), tuple(each.agent_id for each in failed)
        return self._lineup(kind, tuple(able[:_MOST_SUBSTITUTES]), others, tries, value)

    def _best_lineup(
        self,
        kind: tuple[str, float | None, frozenset[str]],
        able: Sequence[str],
        failed: Sequence[str],
        tries: int,
        value: float | None,
    ) -> list[str]:
        """Each possible first agent, and then greedily the best next one, as the router plans."""

        def forecasts_after(lineup: Sequence[str]) -> dict[str, TryForecast]:
            seen = [RecordedTry(agent_id, 0.0, None) for agent_id in (*failed, *lineup)]
            return {
                a: self._forecasts.at(RecordedStep(*kind), a, seen) for a in able if a not in lineup
            }

        def gain(forecast: TryForecast) -> float:
            return forecast.passing - (forecast.cost.mean / worth if forecast.cost else 0.0)

        def chain(first: str) -> tuple[float, list[str]]:
            lineup, total, reach = [first], gain(firsts[first]), firsts[first].failure
            while len(lineup) < tries and (rest := forecasts_after(lineup)):
                best = max(rest, key=lambda agent_id: gain(rest[agent_id]))
                if gain(rest[best]) <= 0:
                    break
                lineup.append(best)
                total, reach = total + reach * gain(rest[best]), reach * rest[best].failure
            return total, lineup

        firsts = forecasts_after(())
        highest_cost = max((each.cost.mean for each in firsts.values() if each.cost), default=0.0)
        worth = value or _VALUE_IN_TRIES * highest_cost or 1.0
        return max(map(chain, firsts), default=(0.0, list[str]()))[1]

    @property
    def idle(self) -> list[str]:
        """The agents that could have been given work, and were not."""
        return sorted(self._allowed - self._used)

    def figures(self, whole: Audit) -> Iterator[Json]:
        """The change in the success rate and in all the spend, the most used agent first."""
        for agent_id, change in sorted(self._changes.items(), key=lambda c: (-c[1].steps, c[0])):
            gained = change.score.total - change.own.correction(whole)
            # A substitute's record may lack the corrections that the dropped agent's work has.
            margin = change.score.margin + change.replaced * (
                whole.known_error + whole.possible_error
            )
            success = with_range(gained / self._tasks, margin / self._tasks, -1.0, 1.0)
            spend = None if change.unpriced else change.spend.skewed_range()
            is_cheap = spend is not None and spend["high"] <= _NO_LOSS * self._spend
            yield {
                "agent_id": agent_id,
                "steps": change.steps,
                "stranded": change.stranded,
                "substitute": max(
                    sorted(change.substitutes), key=change.substitutes.__getitem__, default=None
                ),
                "success": success,
                "spend": spend,
                "is_dispensable": is_cheap and success["low"] >= -_NO_LOSS and not change.stranded,
            }
