"""The records of a run's log. Each stands alone, and none holds an output."""

from typing import Any

from ..model.value import to_json
from .attempt import LONGEST_REASON, Attempt
from .commands import Command
from .end_reasons import EndReason
from .events import Completed, Event, Waiting
from .ledger import Ledger
from .outbox import Outbox
from .planner import Proposal


class Records:
    def __init__(self, ledger: Ledger, outbox: Outbox, pool_name: str | None) -> None:
        self._ledger, self._outbox = ledger, outbox
        self._pool = {"pool": pool_name} if pool_name else {}

    def note(self, kind: str, **fields: Any) -> None:
        to_journal = fields.pop("to_journal", True)
        if self._outbox.is_logging:
            task, at_ms = self._ledger.task, self._ledger.clock_ms
            head: dict[str, Any] = {"kind": kind, "task_id": task.task_id}
            head |= {"run_id": self._ledger.run_id, "at_ms": at_ms, "labels": task.labels}
            if fields.get("reason"):
                fields["reason"] = fields["reason"][:LONGEST_REASON]
            self._outbox.log(to_json(head | self._pool | fields), to_journal)

    def decision(self, proposal: Proposal, status: str) -> None:
        decision, replaces, because = proposal
        about = {"decision_id": decision.decision_id, "replaces": replaces, "because": because}
        held = {"code": "approval"} if status == "held" else {}
        self.note("decision", decision=decision, status=status, **about, **held)

    def attempt(self, kind: str, attempt: Attempt, **fields: Any) -> None:
        """It holds the entry as it now stands, so a reader needs only each attempt's last."""
        if not self._outbox.is_logging:
            return
        spend = self._ledger.spend_of(attempt)
        about: dict[str, Any] = {
            "attempt_id": attempt.attempt_id,
            "requirement": attempt.requirement,
            "skill": attempt.estimate.skill,
            "agent_id": attempt.agent_id,
            "decision_id": attempt.decision_id,
        }
        if attempt.ending:
            about |= {"ending": attempt.ending, "took_ms": attempt.worked_ms(attempt.heard_ms)}
            about |= {"spent": spend.total, "billed": not spend.estimated}
            about["estimated"] = spend.estimated
        else:
            about |= {"spent": spend.billed, "reserved": self._ledger.reserved_for(attempt)}
        if attempt.resends:
            about |= {"resends": attempt.resends, "repeated": attempt.repeated}
        if attempt.ending is EndReason.COMPLETED:
            weight = self._ledger.steps[attempt.requirement].weight
            about |= {"weight": weight, "step_score": attempt.score}
        self.note(kind, **about | fields)

    def event(self, event: Event, attempt: Attempt, is_late: bool) -> None:
        fields = {name: getattr(event, name) for name in event.__dataclass_fields__}
        fields.pop("output", None)
        if isinstance(event, Waiting):
            fields["code"] = "input"
        if isinstance(event, Completed):
            fields["accepted"] = attempt.ending is EndReason.COMPLETED
        self.attempt(type(event).__name__.lower(), attempt, **fields, late=is_late)

    def command(self, kind: str, command: Command, **fields: Any) -> None:
        self.note(kind, by=command.by, asked_ms=command.asked_ms, **fields)

    def end(self, kind: str, **fields: Any) -> None:
        spend, elapsed_ms = self._ledger.spend, self._ledger.elapsed_ms
        self.note(kind, spent=spend.total, billed=spend.billed, elapsed_ms=elapsed_ms, **fields)
