"""The records of a run's log. Each stands alone, and none holds an output."""

from typing import Any

from ..model.value import to_json
from .attempt import LONGEST_REASON, Attempt
from .endings import Ending
from .events import Completed, Event
from .history import History
from .outbox import Outbox
from .planner import Proposal


class Records:
    def __init__(self, history: History, outbox: Outbox) -> None:
        self._history, self._outbox = history, outbox

    def note(self, kind: str, **fields: Any) -> None:
        if self._outbox.is_logging:
            task, at_ms = self._history.task, self._history.clock_ms
            head = {"kind": kind, "task_id": task.task_id, "at_ms": at_ms, "labels": task.labels}
            if fields.get("reason"):
                fields["reason"] = fields["reason"][:LONGEST_REASON]
            self._outbox.note(to_json(head | fields))

    def decision(self, proposal: Proposal, status: str) -> None:
        decision, replaces, because = proposal
        about = {"decision_id": decision.decision_id, "replaces": replaces, "because": because}
        self.note("decision", decision=decision, status=status, **about)

    def attempt(self, kind: str, attempt: Attempt, **fields: Any) -> None:
        about: dict[str, Any] = {
            "attempt_id": attempt.attempt_id,
            "requirement": attempt.requirement,
            "skill": attempt.estimate.skill,
            "agent_id": attempt.agent_id,
            "decision_id": attempt.decision_id,
        }
        if attempt.ending:
            spend = self._history.spend_of(attempt)
            about |= {"ending": attempt.ending, "took_ms": attempt.worked_ms(attempt.heard_ms)}
            about |= {"spent": spend.total, "billed": not spend.estimated}
        self.note(kind, **about | fields)

    def event(self, event: Event, attempt: Attempt, is_late: bool) -> None:
        fields = {name: getattr(event, name) for name in event.__dataclass_fields__}
        fields.pop("output", None)
        if isinstance(event, Completed):
            fields["accepted"] = attempt.ending is Ending.COMPLETED
        self.attempt(type(event).__name__.lower(), attempt, **fields, late=is_late)

    def end(self, kind: str, **fields: Any) -> None:
        spend, elapsed_ms = self._history.spend, self._history.elapsed_ms
        self.note(kind, spent=spend.total, billed=spend.billed, elapsed_ms=elapsed_ms, **fields)
