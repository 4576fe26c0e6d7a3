"""What every source of real results is read into."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass


class HistoryError(ValueError):
    """The results cannot be read or used. The message says where, and what to change."""


@dataclass(frozen=True)
class Run:
    """One agent's try at one task."""

    score: float
    cost: float


@dataclass(frozen=True)
class Entry:
    """One line of a source. `run` is None if its score or its cost is missing."""

    task_id: str
    skill: str
    agent_id: str
    run: Run | None


@dataclass(frozen=True)
class Record:
    """One task, with every agent's run."""

    task_id: str
    skill: str
    runs: Mapping[str, Run]


@dataclass(frozen=True)
class History:
    agent_ids: list[str]
    records: list[Record]
    incomplete: int  # how many tasks were left out
    name: str = "real results"
    credit: str = ""


def gather(entries: Iterable[Entry]) -> History:
    """Keep the tasks that every agent ran, since a replay must know what any choice would earn.

    Everything is sorted, so that the order of a source's lines cannot change a result.
    """
    tasks: dict[tuple[str, str], dict[str, Run]] = {}
    agent_ids = set()
    for entry in entries:
        agent_ids.add(entry.agent_id)
        runs = tasks.setdefault((entry.skill, entry.task_id), {})
        if entry.run:
            runs[entry.agent_id] = entry.run
    records = [
        Record(task_id, skill, runs)
        for (skill, task_id), runs in sorted(tasks.items())
        if len(runs) == len(agent_ids)
    ]
    return History(sorted(agent_ids), records, len(tasks) - len(records))
