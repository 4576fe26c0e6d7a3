"""A worker's lease, by the database's clock, and the thread that renews it."""

import logging
import threading
import uuid
from collections.abc import Callable
from weakref import ref

from .database import Database, Statement
from .store import JournalError

# So that two renewals in a row can come too late, and no harm be done.
_RENEWALS_PER_LEASE = 3
# After an outage, a lease should be back before another worker's next look at its seats.
_RETRY_S = 0.1

ALIVE = "(SELECT worker FROM sprix_workers WHERE expires_ms > :now)"

_RENEW = """
    INSERT INTO sprix_workers VALUES (:me, :now + :lease_ms)
    ON CONFLICT (worker) DO UPDATE SET expires_ms = excluded.expires_ms"""
_HOLDS_ANYTHING = """
    SELECT 1 WHERE EXISTS (SELECT 1 FROM sprix_holds WHERE worker = :me)
    OR EXISTS (SELECT 1 FROM sprix_runs WHERE is_finished = 0 AND worker = :me)"""

_logger = logging.getLogger("sprix_sage")


class Lease:
    """Its thread runs only while the worker holds something, and never keeps a journal alive."""

    def __init__(self, database: Database, lease_ms: int) -> None:
        self._database, self.lease_ms = database, lease_ms
        self.worker = uuid.uuid4().hex
        self.tidy: Callable[[], object] = lambda: None  # at each renewal
        self._renewal = _RENEW, {"me": self.worker, "lease_ms": lease_ms}
        self._stop: threading.Event | None = None  # of the thread, while there is one
        self.has_begun = False

    def holding(self, *statements: Statement, exclusive: bool = False) -> list[int]:
        """Run statements that may leave this worker holding something, and count their rows."""

        def renewed() -> list[int]:
            self.has_begun = True
            if self._stop is None:
                stop, every_s = threading.Event(), self.lease_ms / 1000 / _RENEWALS_PER_LEASE
                arguments = ref(self), stop, every_s
                threading.Thread(None, _keep, "sprix-sage lease", arguments, daemon=True).start()
                self._stop = stop
            return self._database.together([self._renewal, *statements], exclusive)[1:]

        return self._database.in_turn(renewed)

    def renew(self) -> None:
        def if_needed() -> None:
            if self._stop and self._database.query(_HOLDS_ANYTHING, me=self.worker):
                self._database.together([self._renewal])
            else:
                self.stop()
            if self.has_begun:
                self.tidy()

        self._database.in_turn(if_needed)

    def stop(self) -> None:
        if stop := self._stop:
            self._stop = None
            stop.set()


def _keep(lease: "ref[Lease]", stop: threading.Event, every_s: float) -> None:
    is_failing = False
    while not stop.wait(min(every_s, _RETRY_S) if is_failing else every_s) and (kept := lease()):
        try:
            kept.renew()
        except JournalError as error:
            if not (is_failing or stop.is_set()):
                _logger.warning("the journal's lease is not being renewed: %s", error)
            is_failing = True
        else:
            is_failing = False
        del kept
