"""A study, its report, and the command line that joins them."""

import json
from argparse import ArgumentParser, ArgumentTypeError, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from .charts import Chart
from .tables import Table

# The fewest seeds whose interval is of much use, and all that five minutes allow.
SEEDS = 5


@dataclass(frozen=True)
class Report:
    tables: Sequence[Table]
    notes: Sequence[str] = ()
    charts: Mapping[str, Chart] = field(default_factory=dict)  # by file name, without `.svg`

    def to_dict(self) -> dict[str, Any]:
        return {"tables": [asdict(table) for table in self.tables], "notes": list(self.notes)}

    def __str__(self) -> str:
        return "\n\n".join(map(str, [*self.tables, *self.notes]))


@dataclass(frozen=True)
class Study:
    """`run` takes the seeds and a size, which counts `unit` and is also the option's name."""

    name: str
    run: Callable[[range, int], Report]
    unit: str
    size: int

    def main(self, description: str | None, arguments: Sequence[str] | None = None) -> None:
        parser = command_line(f"benchmarks.{self.name}", description)
        parser.add_argument(
            f"--{self.unit}",
            dest="size",
            type=count,
            default=self.size,
            metavar="N",
            help=f"the size of the study (default: {self.size:,})",
        )
        options = parser.parse_args(arguments)
        show(self.run(seeds_of(options), options.size), options)


def command_line(module: str, description: str | None, seeds: int = SEEDS) -> ArgumentParser:
    """The options that every study takes."""
    parser = ArgumentParser(
        f"python -m {module}", description=description, formatter_class=RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--seeds", type=count, default=seeds, metavar="N", help=f"how many (default: {seeds})"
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


def seeds_of(options: Namespace) -> range:
    return range(options.first_seed, options.first_seed + options.seeds)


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
