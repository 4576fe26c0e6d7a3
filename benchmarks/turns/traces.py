"""InterCode's results, and what an attempt at one of its tasks costs."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

# InterCode stopped every attempt here.
MOST_TURNS = 10
# The data has no dollars, so these prices of a turn are nominal: about the ratios of 2023.
PRICES = {
    "gpt-4": 1.0,
    "text-davinci-003": 0.6,
    "gpt-3.5": 0.05,
    "chat-bison-001": 0.05,
    "text-bison-001": 0.05,
    "starchat": 0.02,
    "vicuna": 0.02,
}


class TraceError(ValueError):
    """The files cannot be replayed."""


class Trace(NamedTuple):
    """One agent's attempt at one task, whole or cut off."""

    agent_id: str
    turns: int
    solved: bool

    @property
    def cost(self) -> float:
        return self.turns * PRICES[self.agent_id]

    def cut_off(self, turns: int) -> "Trace":
        return self if self.turns <= turns else Trace(self.agent_id, turns, solved=False)


@dataclass(frozen=True)
class Problem:
    task_id: str
    skill: str
    traces: Mapping[str, Trace]  # by agent


@dataclass(frozen=True)
class Stakes:
    time_price: float  # of a turn
    value: float  # of a solved task

    def net_value(self, attempts: Iterable[Trace]) -> float:
        return sum(a.solved - (a.cost + self.time_price * a.turns) / self.value for a in attempts)

    def __str__(self) -> str:
        return f"Time {self.time_price:g}, V={self.value:g}"


def read_problems(folder: Path) -> list[Problem]:
    """The tasks that every agent ran."""
    skills = dict(_rows(folder / "tasks.csv", "task", "skill"))
    traces: defaultdict[str, dict[str, Trace]] = defaultdict(dict)
    for row in _rows(folder / "runs.csv", "task", "agent", "turns", "success"):
        task_id, agent_id, turns, success = row
        where = f"runs.csv: {agent_id!r} on {task_id!r}"
        if agent_id not in PRICES:
            raise TraceError(f"{where}: only these agents have a price: {', '.join(PRICES)}")
        if task_id not in skills:
            raise TraceError(f"{where}: the task is not in tasks.csv")
        if agent_id in traces[task_id]:
            raise TraceError(f"{where}: there are two such rows")
        if turns not in map(str, range(1, MOST_TURNS + 1)) or success not in ("0", "1"):
            raise TraceError(f"{where}: turns must be 1 to {MOST_TURNS}, and success 0 or 1")
        traces[task_id][agent_id] = Trace(agent_id, int(turns), success == "1")
    agents = {agent_id for row in traces.values() for agent_id in row}
    return [Problem(t, skills[t], row) for t, row in sorted(traces.items()) if row.keys() == agents]


def _rows(path: Path, *columns: str) -> Iterator[list[str]]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.DictReader(file, restval="")
            if missing := [name for name in columns if name not in (reader.fieldnames or ())]:
                raise TraceError(f"{path.name} lacks the columns {', '.join(missing)}")
            yield from ([row[name] for name in columns] for row in reader)
    except OSError as error:
        raise TraceError(f"{path.name}: {error.strerror}") from error
    except (UnicodeDecodeError, csv.Error) as error:
        raise TraceError(f"{path.name} is not UTF-8 CSV: {error}") from error
