"""The baseline estimate: does `sprix-sage report --baseline` tell the truth?

PATH is as for benchmarks.real_outcomes. Each seed shuffles the tasks and routes them through
TaskRun into a journal, with a second try after a failure: once with no history, and once with the
first 30% known for every agent. The report then estimates, from the journal alone, what one agent
would have scored and cost on the routed tasks. The record holds the true answer.
"""

import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sprix_sage import Journal, JournaledRouter, RouterWeights
from sprix_sage.history.results import Case
from sprix_sage.history.routing import history_of, roster_of, running_on
from sprix_sage.history.rules import Earned, Setting, Trial, in_turn, play, trial_of
from sprix_sage.reports.report import report

from .harness.progress import progress
from .harness.study import Report, command_line, count, seeds_of, show
from .harness.tables import Figures, Tally, percent, tabulate
from .real_outcomes import History, read_or_exit

# Enough to tell a coverage of 90% from one of 70%.
SHUFFLES = 20
# Cheap agents go first and dear ones get the failures, which is the hard case for an estimate.
_SETTING = Setting(10.0, 2)
# An estimate is close if it is within this of the true score, or this share of the true spend.
_CLOSE_SCORE, _CLOSE_SPEND = 0.04, 0.25
# A rarely used agent has had at least this many tries, the fewest for which a figure is given.
_RARE_TRIES = 3


def run(seeds: range, history: History, tasks: int | None = None) -> Report:
    cases = history.shrunk(tasks)
    by_seed = [_check(cases, seed) for seed in progress("baseline, shuffle", seeds)]
    tables = []
    for name in ("score", "spend"):
        # A mean over the seeds that gave a figure, of which each row may have other ones.
        tally = Tally()
        for figures in by_seed:
            for row, cells in figures[name].items():
                tally.add(row, cells)
        tables.append(
            tabulate(f"The estimate of {name}, over {len(seeds)} shuffles", [tally.means()])
        )
    meaning = (
        f"Close is within {_CLOSE_SCORE} of the true score, or {_CLOSE_SPEND:.0%} of true spend.\n"
        "The error of spend is a share of the truth. The plain error is that of the mean of the\n"
        "agent's own tries. All but the first column count only the shuffles that gave a figure."
    )
    return Report(tables, [meaning, *history.notes])


def _check(cases: Sequence[Case], seed: int) -> dict[str, Figures]:
    tallies = {"score": Tally(), "spend": Tally()}
    for start, warm in (("With a history", True), ("With none", False)):
        trial = trial_of(cases, seed, warm)
        with tempfile.TemporaryDirectory() as folder, Journal(Path(folder, "j.db")) as journal:
            tried = _route(trial, journal)
            truths = {a: play(in_turn([a]), trial.unseen, _SETTING.value) for a in trial.quotes}
            for role, agent_id in _roles(truths, tried).items():
                found = report(journal, baseline_id=agent_id)["baseline"]
                own = [*trial.known, *(case for case, agent in tried if agent == agent_id)]
                plain = play(in_turn([agent_id]), own, _SETTING.value) if own else None
                for index, (name, tally) in enumerate(tallies.items()):
                    grades = _grades(
                        name, found[name], truths[agent_id][index], plain and plain[index]
                    )
                    tally.add(f"{start}: {role}", grades)
    return {name: tally.means() for name, tally in tallies.items()}


def _route(trial: Trial, journal: Journal) -> list[tuple[Case, str]]:
    """Every try that was made. The journal gets the evidence, but not the run's log."""
    router = JournaledRouter(roster_of(trial), journal, weights=RouterWeights.in_money())
    router.observe(history_of(trial))
    records: list[dict[str, Any]] = []
    policy, tried = running_on(router, _SETTING, records.append), []
    for case in trial.unseen:
        policy(case)
        tried += [(case, each["agent_id"]) for each in records if each["kind"] == "start"]
        records.clear()
    return tried


def _roles(truths: Mapping[str, Earned], tried: Sequence[tuple[Case, str]]) -> dict[str, str]:
    used = Counter(agent_id for _, agent_id in tried)
    return {
        "the best": max(truths, key=lambda agent_id: truths[agent_id].solved),
        "the cheapest": min(truths, key=lambda agent_id: truths[agent_id].spend),
        "rarely used": min(truths, key=lambda a: (used[a] < _RARE_TRIES, used[a])),
    }


def _grades(
    name: str, found: Mapping[str, float] | None, truth: float, plain: float | None
) -> dict[str, float]:
    if found is None or plain is None:
        return {"Given %": 0.0}
    unit, close = (1.0, _CLOSE_SCORE) if name == "score" else (truth or 1.0, _CLOSE_SPEND)
    error = abs(found["estimate"] - truth) / unit
    return {
        "Given %": percent(1),
        "Covered %": percent(found["low"] <= truth <= found["high"]),
        "Close %": percent(error <= close),
        "Mean error": error,
        "Plain error": abs(plain - truth) / unit,
        "Width": (found["high"] - found["low"]) / unit,
    }


def main(arguments: Sequence[str] | None = None) -> None:
    parser = command_line("benchmarks.baseline", __doc__, SHUFFLES)
    parser.add_argument("path", type=Path, metavar="PATH")
    parser.add_argument("--tasks", type=count, metavar="N", help="use only so many (default: all)")
    options = parser.parse_args(arguments)
    show(run(seeds_of(options), read_or_exit(options.path), options.tasks), options)


if __name__ == "__main__":
    main()
