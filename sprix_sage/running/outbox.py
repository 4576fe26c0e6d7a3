"""What a run owes to the router and to its log. It waits in the ledger until it is delivered."""

from collections.abc import Callable
from typing import Any

from ..learning.update import Update
from ..model.value import to_json
from ..router import SAGERouter, core_of
from .attempt import LONGEST_REASON
from .ledger import Ledger

Log = Callable[[dict[str, Any]], object]


class Outbox:
    def __init__(self, ledger: Ledger, router: SAGERouter, log: Log | None) -> None:
        self._ledger, self._router, self._log = ledger, router, log

    def teach(self, key: str, update: Update) -> None:
        self._ledger.updates = {**self._ledger.updates, key: update}

    def note(self, kind: str, **fields: Any) -> None:
        """Log something that happened. Outputs are the caller's data, and are never logged."""
        if self._log is None:
            return
        fields.pop("output", None)
        if "reason" in fields:
            fields["reason"] = fields["reason"][:LONGEST_REASON]
        head = {"kind": kind, "task_id": self._ledger.task.task_id, "at_ms": self._ledger.now_ms}
        self._ledger.records += (to_json(head | fields),)

    def deliver(self) -> None:
        """If the router or the log raises, what is left is delivered by the next call."""
        ledger = self._ledger
        while ledger.records and self._log is not None:
            self._log(ledger.records[0])
            ledger.records = ledger.records[1:]
        for key, update in tuple(ledger.updates.items()):
            core_of(self._router).teach(update, key)
            ledger.updates = {other: u for other, u in ledger.updates.items() if other != key}
