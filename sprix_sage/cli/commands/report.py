"""`sprix-sage report`: success, spend, savings, trust and calibration."""

import re
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import suppress
from datetime import datetime, timezone

from ...reports.pages.fleet import fleet_page
from ...reports.progress import Meter
from ...reports.report import report
from ...reports.summary import report_lines
from ..command import Command, Printout
from ..journal_options import add_journal_options, open_journal
from ..page_options import add_html_option, check_output

_SECONDS = {"s": 1, "min": 60, "h": 3_600, "d": 86_400, "w": 7 * 86_400}


def _add_options(parser: ArgumentParser) -> None:
    add_journal_options(parser)
    add_html_option(parser)
    parser.add_argument(
        "--since", type=_since, metavar="WHEN", help="such as 12h, 7d or 2026-05-01"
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


def _since(text: str) -> float:
    """In epoch milliseconds. `m` is no unit, since it could be minutes or months."""
    if ago := re.fullmatch(rf"(\d+(?:\.\d+)?)({'|'.join(_SECONDS)})", text):
        return 1000 * max(time.time() - float(ago[1]) * _SECONDS[ago[2]], 0)
    with suppress(ValueError):
        then = datetime.fromisoformat(text.replace("Z", "+00:00"))
        return 1000 * max(then.replace(tzinfo=then.tzinfo or timezone.utc).timestamp(), 0)
    wanted = "a time ago, such as 30min, 12h, 7d or 2w, or a date such as 2026-05-01"
    raise ArgumentTypeError(f"must be {wanted}, not {text!r}")


COMMAND = Command("report", "success, spend, savings, trust and calibration", _add_options, _run)
