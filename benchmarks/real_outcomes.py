"""Real outcomes: what would routing have earned on a record of real results?

PATH is a clone of github.com/OpenHands/openhands-index-results, or a CSV file as `sprix-sage
backtest` reads it. Only tasks that every agent ran are used.

Each seed shuffles the tasks, and the first 30% set each agent's quote. In a warm start they are
also known for every agent, and the rest are routed. In a cold start nothing is known, and all are
routed. Tasks go through TaskRun one by one, for each task value V: once with one try, and once with
a second after a failure, which assumes a free and exact judge. Every rule gets as many tries, and
learns from each. Net value is score - cost / V.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from sprix_sage import InputError
from sprix_sage.audit.history.grouping import by_task
from sprix_sage.audit.history.overlap import FEWEST_TASKS
from sprix_sage.audit.history.results import Case, case_of
from sprix_sage.audit.history.routing import ROUTER, routing
from sprix_sage.audit.history.rules import RULES, Setting, Trial, in_turn, play, trial_of
from sprix_sage.audit.history.spreadsheet import Spreadsheet
from sprix_sage.audit.pages.frontier import Frontier, Point

from . import openhands
from .harness.progress import progress
from .harness.study import Report, command_line, count, seeds_of, show
from .harness.tables import Table, Tally, percent, tabulate

# From a task that is worth about what a strong agent costs, to one where cost hardly matters.
VALUES = (2.0, 5.0, 25.0)
# Shuffles reuse the same tasks, so more of them add little.
SHUFFLES = 3
# Where solved and spend are compared: a task that is worth a second try by any agent.
_HEADLINE = Setting(25.0, 2)
# The router's curve, which fills the gaps between those values.
_CURVE = (1.0, 2.0, 5.0, 10.0, 25.0, 100.0)
_STARTS = ("Warm", "Cold")
_SOLVED, _SPEND = "Solved %", "Spend"


class History(NamedTuple):
    cases: Sequence[Case]
    notes: Sequence[str]

    def shrunk(self, tasks: int | None) -> Sequence[Case]:
        tasks = max(tasks or len(self.cases), FEWEST_TASKS)
        return self.cases if tasks >= len(self.cases) else Random(0).sample(self.cases, tasks)


def read_or_exit(path: Path) -> History:
    try:
        with by_task(openhands.read_index(path) if path.is_dir() else Spreadsheet(path)) as tasks:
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
        f"Tasks left out for lack of an agent's score or cost: {len(everything) - len(cases):,}.\n"
        "Seeds shuffle the same tasks, so intervals do not cover the choice of tasks."
    ]
    return History(cases, [*notes, openhands.CREDIT] if path.is_dir() else notes)


def run(seeds: range, history: History, tasks: int | None = None) -> Report:
    cases = history.shrunk(tasks)
    tallies = [_replay(cases, seed) for seed in seeds]
    tables = {
        title: tabulate(title, [tally[title].means() for tally in tallies]) for title in tallies[0]
    }
    net_value, *_, headline, curve, agents, _ = tables.values()
    chart = Frontier(
        f"Solved against spend: {len(cases[0].results)} agents on {len(cases):,} tasks",
        f"From a warm start. The router and the rules get up to two tries, "
        f"the rules at V = {_HEADLINE.value:g}.",
        _points(curve),
        {name: point for name, point in _points(headline, "Warm: ").items() if name != ROUTER},
        _points(agents),
    )
    lead = net_value.lead_of(ROUTER, *_STARTS)
    return Report(
        [net_value, lead, *[*tables.values()][1:]], history.notes, {"real-outcomes": chart}
    )


def _replay(cases: Sequence[Case], seed: int) -> Mapping[str, Tally]:
    """One seed's part of each table, by its title."""
    net_value, headline, curve, agents, brier = Tally(), Tally(), Tally(), Tally(), Tally()
    by_setting = {start: Tally() for start in _STARTS}
    trials = {start: trial_of(cases, seed, warm=start == "Warm") for start in _STARTS}
    for (start, trial), tries, value in product(trials.items(), (1, 2), VALUES):
        setting = Setting(value, tries)
        label = f"V={value:g}, {'1 try' if tries == 1 else '2 tries'}"
        log = _grading(brier, start) if tries == 1 else None
        rules = {name: rule(trial, setting) for name, rule in RULES.items()}
        for name, policy in {ROUTER: routing(trial, setting, log), **rules}.items():
            unseen = progress(f"real outcomes, seed {seed}, {start}, {label}", trial.unseen)
            solved, spend, earned = play(policy, unseen, value)
            net_value.add(name, {start: earned, f"{start}, {label.partition(', ')[2]}": earned})
            by_setting[start].add(name, {label: earned})
            if setting == _HEADLINE:
                headline.add(name, _figures(solved, spend, f"{start}: "))
    _add_frontier(trials["Warm"], curve, agents)
    return {
        "Net value, over every setting": net_value,
        **{f"Net value from a {start.lower()} start": by_setting[start] for start in _STARTS},
        f"At V={_HEADLINE.value:g}, with two tries": headline,
        "The router from a warm start, with two tries": curve,
        "Each agent alone, with one try at the same tasks": agents,
        "The router's forecasts, with one try": brier,
    }


def _add_frontier(trial: Trial, curve: Tally, agents: Tally) -> None:
    for value in _CURVE:
        unseen = progress(f"real outcomes, seed {trial.seed}, curve, V={value:g}", trial.unseen)
        solved, spend, _ = play(routing(trial, Setting(value, 2)), unseen, value)
        curve.add(f"V = {value:g}", _figures(solved, spend))
    for agent_id in trial.quotes:
        solved, spend, _ = play(in_turn([agent_id]), trial.unseen, _HEADLINE.value)
        agents.add(agent_id, _figures(solved, spend))


def _grading(brier: Tally, start: str) -> Callable[[dict[str, Any]], None]:
    """A run's log that sets each task's forecast against its score."""
    forecasts = []

    def log(record: dict[str, Any]) -> None:
        if record["kind"] == "decision":
            forecasts.append(record["decision"]["success_probability"])
        elif record["kind"] == "done":
            brier.add(start, {"Brier score": (forecasts.pop() - record["score"]) ** 2})

    return log


def _figures(solved: float, spend: float, prefix: str = "") -> dict[str, float]:
    return {prefix + _SOLVED: percent(solved), prefix + _SPEND: spend}


def _points(table: Table, prefix: str = "") -> dict[str, Point]:
    return {
        row: (cells[prefix + _SOLVED].mean / 100, cells[prefix + _SPEND].mean)
        for row, cells in table.rows.items()
    }


def main(arguments: Sequence[str] | None = None) -> None:
    parser = command_line("benchmarks.real_outcomes", __doc__, SHUFFLES)
    parser.add_argument("path", type=Path, metavar="PATH")
    parser.add_argument("--tasks", type=count, metavar="N", help="use only so many (default: all)")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="also draw the chart, as SVG")
    options = parser.parse_args(arguments)
    report = run(seeds_of(options), read_or_exit(options.path), options.tasks)
    show(report, options)
    if options.chart:
        options.chart.write_bytes(report.charts["real-outcomes"].draw().encode())


if __name__ == "__main__":
    main()
