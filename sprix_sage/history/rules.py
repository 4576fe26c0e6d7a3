"""How a replay is scored, and the simple rules that a router must beat. None uses the router.

Every rule starts with what the router is given, gets as many tries, and learns from each.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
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
# Lists of each length that are tried with one more agent: every pair of a fleet of up to this many.
_LISTS_KEPT = 100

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
    # All the trials of a task fall on one side of the cut, or the answers would be known.
    known, unseen = (
        [each for case in part for each in case.rounds()]
        for part in ((order[:cut], order[cut:]) if warm else ([], order))
    )
    if any(case.trials for case in order):
        Random(seed).shuffle(unseen)
    return Trial(known, unseen, quotes, seed)


def _mean_costs(cases: Sequence[Case]) -> dict[str, float]:
    costs = defaultdict(list)
    for case in cases:
        for agent_id, result in case.results.items():
            costs[agent_id].append(result.cost)
    return {agent_id: fmean(costs[agent_id]) for agent_id in sorted(costs)}


def play(policy: Policy, cases: Iterable[Case], value: float) -> Earned:
    return mean_of(earned_by(policy(case), value) for case in cases)


def earned_by(tries: Sequence[Result], value: float) -> Earned:
    """A task scores what its last try did, and every try is paid for."""
    solved, spend = tries[-1].score if tries else 0.0, sum(result.cost for result in tries)
    return Earned(solved, spend, solved - spend / value)


def mean_of(earnings: Iterable[Earned]) -> Earned:
    return Earned(*map(fmean, zip(*earnings)))


def in_turn(lineup: Sequence[str]) -> Policy:
    """Each agent of the lineup that has a result on the task tries, until one passes."""

    def policy(case: Case) -> Sequence[Result]:
        tries = []
        for result in filter(None, map(case.results.get, lineup)):
            tries.append(result)
            if result.score >= PASS_MARK:
                break
        return tries

    return policy


class _Lineup(NamedTuple):
    """Its sums are of net value, over some cases."""

    agents: tuple[str, ...]
    settled: float  # from the tasks that it passed, less all that it spent
    total: float  # with the last scores of the others
    failed: Sequence[Case]

    def then(self, agent_id: str, value: float) -> "_Lineup":
        settled, rest, failed = self.settled, 0.0, []
        for case in self.failed:
            score, cost = case.results[agent_id]
            settled -= cost / value
            if score >= PASS_MARK:
                settled += score
            else:
                rest += score
                failed.append(case)
        return _Lineup((*self.agents, agent_id), settled, settled + rest, failed)


def best_list(cases: Sequence[Case], setting: Setting) -> tuple[str, ...]:
    """The lineup that earns most on these cases of one skill. It ends where a try stops paying."""
    empty = _Lineup((), 0.0, 0.0, cases)
    kept = [empty.then(agent_id, setting.value) for agent_id in cases[0].results]
    kept.sort(key=lambda lineup: -lineup.total)
    # Where no case is left to tell agents apart, the one that is best alone comes next.
    ranked, best = [lineup.agents[0] for lineup in kept], kept[0]
    for _ in range(min(setting.tries, len(ranked)) - 1):
        longer = [
            lineup.then(agent_id, setting.value)
            for lineup in kept[:_LISTS_KEPT]
            for agent_id in ranked
            if agent_id not in lineup.agents
        ]
        longer.sort(key=lambda lineup: -lineup.total)
        best = longer[0] if longer[0].total > best.total or not best.failed else best
        # The same agents in any order leave the same cases, so only their best order goes on.
        longer.sort(key=lambda lineup: -lineup.settled)
        by_agents: dict[frozenset[str], _Lineup] = {}
        for lineup in longer:
            by_agents.setdefault(frozenset(lineup.agents), lineup)
        kept = list(by_agents.values())
    return best.agents


def best_lists(cases: Iterable[Case], setting: Setting) -> dict[str, tuple[str, ...]]:
    by_skill = defaultdict(list)
    for case in cases:
        by_skill[case.skill].append(case)
    return {skill: best_list(own, setting) for skill, own in sorted(by_skill.items())}


def fitted(trial: Trial, setting: Setting) -> Policy:
    """The best list for each skill on the known tasks. With none known, the cheapest go first."""
    lists = best_lists(trial.known, setting)
    by_price = sorted(trial.quotes, key=trial.quotes.__getitem__)
    return lambda case: in_turn(lists.get(case.skill, by_price))(case)[: setting.tries]


def hindsight(trial: Trial, setting: Setting) -> Policy:
    """The best list for each skill, chosen with the answers in view. Nobody can run it."""
    return fitted(trial._replace(known=trial.unseen), setting)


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
