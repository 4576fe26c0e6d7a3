"""Whole runs: does the router, with its defaults, beat a scheduler written by hand?

In each of four worlds, a seed draws a roster and a stream of tasks, which every policy plays on one
clock and with the same luck. All work is paid for, the judge's too. The router has a `TaskRun` for
each task, with nothing set but `judge_cost`. The rivals were tuned on seeds 1000 to 1019.

Every policy gets the same from the harness:
- News of each quarter of an attempt with its bill, the true cause of each failure, and three tries
  at a step. A refusal uses no try.
- A call to act after its own news, when any attempt ends, and at the time that it asks for.
- A timeout. A silent attempt is cut off, and reported as lost, after twice the longest gap between
  reports that the quotes allow.
- A yes, at once, to any decision that it holds for approval.
- No mercy for a task that is blocked, or not done within four deadlines: it earns nothing.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from statistics import fmean

from .harness.charts import Bars
from .harness.estimates import Estimate, difference
from .harness.progress import progress
from .harness.study import Report, Study, publish, seeds_of
from .harness.tables import Figures, Table, Tally, percent, tabulate
from .runs.by_hand import Scheduler
from .runs.loop import Policy, play
from .runs.rivals import RIVALS
from .runs.routed import routed
from .worlds.accounts import Account
from .worlds.fleets import WORLDS, draw_scene

ROUTER, NET, OVERALL = "Router", "Net value", "All worlds"

_POLICIES: dict[str, Policy] = {
    ROUTER: routed,
    **{name: partial(Scheduler, rules) for name, rules in RIVALS.items()},
}
_LEGEND = (
    "Spend is a share of the budget, and discarded work a share of the task. Moves (a begun step\n"
    "changes hands), refusals and the judge's looks are counts for each task."
)


def run(seeds: range, tasks: int, worlds: Collection[str] = tuple(WORLDS)) -> Report:
    figures = {WORLDS[w]: [_play(w, seed, tasks) for seed in seeds] for w in worlds}
    if len(figures) > 1:
        figures[OVERALL] = [_mean(by_world) for by_world in zip(*figures.values())]
    tables = {
        world: tabulate(f"{world}, {tasks:,} tasks a seed", by_seed)
        for world, by_seed in figures.items()
    }
    earned = {world: table.column(NET) for world, table in tables.items()}
    leads = Table(
        f"{ROUTER} minus each rival in net value, paired by seed",
        {
            rival: {world: difference(net[ROUTER], net[rival]) for world, net in earned.items()}
            for rival in RIVALS
        },
    )
    chart = Bars(
        "Whole runs: the router's defaults against tuned schedulers",
        "Net value gained over the best rival in each world, with 95% intervals. Simulated.",
        {world: _thinnest(leads.column(world))[1] for world in tables},
        coloured=[OVERALL],
    )
    notes = ["\n".join(verdict(world, leads.column(world)) for world in tables), _LEGEND]
    return Report([*tables.values(), leads], notes, {"end-to-end": chart})


def verdict(world: str, leads: Mapping[str, Estimate]) -> str:
    """How the router stands against the best rival, and against any other that clearly beats it."""
    rival, lead = _thinnest(leads)
    if lead.margin is None:
        return f"{world}: one seed gives no verdict."
    losses = [name for name, cell in leads.items() if cell.mean < -(cell.margin or 0.0)]
    standing = (
        "loses to" if rival in losses else "beats" if lead.mean > lead.margin else "ties with"
    )
    return (
        f'{world}: the router {standing} its best rival, "{rival}", '
        f"{lead.mean:+.3f} +/- {lead.margin:.3f}."
    ) + "".join(f' It loses to "{name}".' for name in losses if name != rival)


def _thinnest(leads: Mapping[str, Estimate]) -> tuple[str, Estimate]:
    return min(leads.items(), key=lambda item: item[1].mean)


def _play(world: str, seed: int, tasks: int) -> Figures:
    scene, tally = draw_scene(world, seed, tasks), Tally()
    for name in progress(f"end to end, {world}, seed {seed}", _POLICIES):
        for account in play(_POLICIES[name], scene):
            tally.add(name, _measure(account))
    return tally.means()


def _mean(by_world: Sequence[Figures]) -> Figures:
    return {
        row: {name: fmean(figures[row][name] for figures in by_world) for name in cells}
        for row, cells in by_world[0].items()
    }


def _measure(account: Account) -> dict[str, float]:
    return {
        NET: account.net_value,
        "Done %": percent(account.finished),
        "Quality": account.quality,
        "Spend": account.spend,
        "Late %": percent(account.late),
        "Over budget %": percent(account.over_budget),
        "Moves": account.moves,
        "Discarded": account.discarded,
        "Refusals": account.refusals,
        "Looks": account.looks,
    }


# Rosters differ more than tasks do, so it takes this many seeds to show a lead of 0.02.
STUDY = Study("end_to_end", run, "tasks", 48, seeds=25)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = STUDY.command_line(__doc__)
    parser.add_argument(
        "--world", action="append", choices=WORLDS, help="play this one; may repeat (default: all)"
    )
    options = parser.parse_args(arguments)
    publish(run(seeds_of(options), options.size, options.world or WORLDS), options)


if __name__ == "__main__":
    main()
