"""`drive`: a run's loop on asyncio, with one task for each live attempt."""

import asyncio
import inspect
import math
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from ..model import checks
from .actions import Start
from .events import Completed, Event, Failed, Progress, Waiting
from .run import TaskRun

Execute = Callable[[Start], AsyncIterator[Event]]
Judge = Callable[[Start, Any], float | Awaitable[float | None] | None]

# Time for a canceled generator to tell its agent: one slow network call, and no more.
_CLEAN_UP_S = 5.0
# An approval or a change of roster comes from outside, with no event. Looking costs microseconds.
_LOOK_EVERY_MS = 500.0
# Before a stall is called: enough to read the events that arrived while the loop was held up.
_LAST_LISTEN_S = 0.05


async def drive(
    run: TaskRun, execute: Execute, judge: Judge | None = None, *, resume: Execute | None = None
) -> None:
    """Run until the task is done or only a person can help. `run.status` says which.

    `execute(start)` is an async generator of that attempt's events. `judge(start, output)` scores
    partial and final outputs, or returns None; an error in it is the caller's, and is raised.
    `resume(start)` follows an attempt that was open before this call. Without it, such an attempt
    is begun afresh under a new id, unless it is waiting for a person.
    """
    if not isinstance(run, TaskRun):
        checks.refuse("run", "a TaskRun", run)
    _check_execute(execute, "execute")
    checks.optional(checks.function)(judge, "judge")
    checks.optional(_check_execute)(resume, "resume")
    driver = _Driver(run, judge)
    try:
        for start, is_waiting in run._unattended():
            if resume:
                if not is_waiting:
                    run._rejoin(start.attempt_id, _now_ms())
                driver.follow(start, resume, is_waiting)
            elif not is_waiting:
                run._lose(start.attempt_id)
        await driver.loop(execute)
    finally:
        await driver.close()


def _check_execute(value: Any, field: str) -> None:
    """Caught here, this slip is the caller's. Caught later, it would count against every agent."""
    function = checks.function(value, field)
    if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
        checks.refuse(field, "an async generator, which yields events", value)


def _now_ms() -> float:
    return time.time() * 1000.0


