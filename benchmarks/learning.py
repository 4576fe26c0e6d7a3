"""Whole tasks with learning: does feedback make the router's teams better?

Each seed draws one roster and a stream of tasks. After each task, a policy that learns is told
the judge's noisy scores, the bill and the time.
"""

from functools import partial
from random import Random

from sprix_sage import OnlineSuccessModel, SAGERouter

from . import baselines
from .harness.charts import Bars
from .harness.progress import progress
from .harness.study import Report, Study
from .harness.tables import Figures, Tally, percent, tabulate
from .players import Player, averaging, fixed, routing
from .worlds.evaluator import Checkpoint, Result, oracle
from .worlds.jobs import draw_job
from .worlds.workers import Roster, declared, draw_roster

LEARNED, GREEDY = "Router, learned", "Greedy team"

# Random priors lie within this of zero, which is past every default prior.
_PRIOR_REACH = 1.0
# The last fifth of the stream shows where learning ends up.
_SETTLED_AFTER = 0.8
_SETTLED = "Utility, last fifth"


def run(seeds: range, tasks: int) -> Report:
    table = tabulate(f"Whole tasks, {tasks:,} a seed", [_play(seed, tasks) for seed in seeds])
    chart = Bars(
        "Choosing teams for whole tasks",
        "Utility gained over a greedy team, with 95% intervals. Simulated.",
        table.gains_over(GREEDY, "Utility"),
        coloured=[row for row in table.rows if row.startswith("Router")],
    )
    leads = table.lead_of(LEARNED, "Utility", "Quality", "Cost", _SETTLED)
    return Report([table, leads], ["Cost is a share of the budget."], {"learning": chart})


def _play(seed: int, tasks: int) -> Figures:
    rng = Random(f"learning {seed}")
    roster = draw_roster(rng)
    owner = rng.choice(list(roster))
    players = _players(roster, owner, seed)
    tally = Tally()
    for number in progress(f"learning, seed {seed}", range(1, tasks + 1)):
        start = Checkpoint(draw_job(rng, roster), owner)
        for policy, play in players.items():
            _, result = play(start)
            tally.add(policy, _measure(start, result))
            if number > _SETTLED_AFTER * tasks:
                tally.add(policy, {_SETTLED: result.utility})
    return tally.means()


def _players(roster: Roster, owner: str, seed: int) -> dict[str, Player]:
    rng = Random(f"players {seed}")  # apart from the world's, which no policy may disturb
    router = partial(SAGERouter, declared(roster), owner, seed=seed)
    return {
        "Incumbent": fixed(baselines.stay_put),
        "Best declared solo": fixed(baselines.best_solo),
        "Random team": fixed(partial(baselines.random_team, rng=rng)),
        GREEDY: fixed(baselines.greedy_team),
        "Static coalition": fixed(baselines.static_coalition),
        "Coalition on mean scores": averaging(baselines.static_coalition),
        "Router, static": routing(router(), learns=False),
        LEARNED: routing(router()),
        "Router, exploring": routing(router(exploration=True)),
        "Router, from random priors": routing(router(success_model=_random_priors(rng))),
        "Hidden-state oracle": fixed(oracle),
    }


def _random_priors(rng: Random) -> OnlineSuccessModel:
    signed = partial(rng.uniform, -_PRIOR_REACH, _PRIOR_REACH)
    positive = partial(rng.uniform, 0.0, _PRIOR_REACH)
    return OnlineSuccessModel(
        bias=signed(),
        quality=positive(),
        weakest=positive(),
        team_size=signed(),
        synergy=positive(),
        retry=signed(),
    )


def _measure(start: Checkpoint, result: Result) -> dict[str, float]:
    return {
        "Utility": result.utility,
        "Quality": result.quality,
        "Cost": result.work.cost / start.job.task.budget,
        "Broke a limit %": percent(result.late or result.over_budget),
    }


STUDY = Study("learning", run, "tasks", 500)

if __name__ == "__main__":
    STUDY.main(__doc__)
