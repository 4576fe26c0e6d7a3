"""`sprix-sage status`: what is running, what is stuck, and how much money is left."""

from argparse import ArgumentParser, Namespace

from ...model.errors import InputError
from ...reports.metrics import metric_lines
from ...reports.pages.status import status_page
from ...reports.progress import Meter
from ...reports.status import status_lines
from ..command import Printout, Subcommand
from ..journal_options import add_journal_options, open_journal
from ..page_options import add_html_option, check_output


def _add_options(parser: ArgumentParser) -> None:
    add_journal_options(parser)
    add_html_option(parser)
    parser.add_argument("--prometheus", action="store_true", help="print Prometheus's text format")


def _run(options: Namespace, meter: Meter) -> Printout:
    if options.prometheus and options.json:
        raise InputError("give --prometheus or --json, not both")
    check_output(options.html, options.journal, "the journal")
    with open_journal(options) as journal:
        status = journal.status()
    if options.html:
        options.html.write_bytes(status_page(status).encode())
    return Printout(status, metric_lines(status) if options.prometheus else status_lines(status))


COMMAND = Subcommand(
    "status", "what is running or stuck, and what money is left", _add_options, _run
)
