"""The controlled intervention: does knowing how far a step has come change anything?

Each checkpoint is replayed with more and more of its step in flight done. Nothing else moves,
and the draft is not judged. With nothing done, the aware and the masked router must agree.
"""

from random import Random

from sprix_sage import SAGERouter

from .harness.charts import Lines
from .harness.progress import progress
from .harness.study import Report, Study
from .harness.tables import Figures, Tally, percent, tabulate
from .worlds.checkpoints import aware_state, draw_checkpoint, masked_state, with_fraction
from .worlds.evaluator import Checkpoint, carry_out
from .worlds.plans import Plan
from .worlds.workers import declared

# From nothing to nearly all, in tenths.
_FRACTIONS = {f"{tenths / 10:.0%} done": tenths / 10 for tenths in range(10)}
_GAIN = "Utility gained"


def run(seeds: range, checkpoints: int) -> Report:
    by_seed = [_intervene(seed, checkpoints) for seed in seeds]
    table = tabulate(f"Aware against masked, {checkpoints:,} checkpoints a seed", by_seed)
    gains = {percent(_FRACTIONS[row]): gain for row, gain in table.column(_GAIN).items()}
    chart = Lines(
        "What knowing the progress is worth",
        "Utility gained, with its 95% interval. Only the fraction done moves. Simulated.",
        "Percent done of the step in flight",
        {"Progress-aware minus progress-masked": gains},
    )
    note = "Moved: the step in flight went to another agent."
    return Report([table], [note], {"intervention": chart})


def _intervene(seed: int, checkpoints: int) -> Figures:
    rng = Random(f"intervention {seed}")
    tally = Tally()
    for _ in progress(f"intervention, seed {seed}", range(checkpoints)):
        start = draw_checkpoint(rng, fraction=0.0)
        router = SAGERouter(declared(start.job.roster), start.owner)
        # The masked state is the same at every fraction, and so is its plan.
        masked = router.route(start.job.task, state=masked_state(start)).assignments
        for row, fraction in _FRACTIONS.items():
            checkpoint = with_fraction(start, fraction)
            state = aware_state(checkpoint, judged=False)
            aware = router.route(start.job.task, state=state).assignments
            tally.add(row, _compare(checkpoint, aware, masked))
    return tally.means()


def _compare(checkpoint: Checkpoint, aware: Plan, masked: Plan) -> dict[str, float]:
    assert checkpoint.draft is not None
    step = checkpoint.draft.step
    seeing, blind = carry_out(checkpoint, aware), carry_out(checkpoint, masked)
    return {
        _GAIN: seeing.utility - blind.utility,
        "Waste avoided": blind.work.wasted - seeing.work.wasted,
        "Same plan %": percent(aware == masked),
        "Aware moved %": percent(aware[step] != checkpoint.held[step]),
        "Masked moved %": percent(masked[step] != checkpoint.held[step]),
    }


STUDY = Study("intervention", run, "checkpoints", 100)

if __name__ == "__main__":
    STUDY.main(__doc__)
