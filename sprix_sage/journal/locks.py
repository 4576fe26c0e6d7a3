"""Waiting for locks: no longer than the timeout, and with none left held after an interrupt."""

import math
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from .store import JournalError, StoreError

T = TypeVar("T")


def with_clean_up(action: Callable[[], T], clean_up: Callable[[], object]) -> T:
    """Like `finally`, but `clean_up` runs again if a signal's exception cuts it short.

    A context manager written in Python cannot promise that: the exception may come just after
    `__enter__` or at the start of `__exit__`. `clean_up` must be harmless when there is no need.
    """
    try:
        try:
            return action()
        finally:
            clean_up()
    except BaseException:
        clean_up()
        raise


@dataclass(slots=True)
class Pause:
    """All threads share it. While `erase` rewrites a SQLite file, no wait counts as a timeout."""

    until_s: float = -math.inf


class Timeout(threading.local):
    """What is left of the timeout in each thread's call. All of the call's waits draw on it."""

    def __init__(self, timeout_ms: float, pause: Pause) -> None:
        self.pause = pause
        self.timeout_ms, self.left_s, self._is_in_call = timeout_ms, 0.0, False

    def during(self, action: Callable[[], T]) -> T:
        if self._is_in_call:
            return action()

        def call() -> T:
            self.left_s, self._is_in_call = self.timeout_ms / 1000, True
            return action()

        return with_clean_up(call, self._end_call)

    def waited_since(self, began: float) -> None:
        self.left_s = max(
            0.0, self.left_s - max(0.0, time.monotonic() - max(began, self.pause.until_s))
        )

    def _end_call(self) -> None:
        self._is_in_call = False


class Turns:
    """Lets one thread act at a time. An action may take the turn that it already has."""

    def __init__(self, timeout: Timeout) -> None:
        self._timeout = timeout
        self._lock = threading.RLock()  # unlike a plain lock, only its holder can release it
        self._holder: int | None = None
        self._process = os.getpid()

    @property
    def is_inherited(self) -> bool:
        return os.getpid() != self._process

    def take(self, action: Callable[[], T]) -> T:
        if self.is_inherited:  # what it wrote through the parent's connection could be lost
            raise JournalError(
                "this Journal was opened before a fork; open one in each process, after the fork"
            )
        if self._holder == threading.get_ident():
            return action()

        def in_turn() -> T:
            began, timeout = time.monotonic(), self._timeout
            while not self._lock.acquire(timeout=timeout.left_s):
                if timeout.pause.until_s < began:
                    raise StoreError(
                        f"cannot use the journal: other threads kept it locked for all "
                        f"{timeout.timeout_ms:,.0f} ms of timeout_ms"
                    )
                began = time.monotonic()
            self._holder = threading.get_ident()
            timeout.waited_since(began)
            return action()

        return self._timeout.during(lambda: with_clean_up(in_turn, self._leave))

    def _leave(self) -> None:
        if self._holder == threading.get_ident():
            self._holder = None
        with suppress(RuntimeError):  # it is not ours
            self._lock.release()
