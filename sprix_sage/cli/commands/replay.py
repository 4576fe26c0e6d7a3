"""`sprix-sage replay`: reproduce every decision, or try other weights."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import replace

from ...journal.journal import tables_of
from ...journal.replay import replay, same_figures, same_plan
from ...model.errors import InputError
from ...model.settings import RouterWeights
from ...model.text import printable
from ...reports.decisions import plan_of
from ...reports.progress import Meter
from ..command import NOT_REPRODUCED, OK, Printout, Subcommand
from ..journal_options import add_journal_options, open_journal

_WEIGHTS = [name for name in RouterWeights().to_dict() if name != "monetary"]


def _add_options(parser: ArgumentParser) -> None:
    add_journal_options(parser)
    parser.add_argument("--task", metavar="TASK_ID", help="only this task's decisions")
    parser.add_argument(
        "--weight",
        type=_weight,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help=f"list the decisions that this would change; NAME is one of {', '.join(_WEIGHTS)}",
    )


def _run(options: Namespace, meter: Meter) -> Printout:
    changes, replayed, differences, lines = dict(options.weight), 0, [], []
    with open_journal(options) as journal:
        traces = (entry.trace() for entry in tables_of(journal).records.scan(options.task))
        for trace in meter.watch("Decisions replayed", filter(None, traces)):
            replayed += 1
            was, now = trace.selected, replay(trace, replace(trace.settings.weights, **changes))
            if not (same_plan(was, now) and (changes or same_figures(was, now))):
                differences.append({"recorded": was.to_dict(), "replayed": now.to_dict()})
                change = "other figures" if same_plan(was, now) else plan_of(now)
                when = f"{was.task_id} at {trace.state.elapsed_ms:,.0f} ms"
                lines.append(printable(f"{when}: {plan_of(was)} -> {change}"))
    if not replayed:
        about = "" if options.task is None else f" for the task {options.task!r}"
        raise InputError(f"the journal holds no trace{about}; a JournaledRouter records them")
    if changes:
        lines.append(f"{len(differences):,} of {replayed:,} decisions would differ.")
    else:
        lines.append(f"{replayed - len(differences):,} of {replayed:,} decisions were reproduced.")
    code = NOT_REPRODUCED if differences and not changes else OK
    return Printout({"decisions": replayed, "differences": differences}, lines, code)


def _weight(text: str) -> tuple[str, float]:
    name, _, number = text.partition("=")
    if name not in _WEIGHTS:
        raise ArgumentTypeError(f"{name!r} is none of {', '.join(_WEIGHTS)}")
    try:
        return name, RouterWeights.from_dict({name: float(number)}).to_dict()[name]
    except ValueError:
        raise ArgumentTypeError(f"{name} needs a number from 0, not {number!r}") from None


COMMAND = Subcommand("replay", "reproduce every decision, or try other weights", _add_options, _run)
