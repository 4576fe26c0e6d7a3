"""What a user would write in place of a router. None of it uses the router."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from statistics import fmean

from sprix_sage.history.results import PASS_MARK, Case
from sprix_sage.history.rules import best_list

from .learners import BestBySkill, BestSoFar, CheapFirst, Thompson, UpperBound
from .stage import Ask, Brief, Entry

# A skill gets a list of its own once this many of its tasks are known.
_ENOUGH_TASKS = 20
# With nothing known, a list takes the agents this far up the price list, for one try and for more.
_MIDDLE, _LADDER = (0.5,), (0.25, 0.75, 1.0)
# A bandit's belief starts as one result of this score, and its bound is this over the root of n.
_FIRST_GUESS, _BOUND = 0.7, 0.3
# A further try makes good about this share of a failure.
_RESCUED = 0.5
# An agent's results on other skills count as at most this many on this one.
_BORROWED = 30.0


class Lists:
    """Lists of fallbacks, fitted once to the history."""

    def __init__(self, brief: Brief, enough: float = math.inf) -> None:
        self._setting, self._quotes = brief.setting, dict(brief.quotes)
        self._usual = best_list(brief.known, brief.setting) if brief.known else ()
        by_skill: defaultdict[str, list[Case]] = defaultdict(list)
        for case in brief.known:
            by_skill[case.skill].append(case)
        self._own = {
            skill: best_list(cases, brief.setting)
            for skill, cases in by_skill.items()
            if len(cases) >= enough
        }

    def welcome(self, quotes: Mapping[str, float]) -> None:
        self._quotes |= quotes

    def serve(self, task_id: str, skill: str, ask: Ask) -> None:
        for agent in self._own.get(skill) or self._usual or self._by_price():
            verdict, _ = ask(agent)
            if verdict is None or verdict >= PASS_MARK:
                break

    def hear(self, score: float) -> None:
        pass

    def _by_price(self) -> Sequence[str]:
        (value, tries), ranked = self._setting, sorted(self._quotes, key=self._quotes.__getitem__)
        ranked = [agent for agent in ranked if 2.0 * self._quotes[agent] < value] or ranked[:1]
        places = _LADDER if tries > 1 else _MIDDLE
        return [*dict.fromkeys(ranked[round(place * (len(ranked) - 1))] for place in places)][
            :tries
        ]


class Bandit:
    """An upper confidence bound on net value, learned apart for each place in the list."""

    def __init__(self, brief: Brief, by_skill: bool = False) -> None:
        self._setting, self._quotes, self._by_skill = brief.setting, dict(brief.quotes), by_skill
        # The weight and the sum of the scores, by place and agent, and with a skill or with None.
        self._sums: defaultdict[tuple[int, str, str | None], list[float]]
        self._sums = defaultdict(lambda: [0.0, 0.0])
        self._unjudged: tuple[int, str, str] | None = None
        for case in brief.known:
            # A task would have reached a later place as often as the earlier ones failed it.
            failing = fmean(score < PASS_MARK for score, _ in case.results.values())
            for agent, (score, _) in case.results.items():
                for place in range(brief.setting.tries):
                    self._learn(place, agent, case.skill, score, failing**place)

    def welcome(self, quotes: Mapping[str, float]) -> None:
        self._quotes |= quotes

    def serve(self, task_id: str, skill: str, ask: Ask) -> None:
        untried, self._unjudged = [*self._quotes], None
        for place in range(min(self._setting.tries, len(untried))):
            worth, agent = max((self._worth(place, agent, skill), agent) for agent in untried)
            if place and worth < 0.0:
                break
            untried.remove(agent)
            verdict, _ = ask(agent)
            if verdict is None:
                self._unjudged = place, agent, skill
                break
            self._learn(place, agent, skill, verdict)
            if verdict >= PASS_MARK:
                break

    def hear(self, score: float) -> None:
        if self._unjudged:
            self._learn(*self._unjudged, score)

    def _learn(self, place: int, agent: str, skill: str, score: float, weight: float = 1.0) -> None:
        for sums in (self._sums[place, agent, None], self._sums[place, agent, skill]):
            sums[:] = sums[0] + weight, sums[1] + weight * score

    def _worth(self, place: int, agent: str, skill: str) -> float:
        weight, total = self._sums[place, agent, None]
        weight, total = weight + 1.0, total + _FIRST_GUESS
        if self._by_skill:
            own, own_total = self._sums[place, agent, skill]
            kept = min(_BORROWED / (weight - own), 1.0)
            weight, total = own + kept * (weight - own), own_total + kept * (total - own_total)
        stake = 1.0 - _RESCUED if place + 1 < self._setting.tries else 1.0
        bound = total / weight + _BOUND / math.sqrt(weight)
        return stake * bound - self._quotes[agent] / self._setting.value


RIVALS: Mapping[str, Entry] = {
    "One fitted list": Lists,
    "A fitted list for each skill": partial(Lists, enough=_ENOUGH_TASKS),
    "Bandit": Bandit,
    "Bandit for each skill": partial(Bandit, by_skill=True),
    "Best so far, then next best": BestSoFar,
    "The same, skill by skill": BestBySkill,
    "Cheapest good agent, then the best": CheapFirst,
    "Thompson sampling": Thompson,
    "Upper confidence bound": UpperBound,
}
# With the answers in view it is a ceiling for lists, and no rival.
HINDSIGHT: Entry = partial(Lists, enough=1)
