"""Commands by task id. Each is checked against the run's latest save, and put in its inbox."""

from collections.abc import Callable
from typing import Any

from ..model import checks
from ..model.errors import InputError
from ..model.text import some
from ..model.value import amended
from ..running.approval import Stage
from ..running.attempt import Phase
from ..running.changes import RunName
from ..running.commands import Command, CommandKind
from ..running.saved import SavedRun, read_saved
from . import inbox
from .attempts import OF_RUN, run_values
from .rows import key_column, now_ms
from .tables import Tables

# The run has been given nothing else, and has not finished or been erased, since it was read.
_NOTHING_NEW = f"""(SELECT COUNT(*) FROM sprix_inbox WHERE {OF_RUN} AND is_open = 1) <= :seen
    AND EXISTS (SELECT 1 FROM sprix_runs WHERE key = :task_key AND is_finished = 0)"""
# These all answer one question, so only one of them can wait in an inbox.
_DECISIONS = CommandKind.APPROVE, CommandKind.REJECT


def give(tables: Tables, task_id: str, by: Any, make: Callable[[SavedRun], Command]) -> None:
    """`make` raises `InputError` if its command does not fit the run."""
    task_id, by = (
        checks.identifier(task_id, "task_id"),
        checks.optional(checks.identifier)(by, "by"),
    )
    while True:
        saved = tables.runs.get(task_id)
        if saved is None:
            has_records = any(True for _ in tables.records.scan(task_id))
            hint = "; a run takes commands only after journal.attach(run)" if has_records else ""
            raise InputError(f"the journal has no saved run of the task {task_id!r}{hint}")
        is_wrapped = "format" not in saved  # by a caller who keeps more than the run
        run = read_saved(saved.get("run", saved) if is_wrapped else saved)
        command, name = amended(make(run), by=by, asked_ms=now_ms()), RunName(task_id, run.run_id)
        tables.database.upgrade()
        waiting = tables.inbox.unapplied(name)
        for earlier in waiting:
            _refuse_if_overlapping(task_id, earlier, command)
        guard = (
            _NOTHING_NEW,
            run_values(name) | {"seen": len(waiting), "task_key": key_column(task_id)},
        )
        outcome = tables.database.transaction(
            [inbox.adding(name, command)], [guard], locks_runs=True
        )
        if outcome.failed_guard is None:
            return tables.inbox.note_command(name)


def _refuse_if_overlapping(task_id: str, earlier: Command, command: Command) -> None:
    is_repeat = (earlier.kind, earlier.attempt_id) == (command.kind, command.attempt_id)
    are_decisions = earlier.kind in _DECISIONS and command.kind in _DECISIONS
    if is_repeat or are_decisions or earlier.kind is CommandKind.CANCEL:
        who = f" by {earlier.by!r}" if earlier.by else ""
        raise InputError(
            f"the run of {task_id!r} has already been given {earlier.kind.value!r}{who}, "
            "and will obey that when it is next run"
        )


def _unfit(run: SavedRun, what: str) -> InputError:
    why = f" ({run.code})" if run.code else ""
    return InputError(f"the run of {run.task.task_id!r} is {run.status}{why}, so {what}")


def decision(kind: CommandKind, run: SavedRun) -> Command:
    held = run.approval.decision
    if run.approval.stage is not Stage.HELD or held is None:
        raise _unfit(run, f"it has no decision to {kind.value}")
    return Command(kind, assignments=held.assignments, total=run.approval.total)


def answer(step: str, text: Any, run: SavedRun) -> Command:
    steps = {each.name: each for each in run.task.requirements}
    checks.known([checks.identifier(step, "step")], steps, "step", "step")
    if text is None:
        checks.refuse("the answer", "text or JSON data", text)
    asking = {a.requirement: a for a in run.attempts if a.phase is Phase.WAITING}
    if step not in asking:
        others = f"; those that do: {some(list(map(repr, asking)))}" if asking else ""
        raise _unfit(run, f"its step {step!r} awaits no answer{others}")
    if (attempt := asking[step]).is_answered:
        raise InputError(
            f"the step {step!r} of {run.task.task_id!r} has already been answered; "
            "if no worker has the run, run its task again to send that answer"
        )
    return Command(
        CommandKind.ANSWER, attempt_id=attempt.attempt_id, text=text, question=attempt.reason
    )


def retry(run: SavedRun) -> Command:
    if run.status != "blocked":
        raise _unfit(run, "it cannot be retried; only a blocked run can")
    return Command(CommandKind.RETRY)


def cancel(reason: str, run: SavedRun) -> Command:
    if run.status in ("done", "canceled") or run.cancel_reason is not None:
        raise _unfit(run, "there is nothing to cancel")
    return Command(CommandKind.CANCEL, text=checks.text(reason, "reason"))
