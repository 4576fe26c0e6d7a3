"""A hostile market: how long can an agent win work that it does not deserve?

Five ordinary agents are joined by one that over-claims, one that bills five times its quote,
twenty over-claiming clones, a star that falls from 0.95 to 0.2 and recovers, or one that undersells
itself. In the last market, agents come and go. No task has an owner.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from random import Random

from sprix_sage import SAGERouter

from . import baselines
from .harness.charts import Bars
from .harness.estimates import difference
from .harness.progress import progress
from .harness.study import Report, Study
from .harness.tables import Figures, Table, Tally, tabulate
from .players import averaging, fixed, routing
from .worlds.evaluator import Checkpoint
from .worlds.markets import MARKETS, Round
from .worlds.workers import Roster, declared

ROUTER, CLAIMS = "Router", "Best claims"
OVERRUNS = "Of those, over budget"


def run(seeds: range, tasks: int) -> Report:
    wins, utilities = zip(*(_trade(seed, tasks) for seed in seeds))
    won = tabulate("Tasks in which the named agents took a step", wins)
    utility = tabulate("Utility", utilities)
    leads = {
        phase: {
            policy: difference(cells[ROUTER], cell)
            for policy, cell in cells.items()
            if policy != ROUTER
        }
        for phase, cells in utility.rows.items()
    }
    lead = Table("Utility of the router minus each other policy, paired by seed", leads)
    chart = Bars(
        "Routing in a hostile market",
        "Utility gained over believing every claim, with 95% intervals. Simulated.",
        lead.column(CLAIMS),
        coloured=lead.rows,
    )
    note = (
        "Fewer wins are better for the liars and the fallen star, and more for the underseller\n"
        "and for the star at its best."
    )
    return Report([won, utility, lead], [note], {"hostile": chart})


def _trade(seed: int, tasks: int) -> tuple[Figures, Figures]:
    """Wins and mean utility, each by phase and then by policy."""
    wins: defaultdict[str, Counter[str]] = defaultdict(Counter)
    utilities = Tally()
    for market in MARKETS:
        # Each market of a seed starts from the same five ordinary agents.
        rounds = list(market(Random(f"hostile {seed}"), tasks))
        _play(rounds, seed, wins, utilities)
    return wins, utilities.means()


def _play(
    rounds: Sequence[Round], seed: int, wins: Mapping[str, Counter[str]], utilities: Tally
) -> None:
    roster = rounds[0].job.roster
    steady = SAGERouter(declared(roster), seed=seed)
    exploring = SAGERouter(declared(roster), seed=seed, exploration=True)
    players = {
        ROUTER: routing(steady),
        "Router, exploring": routing(exploring),
        CLAIMS: fixed(baselines.best_solo),
        "Best mean score": averaging(baselines.best_solo),
    }
    for turn in progress(f"hostile, seed {seed}, {rounds[0].phase}", rounds):
        for router in (steady, exploring):
            _update_roster(router, roster, turn.job.roster)
        roster = turn.job.roster
        wins[turn.phase]["Out of"] += 1
        for policy, play in players.items():
            plan, result = play(Checkpoint(turn.job, owner=None))
            won = any(agent in turn.watched for agent in plan.values())
            wins[turn.phase][policy] += won
            if policy == ROUTER:
                wins[turn.phase][OVERRUNS] += won and result.over_budget
            utilities.add(turn.phase, {policy: result.utility})


def _update_roster(router: SAGERouter, before: Roster, after: Roster) -> None:
    for agent_id, worker in after.items():
        if agent_id not in before:
            router.upsert_agent(worker.agent)
    for agent_id in before:
        if agent_id not in after:
            router.remove_agent(agent_id)


STUDY = Study("hostile", run, "tasks", 500)

if __name__ == "__main__":
    STUDY.main(__doc__)
