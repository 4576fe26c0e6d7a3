"""Shows a long job's progress on standard error. A short job prints nothing."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

# A terminal's line is rewritten in place. A log keeps every line, so it gets fewer.
_TERMINAL_SECONDS, _LOG_SECONDS = 0.25, 10.0


class Meter:
    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty()
        self._pause = _TERMINAL_SECONDS if self._is_terminal else _LOG_SECONDS
        self._due, self._width = time.monotonic() + self._pause, 0

    def show(self, job: str, done: int) -> None:
        if time.monotonic() >= self._due:
            self.clear()
            line = f"{job}: {done:,}"
            print(line, end="\r" if self._is_terminal else "\n", file=sys.stderr, flush=True)
            self._due, self._width = time.monotonic() + self._pause, len(line)

    def watch(self, job: str, items: Iterable[T]) -> Iterator[T]:
        for done, item in enumerate(items):
            self.show(job, done)
            yield item

    def clear(self) -> None:
        if self._is_terminal and self._width:
            print(" " * self._width, end="\r", file=sys.stderr, flush=True)
            self._width = 0
