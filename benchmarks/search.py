"""Search quality: does the router find the plan that it would itself rate best?

Every plan within the team limit is scored by `SAGERouter.evaluate`. That takes seconds a case,
so the default is a spot check: `--cases 20` or more is needed to tell 99% from 90%.
A case with no feasible plan is drawn again, since utility alone does not rank broken limits.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from random import Random

from sprix_sage import Agent, RouteDecision, SAGERouter, Task

from .harness.progress import progress
from .harness.study import Report, Study
from .harness.tables import Figures, Tally, percent, tabulate
from .worlds.crowds import CROWD_SKILLS, draw_crowd, draw_narrow_specialists
from .worlds.jobs import draw_task
from .worlds.plans import every_plan

# Agents and steps. The wide case has more agents than the router shortlists.
_DEEP, _WIDE, _TIGHT, _NARROW = (5, 6), (20, 4), (6, 4), (200, 4)
# Limits this far above a plan's cost and time leave room for few other plans, or none.
_SLACK = 1.02
# Utilities closer than this differ only by rounding.
_TOLERANCE = 1e-9
# A case of narrow specialists needs no enumeration, so many fit in the time of one that does.
_NARROW_PER_CASE = 10


def run(seeds: range, cases: int) -> Report:
    exhaustive, tight, narrow = zip(*(_search(seed, cases) for seed in seeds))
    total, narrow_total = cases * len(seeds), cases * len(seeds) * _NARROW_PER_CASE
    tables = [
        tabulate(f"Against exhaustive search, {total:,} cases in all", exhaustive),
        tabulate(f"Limits just above each Pareto-optimal plan, {total:,} cases in all", tight),
        tabulate(f"Against no prefilter, {narrow_total:,} cases in all", narrow),
    ]
    note = "An infeasible plan is never as good. Shortfall is the mean utility given up."
    return Report(tables, [note])


def _search(seed: int, cases: int) -> tuple[Figures, Figures, Figures]:
    rng = Random(f"search {seed}")
    exhaustive, tight, narrow = Tally(), Tally(), Tally()
    for _ in progress(f"search, seed {seed}", range(cases)):
        _against_exhaustive(rng, *_DEEP, exhaustive)
        _against_exhaustive(rng, *_WIDE, exhaustive)
        _under_tight_limits(rng, *_TIGHT, tight)
        for _ in range(_NARROW_PER_CASE):
            _against_no_prefilter(rng, *_NARROW, narrow)
    return exhaustive.means(), tight.means(), narrow.means()


def _against_exhaustive(rng: Random, agent_count: int, step_count: int, tally: Tally) -> None:
    feasible: list[RouteDecision] = []
    while not feasible:
        agents, task = draw_crowd(rng, agent_count), draw_task(rng, step_count, CROWD_SKILLS)
        usual, unfiltered = _routers(agents)
        feasible = [plan for plan in _every_decision(unfiltered, agents, task) if plan.feasible]
    best = max(feasible, key=lambda decision: decision.utility)
    row = f"{agent_count} agents, {step_count} steps"
    tally.add(row, _compare(usual.route(task), best))
    if (agent_count, step_count) == _WIDE:
        tally.add(f"{row}, no prefilter", _compare(unfiltered.route(task), best))


def _under_tight_limits(rng: Random, agent_count: int, step_count: int, tally: Tally) -> None:
    agents = draw_crowd(rng, agent_count)
    task = replace(draw_task(rng, step_count, CROWD_SKILLS), budget=math.inf, deadline_ms=math.inf)
    router, _ = _routers(agents)
    front = list(pareto_front(_every_decision(router, agents, task)))
    row = f"{agent_count} agents, {step_count} steps"
    for witness in front:
        limited = replace(
            task, budget=_SLACK * witness.cost, deadline_ms=_SLACK * witness.latency_ms
        )
        if not router.evaluate(limited, witness.assignments).feasible:
            raise RuntimeError(f"a plan breaks limits above its own cost and time: {witness}")
        tally.add(row, {"Wrongly infeasible %": percent(not router.route(limited).feasible)})
    tally.add(row, {"Plans a case": len(front)})


def _against_no_prefilter(rng: Random, agent_count: int, step_count: int, tally: Tally) -> None:
    best = None
    while best is None or not best.feasible:
        usual, unfiltered = _routers(draw_narrow_specialists(rng, agent_count))
        task = draw_task(rng, step_count, CROWD_SKILLS)
        best = unfiltered.route(task)
    row = f"{agent_count} narrow specialists, {step_count} steps"
    tally.add(row, _compare(usual.route(task), best))


def pareto_front(decisions: Iterable[RouteDecision]) -> Iterator[RouteDecision]:
    """The plans that no other matches on both cost and time, cheapest first."""
    fastest = math.inf
    for decision in sorted(decisions, key=lambda d: (d.cost, d.latency_ms)):
        if decision.latency_ms < fastest:
            fastest = decision.latency_ms
            yield decision


def _routers(agents: Sequence[Agent]) -> tuple[SAGERouter, SAGERouter]:
    """With the default settings, and with no prefilter. The first agent owns the task."""
    owner = agents[0].agent_id
    return SAGERouter(agents, owner), SAGERouter(agents, owner, candidate_limit=None)


def _every_decision(
    router: SAGERouter, agents: Sequence[Agent], task: Task
) -> Iterator[RouteDecision]:
    steps = [step.name for step in task.requirements]
    agent_ids = [agent.agent_id for agent in agents]
    return (router.evaluate(task, plan) for plan in every_plan(steps, agent_ids[0], agent_ids))


def _compare(found: RouteDecision, best: RouteDecision) -> dict[str, float]:
    matched = found.feasible and found.utility + _TOLERANCE >= best.utility
    shortfall = 0.0 if matched else max(0.0, best.utility - found.utility)
    return {"As good %": percent(matched), "Shortfall": shortfall}


STUDY = Study("search", run, "cases", 1)

if __name__ == "__main__":
    STUDY.main(__doc__)
