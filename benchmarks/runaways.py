"""Runaway costs: does one wild cost drive a good agent out for good?

Three agents take one-step tasks that are worth 2. The best buy passes 85% for 0.1, another passes
75% for 0.1, and a third 90% for 0.6. Costs scatter by half, and for every agent alike, one in 200
is a hundred times the usual. Net value is what the chosen agent truly earns on average, with its
runaways, as a share of the task's value.
"""

from random import Random

from sprix_sage import Agent, ExecutionOutcome, Requirement, RouterWeights, SAGERouter, Task

from .harness.progress import progress
from .harness.study import Report, Study
from .harness.tables import Figures, percent, tabulate

# Each agent's pass rate and usual cost. The first is the best buy.
_AGENTS = {"good": (0.85, 0.1), "fair": (0.75, 0.1), "dear": (0.9, 0.6)}
_VALUE, _SPREAD = 2.0, 0.5
# Rare enough that the good agent stays the best buy, and wild enough to triple a recent mean.
_RUNAWAYS, _RUNAWAY = 0.005, 100.0


def run(seeds: range, tasks: int) -> Report:
    by_seed = [_play(seed, tasks) for seed in progress("runaways", seeds)]
    return Report([tabulate(f"Rare runaway costs, over {tasks:,} tasks", by_seed)])


def _net_value(agent_id: str) -> float:
    passes, cost = _AGENTS[agent_id]
    return passes - cost * (1.0 + _RUNAWAYS * (_RUNAWAY - 1.0)) / _VALUE


def _play(seed: int, tasks: int) -> Figures:
    dice, chosen = Random(seed), []
    agents = [Agent(agent_id, ["work"], cost) for agent_id, (_, cost) in _AGENTS.items()]
    router = SAGERouter(agents, weights=RouterWeights.in_money())
    for number in range(tasks):
        decision = router.route(Task(f"t{number}", [Requirement("work")], _VALUE))
        chosen.append(decision.agents[0])
        passes, cost = _AGENTS[chosen[-1]]
        cost *= _RUNAWAY if dice.random() < _RUNAWAYS else 1.0
        cost *= dice.lognormvariate(-(_SPREAD**2) / 2.0, _SPREAD)
        router.record_outcome(decision, ExecutionOutcome(dice.random() < passes, actual_cost=cost))
    to_the_best = "To the best buy %"
    return {
        "Router": {
            "Net value": sum(map(_net_value, chosen)) / tasks,
            to_the_best: percent(chosen.count("good") / tasks),
        },
        "Always the best buy": {"Net value": _net_value("good"), to_the_best: 100.0},
    }


STUDY = Study("runaways", run, "tasks", 1_000, seeds=20)

if __name__ == "__main__":
    STUDY.main(__doc__)
