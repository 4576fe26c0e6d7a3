"""A study, its report, and the command line that joins them."""

import json
from argparse import ArgumentParser, ArgumentTypeError, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from .charts import Chart
from .tables import Table

# The fewest seeds whose interval is of much use.
SEEDS = 5


@dataclass(frozen=True)
class Report:
    tables: Sequence[Table]
    notes: Sequence[str] = ()
    charts: Mapping[str, Chart] = field(default_factory=dict)  # by file name, without `.svg`

    def to_dict(self) -> dict[str, Any]:
        return {"tables": [asdict(table) for table in self.tables], "notes": list(self.notes)}

    def draw(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for stem, chart in self.charts.items():
            (folder / f"{stem}.svg").write_bytes(chart.draw().encode())

    def __str__(self) -> str:
        return "\n\n".join(map(str, [*self.tables, *self.notes]))


@dataclass(frozen=True)
class Study:
    """`run` takes the seeds and a size, which counts `unit` and is also the option's name."""

    name: str
    run: Callable[[range, int], Report]
    unit: str
    size: int
    seeds: int = SEEDS

    def main(self, description: str | None, arguments: Sequence[str] | None = None) -> None:
        options = self.command_line(description).parse_args(arguments)
        publish(self.run(seeds_of(options), options.size), options)

    def command_line(self, description: str | None) -> ArgumentParser:
        parser = command_line(f"benchmarks.{self.name}", description, self.seeds)
        parser.add_argument(
            f"--{self.unit}",
            dest="size",
            type=count,
            default=self.size,
            metavar="N",
            help=f"the size of the study (default: {self.size:,})",
        )
        parser.add_argument("--charts", type=Path, metavar="FOLDER", help="draw any charts here")
        return parser


def command_line(module: str, description: str | None, seeds: int | None = SEEDS) -> ArgumentParser:
    """The options that every study takes."""
    parser = ArgumentParser(
        f"python -m {module}", description=description, formatter_class=RawDescriptionHelpFormatter
    )
    usual = seeds or "each study's own"
    parser.add_argument(
        "--seeds", type=count, default=seeds, metavar="N", help=f"how many (default: {usual})"
    )
    parser.add_argument(
        "--first-seed", type=int, default=0, metavar="N", help="where they start (default: 0)"
    )
    parser.add_argument("--json", action="store_true", help="print JSON, with each seed's figures")
    return parser


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"must be a whole number from 1 up, not {text!r}")
    return int(text)


def seeds_of(options: Namespace, usual: int = SEEDS) -> range:
    return range(options.first_seed, options.first_seed + (options.seeds or usual))


def legend(seeds: range) -> str:
    if len(seeds) == 1:
        return f"Seed {seeds[0]} alone, which gives no intervals."
    return f"Means over seeds {seeds[0]} to {seeds[-1]}, +/- half of the 95% interval."


def show(report: Report, options: Namespace) -> None:
    seeds = seeds_of(options)
    if options.json:
        print(json.dumps({"seeds": list(seeds), **report.to_dict()}, indent=2))
    else:
        print(report, legend(seeds), sep="\n\n")


def publish(report: Report, options: Namespace) -> None:
    show(report, options)
    if options.charts:
        report.draw(options.charts)
