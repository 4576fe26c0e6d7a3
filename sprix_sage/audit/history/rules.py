"""How a replay is scored, and the simple rules that a router must beat. None uses the router.

Every rule starts with what the router is given, gets as many tries, and learns from each.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import permutations
from random import Random
from statistics import fmean
from typing import NamedTuple

from .results import PASS_MARK, Case, Result

# Records hold no claims, so every agent starts as ordinary.
CLAIM = 0.7
# A claim or a quote counts as this many results.
_PRIOR_RESULTS = 2
# An agent's record on other skills counts as at most this many results on this one.
_BORROWED_RESULTS = 30
# A good agent's net value is within this of the best one's.
_GOOD_WITHIN = 0.05
# Standard deviations that the upper confidence bound adds to a mean score.
_OPTIMISM = 1.0
# Enough to set quotes by, while leaving most tasks to be routed.
_KNOWN_SHARE = 0.3

Policy = Callable[[Case], Sequence[Result]]  # the results of the tries that it made


class Setting(NamedTuple):
    value: float  # of a solved task, in the currency of the costs
    tries: int


class Trial(NamedTuple):
    """One shuffle of a history."""

    known: Sequence[Case]
    unseen: Sequence[Case]
    quotes: Mapping[str, float]  # each agent's mean cost
    seed: int


class Earned(NamedTuple):
    """Means for a task. The net value is the score, less the spend as a share of the value."""

    solved: float
    spend: float
    net_value: float


def trial_of(cases: Iterable[Case], seed: int, warm: bool = True) -> Trial:
    """The first tasks set the quotes. They are also known for every agent, if the start is warm."""
    order = list(cases)
    Random(seed).shuffle(order)
    cut = int(_KNOWN_SHARE * len(order))
    quotes = _mean_costs(order) | _mean_costs(order[:cut])
    return Trial(order[:cut], order[cut:], quotes, seed) if warm else Trial([], order, quotes, seed)


def _mean_costs(cases: Sequence[Case]) -> dict[str, float]:
    costs = defaultdict(list)
    for case in cases:
        for agent_id, result in case.results.items():
            costs[agent_id].append(result.cost)
    return {agent_id: fmean(costs[agent_id]) for agent_id in sorted(costs)}


def play(policy: Policy, cases: Iterable[Case], value: float) -> Earned:
    """A task scores what its last try did, and every try is paid for."""
    ends = [(tries[-1].score, sum(result.cost for result in tries)) for tries in map(policy, cases)]
    solved, spend = map(fmean, zip(*ends))
    return Earned(solved, spend, solved - spend / value)


def in_turn(lineup: Sequence[str]) -> Policy:
    """Each agent of the lineup tries, until one passes."""

    def policy(case: Case) -> Sequence[Result]:
        tries = []
        for agent_id in lineup:
            tries.append(case.results[agent_id])
            if tries[-1].score >= PASS_MARK:
                break
        return tries

    return policy


def hindsight(trial: Trial, setting: Setting) -> Policy:
    """The best fixed lineup for each skill, chosen with the answers in view. Nobody can run it."""

    def best(cases: Sequence[Case]) -> Policy:
        agents = cases[0].results
        lineups = map(in_turn, permutations(agents, min(setting.tries, len(agents))))
        return max(lineups, key=lambda lineup: play(lineup, cases, setting.value).net_value)

    skills = {case.skill for case in trial.unseen}
    chosen = {skill: best([c for c in trial.unseen if c.skill == skill]) for skill in skills}
    return lambda case: chosen[case.skill](case)


class _Sums(NamedTuple):
    """Over an agent's results. A prior is a few made-up ones."""

    results: float = 0.0
    score: float = 0.0
    cost: float = 0.0

    def plus(self, other: "_Sums", times: float = 1.0) -> "_Sums":
        return _Sums(*[own + times * more for own, more in zip(self, other)])


class _BestSoFar:
    """Picks the agent whose results so far have the best net value."""

    def __init__(self, trial: Trial, setting: Setting) -> None:
        self._setting, self._random = setting, Random(trial.seed)
        self._overall = {
            agent_id: _Sums().plus(_Sums(1, CLAIM, quote), _PRIOR_RESULTS)
            for agent_id, quote in trial.quotes.items()
        }
        self._by_skill: defaultdict[tuple[str, str], _Sums] = defaultdict(_Sums)
        for case in trial.known:
            for agent_id in case.results:
                self._learn(agent_id, case)

    def __call__(self, case: Case) -> Sequence[Result]:
        tries: list[Result] = []
        untried = {agent_id: self._record(agent_id, case.skill) for agent_id in case.results}
        while untried and len(tries) < self._setting.tries:
            agent_id = self._pick(untried, is_first=not tries)
            del untried[agent_id]
            tries.append(self._learn(agent_id, case))
            if tries[-1].score >= PASS_MARK:
                break
        return tries

    def _learn(self, agent_id: str, case: Case) -> Result:
        result, job = case.results[agent_id], (agent_id, case.skill)
        self._overall[agent_id] = self._overall[agent_id].plus(_Sums(1, *result))
        self._by_skill[job] = self._by_skill[job].plus(_Sums(1, *result))
        return result

    def _record(self, agent_id: str, skill: str) -> _Sums:
        return self._overall[agent_id]

    def _pick(self, records: Mapping[str, _Sums], is_first: bool) -> str:
        return max(records, key=lambda agent_id: self._net_value(records[agent_id]))

    def _net_value(self, record: _Sums) -> float:
        return self._score(record) - record.cost / record.results / self._setting.value

    def _score(self, record: _Sums) -> float:
        return record.score / record.results


class _BySkill(_BestSoFar):
    def _record(self, agent_id: str, skill: str) -> _Sums:
        own = self._by_skill[agent_id, skill]
        elsewhere = self._overall[agent_id].plus(own, -1)
        return own.plus(elsewhere, min(_BORROWED_RESULTS / elsewhere.results, 1))


class _CheapFirst(_BySkill):
    def _pick(self, records: Mapping[str, _Sums], is_first: bool) -> str:
        best = super()._pick(records, is_first)
        if not is_first:
            return best
        bar = self._net_value(records[best]) - _GOOD_WITHIN
        good = [agent_id for agent_id in records if self._net_value(records[agent_id]) >= bar]
        return min(good, key=lambda agent_id: records[agent_id].cost / records[agent_id].results)


class _Thompson(_BySkill):
    def _score(self, record: _Sums) -> float:
        return self._random.betavariate(record.score, record.results - record.score)


class _Optimist(_BySkill):
    def _score(self, record: _Sums) -> float:
        mean = record.score / record.results
        return mean + _OPTIMISM * math.sqrt(mean * (1 - mean) / (record.results + 1))


RULES: Mapping[str, Callable[[Trial, Setting], Policy]] = {
    "Best so far, then next best": _BestSoFar,
    "The same, skill by skill": _BySkill,
    "Cheapest good agent, then the best": _CheapFirst,
    "Thompson sampling": _Thompson,
    "Upper confidence bound": _Optimist,
    "Best for each skill, in hindsight": hindsight,
}
