"""`sprix-sage repair`: set damaged rows aside, so that workers can go on."""

from argparse import Namespace

from ...journal.repair import repair
from ...reports.progress import Meter
from ..command import Printout, Subcommand
from ..journal_options import add_journal_options, open_journal


def _run(options: Namespace, meter: Meter) -> Printout:
    with open_journal(options) as journal:
        done = repair(journal)
    return Printout(done._asdict(), done.lines())


COMMAND = Subcommand(
    "repair", "set damaged rows aside, so that workers can go on", add_journal_options, _run
)
