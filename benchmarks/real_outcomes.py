"""Real outcomes: does the router beat the rules that its users would write, on real results?

Each PATH is a CSV file as `sprix-sage backtest` reads it, or a clone of
github.com/OpenHands/openhands-index-results. Only tasks that every agent ran are used.

Each seed shuffles the tasks, and plays them in seven scenes:
  warm    every agent has already run 300 tasks, or 30% of them if that is fewer
  sample  the same, with 20
  cold    nothing is known
  arrive  as in sample, but half of the agents join a third of the way in
  spoil   as in warm, but from halfway the best first choice fails half of what it passed
  noisy   as in sample, but the judge passes 30% of bad work and fails 5% of good work, and a
          tenth of the answers get their true score later
  blind   nothing is known and there is no judge; a fifth of the answers get their score later

Net value is the true score of the answer delivered, less the spend over the task's value. By
default that value is 2 and 10 times what the best agent costs, and a task gets one try and three.

With --text, the router plays against itself on files that have a `text` column. Every task is put
under one skill, as a chat agent's are, and the router is told the text or nothing. A third router
is told each task's true skill, which is what a user who can label every task already gets.
"""

import math
from argparse import ArgumentTypeError
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from random import Random
from typing import NamedTuple

from sprix_sage import InputError
from sprix_sage.history.grouping import by_task
from sprix_sage.history.overlap import FEWEST_TASKS
from sprix_sage.history.results import Case, case_of
from sprix_sage.history.results_file import ResultsFile
from sprix_sage.history.rules import Setting

from . import openhands
from .harness.charts import Bars
from .harness.estimates import difference
from .harness.progress import progress
from .harness.study import Report, command_line, count, publish, seeds_of
from .harness.tables import Figures, Table, Tally, percent, tabulate
from .scenes.rivals import HINDSIGHT, RIVALS
from .scenes.routed import Routed
from .scenes.stage import SCENES, Entry, Stage, price_of_the_best

ROUTER, OVERALL = "Router", "all"
# Shuffles reuse the same tasks, so more of them add little.
SHUFFLES = 3
# In prices of the best agent: where that price matters much, and where it hardly does.
_WORTHS, _TRIES = (2.0, 10.0), (1, 3)
_IN_HINDSIGHT = "Lists fitted in hindsight"
_NO_TEXT, _TEXT, _LABELS = "No text", "Text", "True skills"


class History(NamedTuple):
    cases: Sequence[Case]
    notes: Sequence[str]
    name: str = ""

    def shrunk(self, tasks: int | None) -> Sequence[Case]:
        tasks = max(tasks or len(self.cases), FEWEST_TASKS)
        return self.cases if tasks >= len(self.cases) else Random(0).sample(self.cases, tasks)


def read_or_exit(path: Path) -> History:
    try:
        with by_task(openhands.read_index(path) if path.is_dir() else ResultsFile(path)) as tasks:
            everything = sorted(map(case_of, tasks), key=lambda case: (case.skill, case.task_id))
    except (InputError, OSError) as error:
        raise SystemExit(str(error)) from error
    agents = len({agent_id for case in everything for agent_id in case.results})
    cases = [case for case in everything if len(case.results) == agents]
    if agents < 2 or len(cases) < FEWEST_TASKS:
        raise SystemExit(
            f"{path}: two agents or more need a score and a cost on the same {FEWEST_TASKS} tasks; "
            f"this has {agents} on {len(cases)}"
        )
    notes = [
        f"Tasks of {path.name} left out for lack of an agent's score or cost: "
        f"{len(everything) - len(cases):,}.",
        "Seeds shuffle the same tasks, so intervals do not cover the choice of tasks.",
    ]
    return History(cases, [*notes, openhands.CREDIT] if path.is_dir() else notes, path.stem)


class Plan(NamedTuple):
    """What to play. With no `values`, they follow from each history's prices."""

    scenes: Collection[str] = tuple(SCENES)
    values: Collection[float] = ()
    tries: Collection[int] = _TRIES
    tasks: int | None = None


def run(seeds: range, histories: Sequence[History], plan: Plan) -> Report:
    nets, takings = zip(*(_play(seed, histories, plan) for seed in seeds))
    net = tabulate("Net value", [tally.means() for tally in nets])
    leads = {}
    for scene in net.rows[ROUTER]:
        cells = net.column(scene)
        _, best = max((cells[rival].mean, rival) for rival in RIVALS)
        leads[f"{scene}: {best.lower()}"] = difference(cells[ROUTER], cells[best])
    rows = {name: {"Lead": lead} for name, lead in leads.items()}
    tables = [net, Table("The router minus each scene's strongest rival, paired by seed", rows)]
    if len(histories) == 1:  # the money of two files may not add up
        tables.append(tabulate("Over all settings", [tally.means() for tally in takings]))
    chart = Bars(
        "The router against the strongest rival in each scene",
        "Its lead in net value on recorded results, with 95% intervals over shuffles.",
        leads,
        coloured=leads,
    )
    notes = dict.fromkeys(note for history in histories for note in history.notes)
    return Report(tables, [*notes], {"real-outcomes": chart})


