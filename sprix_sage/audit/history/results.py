"""What every source of past results is read into."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

# A score below this is a failure, and earns a second try where one is allowed.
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


class Result(NamedTuple):
    score: float
    cost: float


class Case(NamedTuple):
    """A task that can be replayed: it has the result of every agent that may be chosen for it."""

    task_id: str
    skill: str
    results: Mapping[str, Result]
    size: float | None = None
    tags: tuple[str, ...] = ()


def case_of(rows: Sequence[Row]) -> Case:
    """One task's rows, reduced to each agent's first try that has both a score and a cost."""
    results: dict[str, Result] = {}
    for row in rows:
        if row.score is not None and row.cost is not None:
            results.setdefault(row.agent_id, Result(row.score, row.cost))
    first = rows[0]
    return Case(first.task_id, first.skill, dict(sorted(results.items())), first.size, first.tags)
