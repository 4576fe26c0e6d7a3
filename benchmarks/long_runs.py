"""Long runs, and many at once: what a `TaskRun` costs the process that hosts it.

One run of up to `--steps` steps is played on five agents, as a chain and with every step ready at
once. Each step goes as quoted, and every record is logged as JSON. Then one run is polled with no
news, and one process drives waves of runs, a run for every ten of `--steps`.
"""

import heapq
import json
from collections.abc import Mapping
from random import Random
from time import process_time
from typing import Any

from sprix_sage import Completed, Requirement, SAGERouter, Start, Task, TaskRun

from .harness.progress import progress
from .harness.study import Report, Study
from .harness.tables import Figures, tabulate
from .runs import load
from .worlds.workers import SKILLS, declared, draw_roster

# Each is ten times the last, so linear growth shows as a steady figure for a step.
_STEP_COUNTS = (100, 1_000, 10_000)
# One option sizes both parts: 10,000 steps go with 1,000 runs at once.
_STEPS_PER_RUN = 10
_KB, _MS = 1_000, 1_000


def run(seeds: range, steps: int) -> Report:
    sizes = [*(size for size in _STEP_COUNTS if size < steps), steps]
    runs = max(1, steps // _STEPS_PER_RUN)
    tables = [
        tabulate("One run, in processor time", [_sweep(seed, sizes) for seed in seeds]),
        tabulate("Polling one run", [load.polling(seeds[0])]),
        tabulate(f"{runs:,} runs at once, timed with memory traced", [load.waves(seeds[0], runs)]),
    ]
    return Report(tables)


def _sweep(seed: int, sizes: list[int]) -> Figures:
    cases = [(shape, size) for shape in ("Chain", "Wide") for size in sizes]
    return {
        f"{shape}, {size:,} steps": _measure(seed, size, is_chain=shape == "Chain")
        for shape, size in progress(f"long runs, seed {seed}", cases)
    }


class _Log:
    decisions = size = 0

    def __call__(self, record: Mapping[str, Any]) -> None:
        self.decisions += record["kind"] == "decision"
        self.size += len(json.dumps(record))


def _measure(seed: int, size: int, *, is_chain: bool) -> dict[str, float]:
    rng = Random(f"long runs {seed}")
    roster, log = draw_roster(rng), _Log()
    steps = [
        Requirement(
            f"step-{n}",
            skill=rng.choice(SKILLS),
            depends_on=[f"step-{n - 1}"] if is_chain and n else [],
        )
        for n in range(size)
    ]
    began = process_time()
    run = TaskRun(SAGERouter(declared(roster), "agent-0"), Task("long", steps), log=log)
    now_ms = 0.0
    due: list[tuple[float, str, Start]] = []
    while run.status == "running":
        for action in run.advance(now_ms):
            if isinstance(action, Start):
                ends_ms = now_ms + roster[action.agent_id].quoted_ms / size
                heapq.heappush(due, (ends_ms, action.attempt_id, action))
        if due:
            now_ms, attempt_id, start = heapq.heappop(due)
            worker = roster[start.agent_id]
            result = Completed(attempt_id, worker.ability[start.skill], worker.quoted_cost / size)
            run.report(result, now_ms)
    seconds = process_time() - began
    if run.status != "done":
        raise RuntimeError(f"a run of {size} steps ended {run.status}")
    return {
        "Seconds": seconds,
        "A step, ms": _MS * seconds / size,
        "Decisions": log.decisions,
        "Log, kB": log.size / _KB,
        "A step, kB": log.size / _KB / size,
    }


# One seed is enough to tell linear from quadratic.
STUDY = Study("long_runs", run, "steps", _STEP_COUNTS[-1], seeds=1)

if __name__ == "__main__":
    STUDY.main(__doc__)
