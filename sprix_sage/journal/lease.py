"""A worker's lease, by the database's clock, and the thread that renews it."""

import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from weakref import ref

from .database import Database
from .rows import name_column
from .store import JournalError, Statement

# So that two renewals in a row can come too late, and no harm be done.
_RENEWALS_PER_LEASE = 3
# The thread wakes at least this often, so that a command reaches a driven run within a second.
_TICK_S = 0.5
# After an outage, a lease should be back before another worker's next look at its slots.
_RETRY_S = 0.1

# Those whose slots and reservations stand, and those of them that still have their runs.
ALIVE = "(SELECT worker FROM sprix_workers WHERE expires_ms > :now)"
AT_WORK = "(SELECT worker FROM sprix_workers WHERE expires_ms > :now AND is_closed = 0)"

_RENEW = """
    INSERT INTO sprix_workers (worker, expires_ms, process) VALUES (:me, :now + :for_ms, :process)
    ON CONFLICT (worker) DO UPDATE SET expires_ms = excluded.expires_ms"""
_HAS_ATTEMPTS = "EXISTS (SELECT 1 FROM sprix_attempts WHERE is_live = 1 AND worker = :me)"
_HOLDS_ANYTHING = f"""
    SELECT 1 WHERE {_HAS_ATTEMPTS}
    OR EXISTS (SELECT 1 FROM sprix_runs WHERE is_finished = 0 AND worker = :me)"""
# Its agents may still be at work, so its slots last for a lease more.
_CLOSE = (
    "UPDATE sprix_workers SET is_closed = 1, expires_ms = :now + :lease_ms WHERE worker = :me",
    f"DELETE FROM sprix_workers WHERE worker = :me AND NOT {_HAS_ATTEMPTS}",
    "DELETE FROM sprix_waiters WHERE worker = :me",
)

_logger = logging.getLogger("sprix_sage")


class Lease:
    """Its thread runs only while the worker holds something, and never keeps a journal alive."""

    def __init__(self, database: Database, lease_ms: int) -> None:
        self._database, self.lease_ms = database, lease_ms
        self.worker = uuid.uuid4().hex
        self.every_s = lease_ms / 1000 / _RENEWALS_PER_LEASE
        # A worker may die just before a renewal, and still has all of `lease_ms` from then.
        for_ms = lease_ms + round(self.every_s * 1000)
        process = name_column(f"{socket.gethostname()}:{os.getpid()}")
        self._renewal = _RENEW, {"me": self.worker, "for_ms": for_ms, "process": process}
        self.on_tick: Callable[[], object] = lambda: None
        self.on_renewal: Callable[[], object] = lambda: None
        self._stop: threading.Event | None = None  # of the thread, while there is one
        self._has_begun, self._due_s = False, 0.0

    def renewal(self) -> Statement:
        """For a transaction that may leave this worker holding something. Call it in its turn."""
        self._has_begun = True
        if self._stop is None:
            self._stop, self._due_s = threading.Event(), time.monotonic() + self.every_s
            arguments = ref(self), self._stop, min(self.every_s, _TICK_S)
            threading.Thread(None, _keep, "sprix-sage lease", arguments, daemon=True).start()
            self._database.while_waiting(self._renew_now, self.every_s)
        return self._renewal

    def _renew_now(self) -> None:
        with suppress(JournalError):  # the call that is waiting will tell
            self._database.transaction([self._renewal])

    def tick(self) -> None:
        def renew() -> None:
            due_s = time.monotonic() + self.every_s - min(self.every_s, _TICK_S) / 2
            if self._stop and self._database.query(_HOLDS_ANYTHING, me=self.worker):
                self._database.transaction([self._renewal])
            else:
                self._stop_thread()
            self._due_s = due_s
            if self._has_begun:
                self.on_renewal()

        if time.monotonic() >= self._due_s:
            self._database.in_turn(renew)
        self.on_tick()

    def _stop_thread(self) -> None:
        if stop := self._stop:
            self._stop = None
            self._database.while_waiting(None)
            stop.set()

    def close(self) -> None:
        """Give up this worker's runs at once."""

        def close() -> None:
            if self._has_begun:
                self._has_begun, values = False, {"me": self.worker, "lease_ms": self.lease_ms}
                self._database.transaction([(statement, values) for statement in _CLOSE])

        self._stop_thread()
        self._database.in_turn(close)


def _keep(lease: "ref[Lease]", stop: threading.Event, every_s: float) -> None:
    is_failing = False
    while not stop.wait(min(every_s, _RETRY_S) if is_failing else every_s) and (kept := lease()):
        try:
            kept.tick()
        except JournalError as error:
            if not (is_failing or stop.is_set()):
                _logger.warning("the journal's lease is not being renewed: %s", error)
            is_failing = True
        else:
            is_failing = False
        del kept
