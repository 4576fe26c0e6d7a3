"""`sprix-sage disable` and `enable`: turn an agent off or on for every worker."""

from argparse import ArgumentParser, Namespace
from functools import partial

from ...model.text import printable
from ...reports.figures import counted
from ...reports.progress import Meter
from ..by_option import add_by_option, given_by
from ..command import Printout, Subcommand
from ..journal_options import add_journal_options, open_journal


def _add_options(parser: ArgumentParser) -> None:
    add_journal_options(parser)
    parser.add_argument("agent_id", metavar="AGENT_ID")
    add_by_option(parser)


def _run(disables: bool, options: Namespace, meter: Meter) -> Printout:
    with open_journal(options) as journal:
        switch = journal.disable_agent if disables else journal.enable_agent
        switch(options.agent_id, given_by(options))
        agents = journal.status()["agents"]
    agent = next(each for each in agents if each["agent_id"] == options.agent_id)
    said = f"{options.agent_id} is enabled."
    if disables:
        said = f"{options.agent_id} is disabled: no run will start anything there."
        said += f" Its {counted(agent['live'], 'live attempt')} will finish." * bool(agent["live"])
    return Printout(agent, [printable(said)])


DISABLE = Subcommand(
    "disable", "turn an agent off for all workers", _add_options, partial(_run, True)
)
ENABLE = Subcommand("enable", "turn an agent on again", _add_options, partial(_run, False))
