"""How a replay of real results is scored, and how agents rank by that score."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations
from statistics import fmean

from .records import Record, Run

# A score below this is a failure, and earns a second attempt where one is allowed.
PASS_MARK = 0.5

Lineup = Sequence[str]  # who tries first, and who tries next after a failure


@dataclass(frozen=True)
class Setting:
    value: float  # of a solved task, in the currency of the costs
    attempts: int

    def __str__(self) -> str:
        return f"V={self.value:g}, {self.attempts} {'try' if self.attempts == 1 else 'tries'}"


def net_value(runs: Sequence[Run], value: float) -> float:
    """The best score, less all that was spent as a share of the task's value."""
    return max(run.score for run in runs) - sum(run.cost for run in runs) / value


def in_turn(record: Record, lineup: Lineup) -> Iterator[str]:
    """The agents of the lineup that get to try: each one, until one passes."""
    for agent_id in lineup:
        yield agent_id
        if record.runs[agent_id].score >= PASS_MARK:
            return


def ranking(records: Sequence[Record], value: float) -> list[str]:
    """Every agent, best first by what it would have earned alone."""
    return sorted(sorted(records[0].runs), key=lambda a: _earned(records, [a], value), reverse=True)


def ranking_by_skill(records: Sequence[Record], value: float) -> Callable[[str], list[str]]:
    """A ranking for each skill. One that the records lack gets the overall ranking."""
    overall = ranking(records, value)
    rankings = {
        skill: ranking([record for record in records if record.skill == skill], value)
        for skill in {record.skill for record in records}
    }
    return lambda skill: rankings.get(skill, overall)


def best_in_hindsight(records: Sequence[Record], setting: Setting) -> Lineup:
    lineups = permutations(sorted(records[0].runs), setting.attempts)
    return max(lineups, key=lambda lineup: _earned(records, lineup, setting.value))


def _earned(records: Sequence[Record], lineup: Lineup, value: float) -> float:
    return fmean(
        net_value([record.runs[agent_id] for agent_id in in_turn(record, lineup)], value)
        for record in records
    )
