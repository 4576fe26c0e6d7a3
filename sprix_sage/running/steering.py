"""How a run obeys a person, whether by a call on the run or by a row of its inbox."""

from collections.abc import Callable

from ..model.errors import InputError
from .attempt import Phase
from .commands import Command, CommandKind
from .end_reasons import EndReason
from .handler import EventHandler
from .obstacles import Obstacle


class Steering:
    """Each method raises `InputError`, and changes nothing, if its command does not fit the run."""

    def __init__(self, handler: EventHandler, obstacle: Obstacle | None, is_halted: bool) -> None:
        self._handler, self._ledger = handler, handler.ledger
        self.obstacle = obstacle  # found by the last decision
        self.is_halted = is_halted  # that obstacle stands until a retry

    def apply(self, command: Command) -> None:
        """A command from the inbox fitted when it was given, but the run may have moved on."""
        handler, kind = self._handler, command.kind
        try:
            is_for_a_plan = kind in (CommandKind.APPROVE, CommandKind.REJECT)
            if is_for_a_plan and not handler.approval.is_held_as(
                command.assignments, command.total
            ):
                raise InputError("the decision that it was for is no longer pending")
            self.obey(command)
        except InputError as error:
            handler.records.command("command_dropped", command, asked=kind, reason=str(error))
            handler.changed(is_late=True)

    def obey(self, command: Command) -> None:
        methods: dict[CommandKind, Callable[[Command], None]] = {
            CommandKind.APPROVE: self._decide,
            CommandKind.REJECT: self._decide,
            CommandKind.ANSWER: self._answer,
            CommandKind.RETRY: self._retry,
            CommandKind.CANCEL: self._cancel,
            CommandKind.VERDICT: self._take_verdict,
        }
        methods[command.kind](command)

    def _decide(self, command: Command) -> None:
        handler, is_approved = self._handler, command.kind is CommandKind.APPROVE
        held = handler.approval.decision
        handler.approval.answer(is_approved)
        decision_id = held and held.decision_id
        handler.records.command("approval", command, approved=is_approved, decision_id=decision_id)
        handler.changed()

    def _answer(self, command: Command) -> None:
        attempt = self._ledger.find(command.attempt_id or "")
        if attempt.phase is not Phase.WAITING:
            raise InputError(f"the step {attempt.requirement!r} awaits no answer")
        is_from_inbox = command.asked_ms is not None  # the run's own caller may change an answer
        if is_from_inbox and (attempt.is_answered or attempt.reason != command.question):
            raise InputError("the question that it was for has been answered or withdrawn")
        self._handler.amend(attempt, answer=command.text, is_answered=True)
        self._handler.records.command("answer", command, requirement=attempt.requirement)

    def _retry(self, command: Command) -> None:
        handler = self._handler
        if self.obstacle is None or handler.is_over:
            raise InputError("the run is no longer blocked")
        if self.obstacle.code == "unpriced":
            handler.admission.usage.limits.allow_trials(self.obstacle.agents)
        self._ledger.retry()
        handler.approval.forget_rejections()
        self.is_halted = False
        handler.replan.request()
        handler.records.command("retry", command)
        handler.changed()

    def _cancel(self, command: Command) -> None:
        handler = self._handler
        if handler.is_over or handler.cancel_reason is not None:
            raise InputError("the run is over")
        if command.asked_ms is not None:  # the caller's own cancel shows in the run's end
            handler.records.command("cancel_requested", command, reason=command.text)
        handler.cancel(str(command.text))

    def _take_verdict(self, command: Command) -> None:
        attempt = self._ledger.attempts.get(command.attempt_id or "")
        # A copy that is behind has yet to see the result. Its verdict stands in the journal anyway.
        if attempt and attempt.ending is EndReason.COMPLETED and command.score is not None:
            self._handler.take_verdict(attempt, command.score, command.is_audit)
