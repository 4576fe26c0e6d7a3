"""Trajectory replay: what should happen to a task that is already under way?

Each checkpoint has a new roster and a step in flight. Every policy finishes it from the same
point, under the same limits and with the same luck. The router has no history of these agents.
"""

from random import Random

from sprix_sage import SAGERouter

from . import baselines
from .exhaustive import best_on_paper
from .harness.charts import Bars
from .harness.progress import progress
from .harness.study import Report, Study
from .harness.tables import Figures, Tally, percent, tabulate
from .worlds.checkpoints import aware_state, draw_checkpoint, masked_state
from .worlds.evaluator import Checkpoint, Result, carry_out, oracle
from .worlds.plans import Plan
from .worlds.workers import declared

AWARE, MASKED, CONTINUE = "Progress-aware", "Progress-masked", "Always continue"


def run(seeds: range, checkpoints: int) -> Report:
    by_seed = [_replay(seed, checkpoints) for seed in seeds]
    table = tabulate(f"Trajectory replay, {checkpoints:,} checkpoints a seed", by_seed)
    chart = Bars(
        "Rerouting a task in flight",
        "Utility gained over always continuing, with 95% intervals. Simulated.",
        table.gains_over(CONTINUE, "Utility"),
        coloured=(AWARE, MASKED),
    )
    leads = table.lead_of(AWARE, "Utility", "Wasted work", "Added cost", "Late %")
    note = "Wasted work is a share of the task, and added cost a share of its budget."
    return Report([table, leads], [note], {"replay": chart})


def _replay(seed: int, checkpoints: int) -> Figures:
    rng = Random(f"replay {seed}")
    tally = Tally()
    for _ in progress(f"replay, seed {seed}", range(checkpoints)):
        checkpoint = draw_checkpoint(rng)
        for policy, plan in _plans(checkpoint).items():
            tally.add(policy, _measure(checkpoint, carry_out(checkpoint, plan)))
    return tally.means()


def _plans(checkpoint: Checkpoint) -> dict[str, Plan]:
    router = SAGERouter(declared(checkpoint.job.roster), checkpoint.owner)
    task = checkpoint.job.task
    return {
        AWARE: router.route(task, state=aware_state(checkpoint)).assignments,
        MASKED: router.route(task, state=masked_state(checkpoint)).assignments,
        CONTINUE: baselines.stay_put(checkpoint),
        "Always hand off": baselines.hand_off(checkpoint),
        "Greedy team": baselines.greedy_team(checkpoint),
        "Static coalition": baselines.static_coalition(checkpoint),
        "Exhaustive on claims": best_on_paper(checkpoint),
        "Hidden-state oracle": oracle(checkpoint),
    }


def _measure(checkpoint: Checkpoint, result: Result) -> dict[str, float]:
    return {
        "Utility": result.utility,
        "Wasted work": result.work.wasted,
        "Added cost": result.work.cost / checkpoint.job.task.budget,
        "Switched %": percent(result.switched),
        "Late %": percent(result.late),
        "Over budget %": percent(result.over_budget),
    }


STUDY = Study("replay", run, "checkpoints", 200)

if __name__ == "__main__":
    STUDY.main(__doc__)
