"""Whole runs: does rerouting at judged checkpoints beat rerouting only after a failure?

Each seed draws one roster and a stream of tasks. Attempts botch, crash and stall, and all work is
paid for, the judge's too. Each policy has its own router, which learns from task to task, and all
meet the same luck. Then one process drives many runs at once, to show what they cost it.
"""

from collections.abc import Mapping
from random import Random

from sprix_sage import SAGERouter

from .harness.charts import Lines
from .harness.estimates import Estimate, difference
from .harness.progress import progress
from .harness.study import Report, Study
from .harness.tables import Figures, Table, Tally, percent, tabulate
from .runs import load
from .runs.routers import NeverReroute, OnFailure
from .runs.scheduler import Policy, play
from .worlds.accounts import Account
from .worlds.jobs import draw_job
from .worlds.luck import REPORTS
from .worlds.workers import declared, draw_roster
from .worlds.workshop import Workshop

NEVER, ON_FAILURE, CHECKPOINT = "Never reroute", "On failure", "Checkpoint"
PLAIN = "Checkpoint, untuned"
NET = "Net value"

# The judge's standard deviation on drafts. It is usually a little worse than on deliveries.
_USUAL_NOISE = 0.1
# From a flawless judge to one whose errors are as large as a botch.
_NOISES = (0.0, _USUAL_NOISE, 0.2, 0.4)
# On seeds 1000 to 1015, this did about as well as knowing which drafts were botched.
_POOR_DRAFT = 0.4
# The usual size has the full load, and smaller ones have less.
_MOST_RUNS, _RUNS_PER_TASK = 1_000, 25

_EVERY_DRAFT = REPORTS - 1
_POLICIES = {
    NEVER: Policy(NeverReroute, retry_in_place=True),
    ON_FAILURE: Policy(OnFailure, retry_in_place=True),
    "On failure, agent barred": Policy(OnFailure),
    "Between steps": Policy(SAGERouter, retry_in_place=True),
    PLAIN: Policy(SAGERouter, _EVERY_DRAFT),
    # Chosen on seeds 2000 to 2031, after the untuned policy had lost. Later looks cost more in
    # fees than they save.
    CHECKPOINT: Policy(SAGERouter, drafts_judged=1, retry_in_place=True),
    # The control: what judged drafts are worth here with no rerouting at all.
    "Restart poor drafts": Policy(
        NeverReroute, _EVERY_DRAFT, retry_in_place=True, restart_below=_POOR_DRAFT
    ),
}
_LEGEND = (
    "Spend is a share of the budget, and discarded work a share of the task. Moves (a begun step\n"
    "changes hands) and interruptions (an attempt is canceled at work) are counts for each task."
)


def run(seeds: range, tasks: int) -> Report:
    usual = [_play(seed, tasks, _POLICIES, _USUAL_NOISE) for seed in seeds]
    table = tabulate(f"Whole runs, {tasks:,} a seed, judge noise {_USUAL_NOISE:g}", usual)
    leads = {noise: _leads(table, seeds, tasks, noise) for noise in _NOISES}
    sweep = Table(
        f"{CHECKPOINT} minus each rival in net value, by the judge's noise on drafts",
        {f"{noise:g}": cells for noise, cells in leads.items()},
    )
    curves = {rival: {n: leads[n][rival] for n in _NOISES} for rival in (ON_FAILURE, NEVER)}
    chart = Lines(
        "Rerouting at checkpoints, over whole runs",
        "Net value gained over each rival, with 95% intervals. Simulated.",
        "The judge's noise on drafts (standard deviation)",
        curves,
    )
    runs = min(_MOST_RUNS, _RUNS_PER_TASK * tasks)
    tables = [
        table,
        table.lead_of(CHECKPOINT, NET, "Quality", "Spend", "Late %", "Over budget %"),
        table.lead_of(PLAIN, NET),
        sweep,
        tabulate("Polling one run", [load.polling(seeds[0])]),
        tabulate(f"{runs:,} runs at once, timed with memory traced", [load.waves(seeds[0], runs)]),
    ]
    return Report(tables, [verdict(curves[ON_FAILURE]), _LEGEND], {"end-to-end": chart})


def verdict(leads: Mapping[float, Estimate]) -> str:
    """How far the claim holds, given the lead over rerouting on failure at each rising noise."""
    claim = "Checkpoint leads rerouting on failure, by an interval that excludes zero"
    held = None
    for noise, lead in leads.items():
        if lead.margin is None:
            return "One seed cannot test the claim."
        if lead.mean <= lead.margin:
            if held is None:
                return f"The claim fails even at noise {noise:g}: checkpoint has no clear lead."
            return f"{claim}, up to noise {held:g} but not at {noise:g}."
        held = noise
    return f"{claim}, at every noise tried."


def _leads(usual: Table, seeds: range, tasks: int, noise: float) -> dict[str, Estimate]:
    """These rivals never have a draft judged, so one run of them serves at every noise."""
    table, alone = usual, {CHECKPOINT: _POLICIES[CHECKPOINT]}
    if noise != _USUAL_NOISE:
        table = tabulate("", [_play(seed, tasks, alone, noise) for seed in seeds])
    rivals = [name for name, policy in _POLICIES.items() if not policy.drafts_judged]
    return {name: difference(table.rows[CHECKPOINT][NET], usual.rows[name][NET]) for name in rivals}


def _play(seed: int, tasks: int, policies: Mapping[str, Policy], noise: float) -> Figures:
    rng = Random(f"end to end {seed}")
    roster = draw_roster(rng)
    owner = rng.choice(list(roster))
    routers = {name: policy.router(declared(roster), owner) for name, policy in policies.items()}
    tally = Tally()
    for _ in progress(f"end to end, noise {noise:g}, seed {seed}", range(tasks)):
        job = draw_job(rng, roster)
        for name, policy in policies.items():
            account = play(policy, routers[name], Workshop(job, owner, seed, noise))
            tally.add(name, _measure(account))
    return tally.means()


def _measure(account: Account) -> dict[str, float]:
    return {
        NET: account.net_value,
        "Quality": account.quality,
        "Spend": account.spend,
        "Late %": percent(account.late),
        "Over budget %": percent(account.over_budget),
        "Moves": account.moves,
        "Interruptions": account.interruptions,
        "Discarded": account.discarded,
    }


STUDY = Study("end_to_end", run, "tasks", 40)

if __name__ == "__main__":
    STUDY.main(__doc__)
