"""A whole task with `drive`, on agents that are plain async generators. It needs no install.

Two branches sum squares and cubes. One agent gets its sums wrong and is canceled mid-stream, and
another crashes. The third picks up what each left, and the task still ends with the right total.
"""

import asyncio
import sys
from collections.abc import AsyncIterator
from itertools import takewhile
from operator import eq
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # so that a bare clone runs it

from sprix_sage import (
    Agent,
    Completed,
    Progress,
    Requirement,
    SAGERouter,
    Start,
    Task,
    TaskRun,
    drive,
)

TERMS = 8  # few enough to read the timeline
POWERS = {"squares": 2, "cubes": 3}
AGENTS = [
    Agent("sloppy", {"squares": 0.99}, cost=0.10, latency_ms=100),
    Agent("flaky", {"cubes": 0.99}, cost=0.10, latency_ms=100),
    Agent("steady", {"squares": 0.7, "cubes": 0.7, "total": 0.9}, cost=0.12, latency_ms=100),
]
STEPS = [*map(Requirement, POWERS), Requirement("total", 0.2, depends_on=[*POWERS])]


def right_answer(skill: str, inputs: list[int]) -> list[int]:
    return [sum(inputs)] if skill == "total" else [n ** POWERS[skill] for n in range(1, TERMS + 1)]


def share_right(made: list[int], answer: list[int]) -> float | None:
    return sum(map(eq, made, answer)) / len(made) if made else None


def correct_start(made: list[int], answer: list[int]) -> list[int]:
    """The part of an earlier attempt's work that is worth keeping."""
    return answer[: sum(takewhile(bool, map(eq, made, answer)))]


def answer_to(start: Start) -> list[int]:
    return right_answer(start.skill, [n for output in start.inputs.values() for n in output])


def judge(start: Start, output: list[int]) -> float | None:
    return share_right(output, answer_to(start))


async def execute(start: Start) -> AsyncIterator[Progress | Completed]:
    """All three agents."""
    answer = answer_to(start)
    made = correct_start(start.partial or [], answer)
    while len(made) < len(answer):
        await asyncio.sleep(0.01)
        if start.agent_id == "flaky" and len(made) == TERMS // 2:
            raise ConnectionError("the agent went away")
        made.append(answer[len(made)] + (start.agent_id == "sloppy"))
        yield Progress(start.attempt_id, len(made) / len(answer), output=made)
    yield Completed(start.attempt_id, output=made)


def describe(record: dict[str, Any]) -> str | None:
    """A line of the timeline, if the record is of an attempt's start or end."""
    if record["kind"] not in ("start", "cancel", "failed", "completed"):
        return None
    fields = ("requirement", "agent_id", "reason", "score")
    details = "  ".join(str(record[field]) for field in fields if field in record)
    # A reason may be an agent's own text, which must not act on the terminal.
    return f"{record['attempt_id']}  {record['kind']:<9}  {ascii(details)[1:-1]}"


def show(record: dict[str, Any]) -> None:
    if line := describe(record):
        print(line)


if __name__ == "__main__":
    run = TaskRun(SAGERouter(AGENTS, "steady"), Task("sums", STEPS, budget=1.0), log=show)
    asyncio.run(drive(run, execute, judge, draft_judge=judge))
    print(f"{run.status}: the total is {run.outputs['total'][0]}")