def run_on_texts(seeds: range, histories: Sequence[History], plan: Plan) -> Report:
    by_seed = [_read(seed, histories, plan) for seed in seeds]
    net = tabulate("Net value, with every task under one skill", by_seed)
    gains = {
        row: {name: difference(cells[name], cells[_NO_TEXT]) for name in (_TEXT, _LABELS)}
        for row, cells in net.rows.items()
    }
    notes = dict.fromkeys(note for history in histories for note in history.notes)
    return Report([net, Table("The gain over no text, paired by seed", gains)], [*notes])


def _read(seed: int, histories: Sequence[History], plan: Plan) -> Figures:
    nets = Tally()
    for scene, history in progress(f"texts, seed {seed}", [*product(plan.scenes, histories)]):
        cases = history.shrunk(plan.tasks)
        texts = {(case.skill, case.task_id): case.words for case in cases}
        routers: dict[str, Entry] = {
            _NO_TEXT: partial(Routed, texts={}),
            _TEXT: partial(Routed, texts=texts),
            _LABELS: Routed,
        }
        for stage in _stages(cases, scene, plan, seed):
            earned = {name: stage.play(entry).net_value for name, entry in routers.items()}
            nets.add(f"{scene}: {history.name}", earned)
            nets.add(f"{scene}: {OVERALL}", earned)
    return nets.means()


def _stages(cases: Sequence[Case], scene: str, plan: Plan, seed: int) -> Iterator[Stage]:
    values = plan.values or [worth * (price_of_the_best(cases) or 1.0) for worth in _WORTHS]
    for value, tries in product(values, plan.tries if SCENES[scene].has_judge else [1]):
        yield Stage(cases, SCENES[scene], Setting(value, tries), seed)


def _play(seed: int, histories: Sequence[History], plan: Plan) -> tuple[Tally, Tally]:
    nets, takings = Tally(), Tally()
    for scene, history in progress(
        f"real outcomes, seed {seed}", [*product(plan.scenes, histories)]
    ):
        for stage in _stages(history.shrunk(plan.tasks), scene, plan, seed):
            for name, entry in {ROUTER: Routed, **RIVALS, _IN_HINDSIGHT: HINDSIGHT}.items():
                solved, spend, net = stage.play(entry, with_hindsight=name == _IN_HINDSIGHT)
                nets.add(name, {scene: net})
                takings.add(name, {f"{scene}: solved %": percent(solved), f"{scene}: spend": spend})
    if len(plan.scenes) > 1:
        for name, by_scene in nets.means().items():
            nets.add(name, {OVERALL: sum(by_scene.values()) / len(by_scene)})
    return nets, takings


def main(arguments: Sequence[str] | None = None) -> None:
    parser = command_line("benchmarks.real_outcomes", __doc__, SHUFFLES)
    parser.add_argument("paths", type=Path, nargs="+", metavar="PATH")
    parser.add_argument(
        "--scene", action="append", choices=SCENES, help="may repeat (default: all)"
    )
    parser.add_argument(
        "--value", action="append", type=_worth, help="of a task, in money; may repeat"
    )
    parser.add_argument("--tries", action="append", type=count, metavar="N", help="may repeat")
    parser.add_argument("--tasks", type=count, metavar="N", help="use only so many (default: all)")
    parser.add_argument("--charts", type=Path, metavar="FOLDER", help="draw the chart here")
    parser.add_argument("--text", action="store_true", help="show what reading the text gains")
    options = parser.parse_args(arguments)
    scenes = [*dict.fromkeys(options.scene or SCENES)]
    plan = Plan(scenes, options.value or (), options.tries or _TRIES, options.tasks)
    histories = [*map(read_or_exit, options.paths)]
    for path, history in zip(options.paths, histories):
        if options.text and not any(case.words for case in history.cases):
            raise SystemExit(f"{path}: --text needs a column named text")
    publish((run_on_texts if options.text else run)(seeds_of(options), histories, plan), options)


def _worth(text: str) -> float:
    if not 0.0 < float(text) < math.inf:
        raise ArgumentTypeError(f"must be a number above 0, not {text!r}")
    return float(text)


if __name__ == "__main__":
    main()