class _Driver:
    def __init__(self, run: TaskRun, judge: Judge | None) -> None:
        self._run, self._judge = run, judge
        self._followed: dict[str, asyncio.Task[None]] = {}
        self._stopping: set[asyncio.Task[None]] = set()
        self._being_judged: set[str] = set()
        self._errors: list[Exception] = []
        self._news = asyncio.Event()

    async def loop(self, execute: Execute) -> None:
        while True:
            if (self._run.wake_at_ms or math.inf) <= _now_ms():
                await asyncio.sleep(_LAST_LISTEN_S)
            if self._errors:
                return
            self._news.clear()
            now_ms = _now_ms()
            for attempt_id in self._being_judged:
                self._run._excuse(attempt_id, now_ms)
            for action in self._run.advance(now_ms):
                if isinstance(action, Start):
                    # A slow journal held the start back.
                    self._run._excuse(action.attempt_id, _now_ms(), delay_ms=_now_ms() - now_ms)
                    self.follow(action, execute)
                else:
                    self._stop(action.attempt_id)
            if self._followed:
                await self._wait_for_news()
            elif self._stopping:  # a last word may still change the run
                await asyncio.wait(self._stopping)
            else:
                return

    async def _wait_for_news(self) -> None:
        delay_ms = min((self._run.wake_at_ms or math.inf) - _now_ms(), _LOOK_EVERY_MS)
        alarm = asyncio.get_running_loop().call_later(delay_ms / 1000.0, self._news.set)
        try:
            await self._news.wait()
        finally:
            alarm.cancel()

    async def close(self) -> None:
        for attempt_id in list(self._followed):
            self._stop(attempt_id)
        if self._stopping:
            await asyncio.wait(self._stopping)
        if self._errors:
            raise self._errors[0]

    def follow(self, start: Start, execute: Execute, is_waiting: bool = False) -> None:
        task = asyncio.create_task(self._relay(start, execute, is_waiting))
        task.add_done_callback(partial(self._ended, start.attempt_id))
        self._followed[start.attempt_id] = task

    def _ended(self, attempt_id: str, task: "asyncio.Task[None]") -> None:
        was_followed = self._followed.pop(attempt_id, None)
        try:
            if not task.cancelled():
                task.result()
            elif was_followed:
                self._report(Failed(attempt_id, "canceled from within"))
        except Exception as error:
            self._errors.append(error)
        self._news.set()

    def _stop(self, attempt_id: str) -> None:
        if task := self._followed.pop(attempt_id, None):
            task.cancel()
            self._allow_clean_up(task)

    def _allow_clean_up(self, task: "asyncio.Task[None]") -> None:
        async def bounded() -> None:
            await asyncio.wait([task], timeout=_CLEAN_UP_S)
            task.cancel()

        watch = asyncio.create_task(bounded())
        self._stopping.add(watch)
        watch.add_done_callback(self._stopping.discard)

    async def _relay(self, start: Start, execute: Execute, is_waiting: bool) -> None:
        """Pass one attempt's events to the run, until it ends or is canceled."""
        attempt_id, source, output = start.attempt_id, _Source(start, execute), None
        try:
            while event := await source.next():
                if attempt_id not in self._followed:
                    return self._report(event)  # its last word, on being canceled
                if isinstance(event, Progress) and event.output is not None:
                    output = event.output
                elif isinstance(event, Completed) and event.output is None:
                    event = replace(event, output=output)  # as the run will take it
                self._report(await self._judged(start, event))
                if isinstance(event, (Completed, Failed)):
                    if task := self._followed.pop(attempt_id, None):
                        self._allow_clean_up(task)
                    return
                is_waiting = isinstance(event, Waiting)
                await asyncio.sleep(0)  # so that the run decides between one event and the next
            if not is_waiting:
                self._report(Failed(attempt_id, "ended with no result"))
        except asyncio.CancelledError:
            if event := await source.interrupt():
                self._report(event)
            raise
        finally:
            await source.close()

    def _report(self, event: Event) -> None:
        self._run.report(event, _now_ms())
        self._news.set()

    async def _judged(self, start: Start, event: Event) -> Event:
        if self._judge is None or isinstance(event, (Waiting, Failed)):
            return event
        if isinstance(event, Progress) and event.output is None:
            return event
        began_ms = _now_ms()
        self._being_judged.add(start.attempt_id)
        try:
            verdict = self._judge(start, event.output)
            score = await verdict if inspect.isawaitable(verdict) else verdict
            score = checks.optional(checks.score)(score, "the judge's score")
        except BaseException:
            # The work is paid for, so it is kept for whoever takes the step next.
            self._report(Progress(start.attempt_id, cost=event.cost, output=event.output))
            raise
        finally:
            self._being_judged.discard(start.attempt_id)
        if isinstance(event, Progress):
            return replace(event, quality=score)
        self._run._excuse(start.attempt_id, _now_ms(), delay_ms=_now_ms() - began_ms)
        return replace(event, score=score)


class _Source:
    """The caller's generator, with any fault of its own turned into its attempt's failure."""

    def __init__(self, start: Start, execute: Execute) -> None:
        self._start, self._execute = start, execute
        self._events: AsyncIterator[Event] | None = None

    async def next(self) -> Event | None:
        try:
            if self._events is None:
                self._events = self._execute(self._start)
            return self._checked(await anext(self._events))
        except StopAsyncIteration:
            return None
        except Exception as error:
            return Failed(self._start.attempt_id, f"{type(error).__name__}: {error}")

    async def interrupt(self) -> Event | None:
        """Cancel a generator that was resting at a `yield`, just as if it had been awaiting."""
        if isinstance(self._events, AsyncGenerator):
            with suppress(Exception):
                return self._checked(await self._events.athrow(asyncio.CancelledError()))
        return None

    async def close(self) -> None:
        if isinstance(self._events, AsyncGenerator):
            with suppress(Exception):  # the attempt is already settled
                await self._events.aclose()

    def _checked(self, event: object) -> Event:
        if not isinstance(event, Event):
            checks.refuse("what execute yields", "an event", type(event))
        if event.attempt_id != self._start.attempt_id:
            checks.refuse("attempt_id", repr(self._start.attempt_id), event.attempt_id)
        return event
