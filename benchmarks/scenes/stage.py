"""The scenes, and how one is played. It knows nothing of the router."""

from collections.abc import Callable, Mapping, Sequence
from random import Random
from statistics import fmean
from typing import NamedTuple, Protocol

from sprix_sage.history.results import PASS_MARK, Case, TryResult
from sprix_sage.history.rules import Earned, Setting, best_list, earned_by, mean_of

# A history never takes more of the tasks than this, so that most are left to be routed.
_MOST_KNOWN = 0.3
# Enough for any policy to settle, and few enough that a large file takes minutes.
_MOST_ROUTED = 1_000


class Scene(NamedTuple):
    known: int = 0  # tasks that every agent has already run
    has_latecomers: bool = False  # half of the agents, who join a third of the way in
    is_spoiled: bool = False  # from halfway, the best first choice fails half of what it passed
    false_passes: float = 0.0  # of bad work
    false_failures: float = 0.0  # of good work
    audited: float = 0.0  # the share of answers whose true score comes later
    has_judge: bool = True


SCENES = {
    "warm": Scene(300),
    "sample": Scene(20),
    "cold": Scene(),
    "arrive": Scene(20, has_latecomers=True),
    "spoil": Scene(300, is_spoiled=True),
    "noisy": Scene(20, false_passes=0.3, false_failures=0.05, audited=0.1),
    "blind": Scene(audited=0.2, has_judge=False),
}

Ask = Callable[[str], tuple[float | None, float]]  # an agent's try: the judge's word, and the bill


class Brief(NamedTuple):
    """All that a contestant is told at the start."""

    setting: Setting
    skills: Sequence[str]
    quotes: Mapping[str, float]
    known: Sequence[Case]


class Contestant(Protocol):
    def welcome(self, quotes: Mapping[str, float]) -> None:
        """More agents have joined."""

    def serve(self, task_id: str, skill: str, ask: Ask) -> None:
        """Get the task done. The last answer asked for is the one delivered."""

    def hear(self, score: float) -> None:
        """The true score of the answer that was last delivered."""


Entry = Callable[[Brief], Contestant]


def quotes_of(cases: Sequence[Case]) -> dict[str, float]:
    return {a: fmean(case.results[a].cost for case in cases) for a in cases[0].results}


def price_of_the_best(cases: Sequence[Case]) -> float:
    quotes = quotes_of(cases)
    return quotes[max(quotes, key=lambda a: sum(case.results[a].score for case in cases))]


class Stage:
    """One shuffle of one scene. Every contestant meets the same tasks and the same luck."""

    def __init__(self, cases: Sequence[Case], scene: Scene, setting: Setting, seed: int) -> None:
        self._scene, self._setting, self._seed = scene, setting, seed
        dice, self._quotes = Random(seed), quotes_of(cases)
        order, cut = dice.sample(cases, len(cases)), min(scene.known, int(_MOST_KNOWN * len(cases)))
        self._skills, self._tasks = sorted({c.skill for c in cases}), order[cut:][:_MOST_ROUTED]
        late = dice.sample([*self._quotes], scene.has_latecomers * len(self._quotes) // 2)
        self._late = {agent: self._quotes[agent] for agent in sorted(late)}
        self._known = [
            case._replace(results={a: r for a, r in case.results.items() if a not in late})
            for case in order[:cut]
        ]
        if scene.is_spoiled:
            self._spoil(best_list(self._tasks, setting)[0], dice)

    def _spoil(self, agent: str, dice: Random) -> None:
        for index in range(len(self._tasks) // 2, len(self._tasks)):
            case = self._tasks[index]
            if dice.random() < 0.5:
                spoiled = {**case.results, agent: TryResult(0.0, case.results[agent].cost)}
                self._tasks[index] = case._replace(results=spoiled)

    def play(self, entry: Entry, with_hindsight: bool = False) -> Earned:
        """With hindsight, the contestant is told the results of the very tasks that it will get."""
        late = {} if with_hindsight else self._late
        present = {agent: quote for agent, quote in self._quotes.items() if agent not in late}
        known = self._tasks if with_hindsight else self._known
        contestant, earnings = entry(Brief(self._setting, self._skills, present, known)), []
        for index, case in enumerate(self._tasks):
            if late and index == len(self._tasks) // 3:
                contestant.welcome(late)
            earnings.append(earned_by(self._serve(contestant, case), self._setting.value))
        return mean_of(earnings)

    def _serve(self, contestant: Contestant, case: Case) -> list[TryResult]:
        scene, tries = self._scene, list[TryResult]()

        def ask(agent: str) -> tuple[float | None, float]:
            tries.append(result := case.results[agent])
            if len(tries) > self._setting.tries:
                raise RuntimeError(f"a contestant took more than {self._setting.tries} tries")
            is_good = result.score >= PASS_MARK
            errs = scene.false_failures if is_good else scene.false_passes
            verdict = float(not is_good) if self._happens(errs, case, agent) else result.score
            return verdict if scene.has_judge else None, result.cost

        contestant.serve(case.task_id, case.skill, ask)
        if tries and self._happens(scene.audited, case, None):
            contestant.hear(tries[-1].score)
        return tries

    def _happens(self, chance: float, case: Case, agent: str | None) -> bool:
        names = self._seed, case.skill, case.task_id, agent
        return chance > 0.0 and Random(ascii(names)).random() < chance
