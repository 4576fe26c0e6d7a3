"""How a replay is scored, and the fixed lists that a router must beat. None uses the router."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from random import Random
from statistics import fmean
from typing import NamedTuple

from .results import PASS_MARK, Case, TryResult

# Records hold no claims, so every agent starts as ordinary.
CLAIM = 0.7
# Enough to set quotes by, while leaving most tasks to be routed.
_KNOWN_SHARE = 0.3
# Lists of each length that are tried with one more agent: every pair of a fleet of up to this many.
_LISTS_KEPT = 100

Policy = Callable[[Case], Sequence[TryResult]]  # the results of the tries that it made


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


def earned_by(tries: Sequence[TryResult], value: float) -> Earned:
    """A task scores what its last try did, and every try is paid for."""
    solved, spend = tries[-1].score if tries else 0.0, sum(result.cost for result in tries)
    return Earned(solved, spend, solved - spend / value)


def mean_of(earnings: Iterable[Earned]) -> Earned:
    return Earned(*map(fmean, zip(*earnings)))


def in_turn(lineup: Sequence[str]) -> Policy:
    """Each agent of the lineup that has a result on the task tries, until one passes."""

    def policy(case: Case) -> Sequence[TryResult]:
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
