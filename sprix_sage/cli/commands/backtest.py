"""`sprix-sage backtest`: what routing would have earned on past results."""

import csv
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ...history.backtest import backtest
from ...history.grouping import by_task
from ...history.numbers import tidy
from ...history.overlap import overlap_of
from ...history.results import Row
from ...model.errors import InputError
from ...reports.findings import backtest_sections, chart_of
from ...reports.pages.backtest import backtest_page
from ...reports.progress import Meter
from ...reports.sections import section_lines
from ..command import Printout, Subcommand
from ..file_options import add_file_options, positive_amount, results_file, unused_columns
from ..page_options import add_html_option, check_output

_USUAL_TRIES = 2  # a first agent and a fallback, as most teams run


def _add_options(parser: ArgumentParser) -> None:
    add_file_options(parser)
    add_html_option(parser)
    worth = "what a solved task is worth (default: about ten tries by the most successful agent)"
    parser.add_argument("--value", type=positive_amount, metavar="V", help=worth)
    most = f"the most at one task (default: {_USUAL_TRIES}, or the longest rule)"
    parser.add_argument("--tries", type=_tries, metavar="N", help=most)
    rule = "a list of your own to compare with, tried in order; may be repeated"
    parser.add_argument("--rule", type=_rule, action="append", default=[], metavar="A,B", help=rule)
    parser.add_argument(
        "--chart", type=Path, metavar="FILE", help="draw solved against spend, as SVG"
    )


def _run(options: Namespace, meter: Meter) -> Printout:
    for output in (options.chart, options.html):
        check_output(output, options.results, "the results")
    lists, file, has_costs = dict(options.rule), results_file(options), False
    longest = max(map(len, lists.values()), default=0)
    tries = options.tries or max(longest, _USUAL_TRIES)
    if longest > tries:
        raise InputError(f"a --rule names {longest} agents, so it needs --tries {longest}")

    def rows() -> Iterator[Row]:
        nonlocal has_costs
        for row in meter.watch("Rows read", file):
            has_costs = has_costs or row.cost is not None
            yield row

    with by_task(rows()) as tasks:
        overlap = overlap_of(meter.watch("Tasks sorted", tasks), has_costs)
    found = backtest(overlap, options.value, tries, lists, meter.watch)
    lines = list(section_lines(backtest_sections(found)))
    lines += (f"  {line}" for line in unused_columns(file, ("task_id", "score", "cost")))
    if options.html:
        options.html.write_bytes(backtest_page(found).encode())
    if options.chart and (chart := chart_of(found)):
        options.chart.write_bytes(chart.draw().encode())
    elif options.chart:
        lines.append("No chart was drawn.")
    return Printout(found | {"ignored_columns": file.ignored}, lines)


def _tries(text: str) -> int:
    with suppress(ValueError):
        if int(text) >= 1:
            return int(text)
    raise ArgumentTypeError(f"must be a whole number from 1, not {text!r}")


def _rule(text: str) -> tuple[str, list[str]]:
    """As a row of CSV, so that an id with a comma can be quoted."""
    with suppress(csv.Error):
        agents = [tidy(name) for name in next(csv.reader([text], skipinitialspace=True))]
        if agents and all(agents) and len(set(agents)) == len(agents):
            return text, agents
    wanted = "agents in order, each once, such as cheap,premium"
    raise ArgumentTypeError(f"must be {wanted}, not {text!r}")


COMMAND = Subcommand(
    "backtest", "what routing would have earned on past results", _add_options, _run
)
