"""`sprix-sage report`: success, spend, savings, trust and calibration."""

from argparse import ArgumentParser, Namespace

from ...reports.pages.fleet import fleet_page
from ...reports.progress import Meter
from ...reports.report import report
from ...reports.summary import report_lines
from ..command import Printout, Subcommand
from ..journal_options import add_journal_options, open_journal
from ..page_options import add_html_option, check_output
from ..times import past_time


def _add_options(parser: ArgumentParser) -> None:
    add_journal_options(parser)
    add_html_option(parser)
    parser.add_argument(
        "--since", type=past_time, metavar="WHEN", help="such as 12h, 7d or 2026-05-01"
    )
    parser.add_argument(
        "--by", metavar="LABEL", help="group by one of the tasks' labels, or by agent"
    )
    parser.add_argument("--baseline", metavar="AGENT", help="compare with using only this agent")


def _run(options: Namespace, meter: Meter) -> Printout:
    check_output(options.html, options.journal, "the journal")
    with open_journal(options) as journal:
        found = report(
            journal, options.since, options.by, options.baseline, meter, bool(options.html)
        )
    if options.html:
        options.html.write_bytes(fleet_page(found).encode())
    return Printout(found, report_lines(found))


COMMAND = Subcommand("report", "success, spend, savings, trust and calibration", _add_options, _run)
