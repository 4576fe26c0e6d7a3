"""Who told a run what, and when, in words."""

from ..journal.logged import number_in
from ..journal.records import Record
from ..running.commands import Command, CommandKind
from .figures import moment

# The kinds of log record that tell of a command.
COMMAND_RECORDS = ("approval", "retry", "answer", "cancel_requested", "command_dropped")
_WORDS = {
    CommandKind.APPROVE: "approved",
    CommandKind.REJECT: "rejected",
    CommandKind.ANSWER: "a question was answered",
    CommandKind.RETRY: "a retry was asked for",
    CommandKind.CANCEL: "a cancel was asked for",
}
_USUAL_REASON = "canceled"


def logged_command(record: Record) -> str:
    """One that was given through the run's own methods names no person and no time."""
    kind, after = record["kind"], ""
    if kind == "approval":
        words = _WORDS[CommandKind.APPROVE if record["approved"] else CommandKind.REJECT]
    elif kind == "answer":
        words = f"the question at {record['requirement']} was answered"
    elif kind == "retry":
        words = _WORDS[CommandKind.RETRY]
    elif kind == "cancel_requested":
        words, after = _WORDS[CommandKind.CANCEL], _reason(record.get("reason"))
    else:
        words, after = _WORDS[CommandKind(record["asked"])], f", to no effect: {record['reason']}"
    return _signed(words, record.get("by"), number_in(record, "asked_ms")) + after


def unlogged_command(command: Command, is_unread: bool) -> str:
    words = _signed(_WORDS[command.kind], command.by, command.asked_ms)
    words += _reason(command.text) if command.kind is CommandKind.CANCEL else ""
    return f"{words}; the run has {'yet to obey' if is_unread else 'read that'}"


def _signed(words: str, by: object, asked_ms: float | None) -> str:
    when = "" if asked_ms is None else f" at {moment(asked_ms, seconds=True)} UTC"
    return f"{words} by {by}{when}" if by else words + when


def _reason(reason: object) -> str:
    return "" if reason in (None, _USUAL_REASON) else f": {reason}"
