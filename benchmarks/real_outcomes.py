"""Real outcomes: what would routing have earned on a record of real results?

PATH is a clone of github.com/OpenHands/openhands-index-results, or a CSV file with the columns
task_id, skill, agent_id, score (0 to 1) and cost. Only tasks that every agent ran are used.

Each seed shuffles the tasks. The first 30% are known for every agent and set its quote. The rest
are routed one by one, with feedback, for each task value V: once with one attempt, and once with a
second after a failure, which assumes a free and exact judge. Net value is score - cost / V.
"""

import math
from argparse import ArgumentTypeError
from collections.abc import Sequence
from pathlib import Path
from random import Random

from .harness.charts import Bars
from .harness.progress import progress
from .harness.study import Report, command_line, count, seeds_of, show
from .harness.tables import Figures, Tally, tabulate
from .history import openhands, rules
from .history.numbers import DECIMAL_MARKS
from .history.policies import NEVER_REROUTED, ROUTER, Try, policies
from .history.records import History, HistoryError
from .history.rules import Setting
from .history.spreadsheet import read_csv

NET_VALUE, BRIER = "Net value", "Brier score"

# From a task that is worth about what a strong agent costs, to one where cost hardly matters.
VALUES = (2.0, 5.0, 25.0)
# Shuffles reuse the same tasks, so more of them add little.
SHUFFLES = 3
# Enough to set quotes by, while leaving most tasks to be routed.
_KNOWN_SHARE = 0.3
# The fewest tasks that leave one known and some to route.
_FEWEST_TASKS = 4


def read_or_exit(path: Path, mark: str | None = None) -> History:
    try:
        return read(path, mark)
    except HistoryError as error:
        raise SystemExit(f"{path}: {error}") from error
    except OSError as error:
        raise SystemExit(f"{path}: {error.strerror}") from error


def read(path: Path, mark: str | None = None) -> History:
    history = openhands.read_index(path) if path.is_dir() else read_csv(path, mark)
    agents, tasks = len(history.agent_ids), len(history.records)
    if agents < 2:
        raise HistoryError(f"routing needs results from at least 2 agents, not {agents}")
    if tasks < _FEWEST_TASKS:
        raise HistoryError(
            f"{tasks} of {tasks + history.incomplete} tasks have a score and a cost from all "
            f"{agents} agents, and at least {_FEWEST_TASKS} must; leave out agents that ran few"
        )
    return history


def run(
    seeds: range, history: History, tasks: int | None = None, values: Sequence[float] = VALUES
) -> Report:
    used = min(len(history.records), max(tasks or len(history.records), _FEWEST_TASKS))
    settings = [Setting(value, attempts) for attempts in (1, 2) for value in values]
    overall, by_setting = zip(*(_replay(seed, history, used, settings) for seed in seeds))
    table = tabulate(f"Real outcomes, {len(history.agent_ids)} agents on {used:,} tasks", overall)
    chart = Bars(
        f"Routing on {history.name}",
        "Net value gained over the best agent so far, never rerouted, with 95% intervals.",
        table.gains_over(NEVER_REROUTED, NET_VALUE),
        coloured=[ROUTER],
    )
    notes = [
        f"Tasks left out for lack of a score or a cost from some agent: {history.incomplete:,}.\n"
        "The best so far is the best on the known tasks, and forecasts its mean score there.\n"
        "Seeds shuffle the same tasks, so intervals do not cover the choice of tasks."
    ]
    if history.credit:
        notes.append(history.credit)
    tables = [table, table.lead_of(ROUTER, NET_VALUE, BRIER), tabulate(NET_VALUE, by_setting)]
    return Report(tables, notes, {"real-outcomes": chart})


def _replay(
    seed: int, history: History, tasks: int, settings: Sequence[Setting]
) -> tuple[Figures, Figures]:
    records = list(history.records)
    Random(seed).shuffle(records)
    split = int(_KNOWN_SHARE * tasks)
    known, unseen = records[:split], records[split:tasks]
    overall, by_setting = Tally(), Tally()
    for setting in settings:
        rivals = policies(known, unseen, setting)
        for record in progress(f"real outcomes, seed {seed}, {setting}", unseen):
            for name, policy in rivals.items():
                tries = list(policy(record))
                earned = rules.net_value([run for run, _ in tries], setting.value)
                by_setting.add(name, {str(setting): earned})
                overall.add(name, {NET_VALUE: earned})
                _score_forecasts(tries, name, overall)
    return overall.means(), by_setting.means()


def _score_forecasts(tries: Sequence[Try], policy: str, tally: Tally) -> None:
    errors = [(forecast - run.score) ** 2 for run, forecast in tries if forecast is not None]
    for error in errors:
        tally.add(policy, {BRIER: error})
    if errors:
        tally.add(policy, {"Brier, first tries": errors[0]})


def _amount(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ArgumentTypeError(f"must be an amount above 0, not {text!r}")
    return float(text)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = command_line("benchmarks.real_outcomes", __doc__, SHUFFLES)
    parser.add_argument("path", type=Path, metavar="PATH")
    parser.add_argument("--tasks", type=count, metavar="N", help="use only so many (default: all)")
    parser.add_argument(
        "--values",
        type=_amount,
        nargs="+",
        default=VALUES,
        metavar="V",
        help="what a solved task is worth, in the currency of the costs (default: 2 5 25)",
    )
    parser.add_argument(
        "--decimal", choices=DECIMAL_MARKS, metavar="MARK", help="a CSV file's decimal mark: . or ,"
    )
    options = parser.parse_args(arguments)
    history = read_or_exit(options.path, options.decimal)
    show(run(seeds_of(options), history, options.tasks, options.values), options)


if __name__ == "__main__":
    main()
