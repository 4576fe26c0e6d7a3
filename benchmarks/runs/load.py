"""What runs cost the process that hosts them: when idle, and when there are many at once."""

import asyncio
import gc
import time
import tracemalloc
from collections.abc import AsyncIterator
from random import Random

from sprix_sage import (
    Completed,
    Progress,
    SAGERouter,
    Start,
    Task,
    TaskRun,
    drive,
)

from ..harness.tables import Figures
from ..worlds.jobs import draw_task
from ..worlds.workers import declared, draw_roster

# The first wave fills the router's records, and two more show whether anything else grows.
WAVES = 3
# Tracing memory slows routing about fivefold, so the tasks and the roster are small.
_STEPS, _AGENTS = 1, 3
# A scheduler that polls each millisecond for a second.
_POLLS = 1_000
# Load does not depend on how good the work is.
_SCORE = 0.8
_KIB, _MS = 1024, 1_000


def polling(seed: int) -> Figures:
    """Three spells of polling one run, with a judged draft only before the last."""
    rng = Random(f"polling {seed}")
    kinds: list[str] = []
    run = TaskRun(_router(rng), _task(rng), log=lambda record: kinds.append(record["kind"]))

    def poll(times_ms: range) -> dict[str, float]:
        kinds.clear()
        began = time.perf_counter()
        for now_ms in times_ms:
            run.advance(now_ms)
        return {
            "Calls to advance": len(times_ms),
            "Decisions": kinds.count("decision"),
            "Milliseconds": _MS * (time.perf_counter() - began),
        }

    figures = {"At the start": poll(range(1)), "With nothing new": poll(range(1, 1 + _POLLS))}
    run.report(Progress(run.open_attempts[0].attempt_id, 0.5, _SCORE), _POLLS)
    return {**figures, "After one report": poll(range(_POLLS, 2 * _POLLS))}


def waves(seed: int, runs: int) -> Figures:
    """Drive this many runs at once on one router, again and again."""
    rng = Random(f"waves {seed}")
    router = _router(rng)
    figures = {}
    tracemalloc.start()
    try:
        for number in range(1, WAVES + 1):
            before = _settled_kib()
            tracemalloc.reset_peak()
            began = time.perf_counter()
            counts = asyncio.run(_wave(router, rng, runs))
            figures[f"Wave {number}"] = {
                **counts,
                "Seconds": time.perf_counter() - began,
                "KiB before": before,
                "KiB at peak": tracemalloc.get_traced_memory()[1] / _KIB,
                "KiB after": _settled_kib(),
            }
    finally:
        tracemalloc.stop()
    return figures


async def _wave(router: SAGERouter, rng: Random, size: int) -> dict[str, float]:
    runs = [TaskRun(router, _task(rng)) for _ in range(size)]
    begun: set[str] = set()
    all_begun = asyncio.Event()

    async def execute(start: Start) -> AsyncIterator[Progress | Completed]:
        # No attempt goes on until every run has one, so the runs really are all live at once.
        begun.add(start.task_id)
        if len(begun) == size:
            all_begun.set()
        await all_begun.wait()
        yield Progress(start.attempt_id, 0.5, output="draft")
        await asyncio.sleep(0)
        yield Completed(start.attempt_id, output="result")

    await asyncio.gather(*(drive(run, execute, lambda start, output: _SCORE) for run in runs))
    return {"Runs done": sum(run.status == "done" for run in runs)}


def _router(rng: Random) -> SAGERouter:
    agents = declared(draw_roster(rng, _AGENTS))
    return SAGERouter(agents, agents[0].agent_id)


def _task(rng: Random) -> Task:
    """With no limits, since a deadline would make the figures depend on the machine's speed."""
    task = draw_task(rng, _STEPS)
    return Task(task.task_id, task.requirements)


def _settled_kib() -> float:
    gc.collect()
    return tracemalloc.get_traced_memory()[0] / _KIB
