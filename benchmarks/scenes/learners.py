"""Simple rules that learn each agent's mean score and cost. None of them uses the router."""

import math
from collections import defaultdict
from collections.abc import Mapping
from random import Random
from typing import NamedTuple

from sprix_sage.history.results import PASS_MARK
from sprix_sage.history.rules import CLAIM

from .stage import Ask, Brief

# A claim and a quote count as this many results.
_PRIOR_RESULTS = 2
# An agent's record on other skills counts as at most this many results on this one.
_BORROWED_RESULTS = 30
# A good agent's net value is within this of the best one's.
_GOOD_WITHIN = 0.05


class _Record(NamedTuple):
    """Sums over an agent's results. A prior is a few made-up ones."""

    results: float = 0.0
    score: float = 0.0
    cost: float = 0.0

    def plus(self, other: "_Record", times: float = 1.0) -> "_Record":
        return _Record(*[own + times * more for own, more in zip(self, other)])


class BestSoFar:
    """Picks the agent whose results so far have the best net value, and then the next best."""

    def __init__(self, brief: Brief) -> None:
        self._setting, self._random = brief.setting, Random(0)
        self._overall: dict[str, _Record] = {}
        self._by_skill: defaultdict[tuple[str, str], _Record] = defaultdict(_Record)
        self._unjudged: tuple[str, str, float] | None = None  # an agent, a skill and a cost
        self.welcome(brief.quotes)
        for case in brief.known:
            for agent, (score, cost) in case.results.items():
                self._learn(agent, case.skill, cost, score)

    def welcome(self, quotes: Mapping[str, float]) -> None:
        for agent, quote in quotes.items():
            self._overall[agent] = _Record().plus(_Record(1, CLAIM, quote), _PRIOR_RESULTS)

    def serve(self, task_id: str, skill: str, ask: Ask) -> None:
        untried = {agent: self._record(agent, skill) for agent in self._overall}
        self._unjudged = None
        for place in range(min(self._setting.tries, len(untried))):
            agent = self._pick(untried, is_first=not place)
            del untried[agent]
            verdict, cost = ask(agent)
            if verdict is None:
                self._unjudged = agent, skill, cost
                break
            self._learn(agent, skill, cost, verdict)
            if verdict >= PASS_MARK:
                break

    def hear(self, score: float) -> None:
        if self._unjudged:
            self._learn(*self._unjudged, score)

    def _learn(self, agent: str, skill: str, cost: float, score: float) -> None:
        result = _Record(1, score, cost)
        self._overall[agent] = self._overall[agent].plus(result)
        self._by_skill[agent, skill] = self._by_skill[agent, skill].plus(result)

    def _record(self, agent: str, skill: str) -> _Record:
        return self._overall[agent]

    def _pick(self, records: Mapping[str, _Record], is_first: bool) -> str:
        return max(records, key=lambda agent: self._net_value(records[agent]))

    def _net_value(self, record: _Record) -> float:
        return self._score(record) - record.cost / record.results / self._setting.value

    def _score(self, record: _Record) -> float:
        return record.score / record.results


class BestBySkill(BestSoFar):
    def _record(self, agent: str, skill: str) -> _Record:
        own = self._by_skill[agent, skill]
        elsewhere = self._overall[agent].plus(own, -1)
        return own.plus(elsewhere, min(_BORROWED_RESULTS / elsewhere.results, 1))


class CheapFirst(BestBySkill):
    def _pick(self, records: Mapping[str, _Record], is_first: bool) -> str:
        best = super()._pick(records, is_first)
        if not is_first:
            return best
        least = self._net_value(records[best]) - _GOOD_WITHIN
        good = [agent for agent in records if self._net_value(records[agent]) >= least]
        return min(good, key=lambda agent: records[agent].cost / records[agent].results)


class Thompson(BestBySkill):
    def _score(self, record: _Record) -> float:
        return self._random.betavariate(record.score, record.results - record.score)


class UpperBound(BestBySkill):
    """Rates an agent one standard deviation above its mean score."""

    def _score(self, record: _Record) -> float:
        mean = record.score / record.results
        return mean + math.sqrt(mean * (1 - mean) / (record.results + 1))
