"""Scaling: time and memory against the number of agents, and of steps.

Each size has one roster, drawn by the first seed, and every seed routes its own tasks on it.
The largest size is `--agents`; the longest task has one step for every fifty of them.
"""

import tracemalloc
from collections.abc import Sequence
from random import Random
from statistics import median
from time import perf_counter

from sprix_sage import Agent, SAGERouter, Task

from .harness.charts import Lines
from .harness.estimates import Estimate, estimate
from .harness.progress import progress
from .harness.study import Report, Study
from .harness.tables import Table
from .worlds.crowds import CROWD_SKILLS, draw_crowd
from .worlds.jobs import draw_task

# The sizes on the way to the largest, about evenly spaced on a logarithmic axis.
_AGENT_COUNTS = (5, 20, 100, 1_000, 10_000, 100_000)
_STEP_COUNTS = (4, 16, 64, 250, 2_000)
# While one dimension grows, the other stays at an everyday size.
_USUAL_AGENTS, _USUAL_STEPS = 20, 6
# One option sizes both dimensions: 100,000 agents go with 2,000 steps.
_AGENTS_PER_STEP = 50
# A seed times this many tasks for a steady median, unless they take more than this long.
_MOST_ROUTES = 15
_PATIENCE_MS = 500.0
_MIB = 2**20
_ROUTE = "Route, ms"


def run(seeds: range, agents: int) -> Report:
    longest = max(agents // _AGENTS_PER_STEP, _STEP_COUNTS[0])
    by_agents = {
        size: _measure(seeds, size, _USUAL_STEPS)
        for size in progress("scaling, agents", _up_to(agents, _AGENT_COUNTS))
    }
    by_steps = {
        size: _measure(seeds, _USUAL_AGENTS, size)
        for size in progress("scaling, steps", _up_to(longest, _STEP_COUNTS))
    }
    wide, long = f"Agents, with {_USUAL_STEPS} steps", f"Steps, with {_USUAL_AGENTS} agents"
    sweeps = {wide: by_agents, long: by_steps}
    tables = [
        Table(title, {f"{size:,}": cells for size, cells in sweep.items()})
        for title, sweep in sweeps.items()
    ]
    chart = Lines(
        "Time to route one task",
        "Median milliseconds. Both axes are logarithmic.",
        "Agents or steps",
        {
            title: {size: cells[_ROUTE] for size, cells in sweep.items()}
            for title, sweep in sweeps.items()
        },
        logarithmic=True,
    )
    note = (
        f"Each agent has {len(CROWD_SKILLS)} skills. Set-up builds the router and routes once.\n"
        "Memory is the peak that tracemalloc sees, for the agents, the task and the set-up."
    )
    return Report(tables, [note], {"scaling": chart})


def _up_to(largest: int, sizes: Sequence[int]) -> list[int]:
    return [*(size for size in sizes if size < largest), largest]


def _measure(seeds: range, agent_count: int, step_count: int) -> dict[str, Estimate]:
    rng = Random(f"scaling {seeds[0]}")
    tracemalloc.start()
    agents, task = draw_crowd(rng, agent_count), draw_task(rng, step_count, CROWD_SKILLS)
    _set_up(agents, task)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    # Tracing slows everything down, so the set-up is done again for the clock.
    start = perf_counter()
    router = _set_up(agents, task)
    set_up_ms = _ms_since(start)
    return {
        _ROUTE: estimate(_route_ms(router, seed, step_count) for seed in seeds),
        "Set-up, ms": estimate([set_up_ms]),
        "Memory, MiB": estimate([peak / _MIB]),
    }


def _set_up(agents: Sequence[Agent], task: Task) -> SAGERouter:
    router = SAGERouter(agents, agents[0].agent_id)
    router.route(task)
    return router


def _route_ms(router: SAGERouter, seed: int, step_count: int) -> float:
    rng = Random(f"scaling tasks {seed}")
    times: list[float] = []
    while len(times) < _MOST_ROUTES and sum(times) < _PATIENCE_MS:
        task = draw_task(rng, step_count, CROWD_SKILLS)
        start = perf_counter()
        router.route(task)
        times.append(_ms_since(start))
    return median(times)


def _ms_since(start: float) -> float:
    return 1_000 * (perf_counter() - start)


STUDY = Study("scaling", run, "agents", _AGENT_COUNTS[-1])

if __name__ == "__main__":
    STUDY.main(__doc__)
