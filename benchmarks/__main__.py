"""Run every study at its usual size, and redraw the charts."""

import json
from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path

from . import (
    end_to_end,
    hostile,
    intervention,
    journal,
    learning,
    long_runs,
    real_outcomes,
    replay,
    runaways,
    scaling,
    search,
    trust,
)
from .harness.study import Report, command_line, count, legend, seeds_of
from .real_outcomes import History

STUDIES = (
    replay.STUDY,
    intervention.STUDY,
    learning.STUDY,
    end_to_end.STUDY,
    trust.STUDY,
    hostile.STUDY,
    runaways.STUDY,
    scaling.STUDY,
    long_runs.STUDY,
    search.STUDY,
    journal.STUDY,
)
_DOCS = Path(__file__).resolve().parent.parent / "docs"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = command_line("benchmarks", __doc__, seeds=None)
    parser.add_argument(
        "--history", type=Path, metavar="PATH", help="also run benchmarks.real_outcomes on this"
    )
    parser.add_argument(
        "--shrink", type=count, default=1, metavar="N", help="make every study N times smaller"
    )
    parser.add_argument(
        "--charts", type=Path, default=_DOCS, metavar="FOLDER", help="draw here (default: docs)"
    )
    options = parser.parse_args(arguments)
    # A bad path should fail now, and not minutes from now.
    history = real_outcomes.read_or_exit(options.history) if options.history else None
    options.charts.mkdir(parents=True, exist_ok=True)

    results = {}
    for name, seeds, report in _reports(options, history):
        report.draw(options.charts)
        results[name] = {"seeds": list(seeds), **report.to_dict()}
        if not options.json:
            print(f"== benchmarks.{name} ==", report, legend(seeds), "", sep="\n\n", flush=True)
    if options.json:
        print(json.dumps(results, indent=2))


def _reports(options: Namespace, history: History | None) -> Iterator[tuple[str, range, Report]]:
    shrink = options.shrink
    for study in STUDIES:
        seeds = seeds_of(options, study.seeds)
        yield study.name, seeds, study.run(seeds, max(1, study.size // shrink))
    if history:
        seeds = seeds_of(options)
        shuffles, tasks = seeds[: real_outcomes.SHUFFLES], max(1, len(history.cases) // shrink)
        plan = real_outcomes.Plan(tasks=tasks)
        yield "real_outcomes", shuffles, real_outcomes.run(shuffles, [history], plan)


if __name__ == "__main__":
    main()
