"""What every source of past results is read into."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from random import Random
from statistics import fmean
from typing import NamedTuple

# A score below this is a failure, and earns another try where one is allowed.
PASS_MARK = 0.5


class Row(NamedTuple):
    """One try by one agent at one task, with whatever is known of it."""

    task_id: str
    skill: str
    agent_id: str
    score: float | None
    cost: float | None
    latency_ms: float | None = None
    size: float | None = None
    tags: tuple[str, ...] = ()
    timestamp: float | None = None  # in epoch seconds
    words: str | None = None  # the request's text, as hashed words
    is_named: bool = True  # or else it is a task of its own, and `task_id` is made from its cells

    @property
    def has_figures(self) -> bool:
        return not (self.score is None and self.cost is None and self.latency_ms is None)


class TryResult(NamedTuple):
    score: float
    cost: float


class Case(NamedTuple):
    """A task that can be replayed: it has the result of every agent that may be chosen for it."""

    task_id: str
    skill: str
    results: Mapping[str, TryResult]  # for an agent with several trials, their mean
    size: float | None = None
    tags: tuple[str, ...] = ()
    trials: Mapping[str, Sequence[TryResult]] = {}  # of those agents
    words: str | None = None

    def trials_of(self, agent_id: str) -> Sequence[TryResult]:
        return self.trials.get(agent_id) or [self.results[agent_id]]

    def rounds(self) -> list["Case"]:
        """The task once for each trial. An agent with fewer trials than another repeats its own."""
        if not self.trials:
            return [self]
        trials = {agent_id: self.trials_of(agent_id) for agent_id in self.results}
        return [
            self._replace(results={a: own[n % len(own)] for a, own in trials.items()}, trials={})
            for n in range(max(map(len, trials.values())))
        ]


def case_of(rows: Sequence[Row]) -> Case:
    """One task's rows as a case. Those that lack a score or a cost are left out."""
    first, by_agent = rows[0], defaultdict(list)
    for row in rows:
        if row.score is not None and row.cost is not None:
            by_agent[row.agent_id].append(TryResult(row.score, row.cost))
    results = {agent_id: own[0] for agent_id, own in sorted(by_agent.items())}
    trials = {agent_id: sorted(own) for agent_id, own in by_agent.items() if len(own) > 1}
    for agent_id, own in trials.items():
        results[agent_id] = TryResult(*map(fmean, zip(*own)))
        # So the file's order changes nothing, and no two agents' failures are lined up.
        Random(f"{first.task_id}\n{agent_id}").shuffle(own)
    return Case(first.task_id, first.skill, results, first.size, first.tags, trials, words_of(rows))


def words_of(rows: Sequence[Row]) -> str | None:
    """A task's text. If its rows differ, all get the same one, whatever their order."""
    return min((row.words for row in rows if row.words), default=None)
