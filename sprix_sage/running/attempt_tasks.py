"""A driver's asyncio tasks: one for each live attempt, which passes its events to the run."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, NamedTuple

from ..model import checks
from ..model.value import amended
from .actions import Cancel, Start
from .events import Completed, Event, Failed, Progress, Waiting
from .run import TaskRun
from .source import Execute, Source

Judge = Callable[[Start, Any], float | Awaitable[float | None] | None]

# Time for a canceled generator to tell its agent: one slow network call, and no more.
_CLEAN_UP_S = 5.0


class AttemptHooks(NamedTuple):
    """As `drive` was given them."""

    execute: Execute
    judge: Judge | None
    draft_judge: Judge | None
    resume: Execute | None
    on_cancel: Callable[[Cancel], object] | None


def clock_ms() -> float:
    return time.time() * 1000.0


async def called(function: Callable[..., Any], *arguments: object) -> Any:
    result = function(*arguments)
    return await result if inspect.isawaitable(result) else result


class AttemptTasks:
    def __init__(self, run: TaskRun, hooks: AttemptHooks) -> None:
        self._run = run
        self._execute, self._judge, self._draft_judge, self._resume, self._on_cancel = hooks
        self.followed: dict[str, asyncio.Task[None]] = {}  # by attempt id
        self.stopping: set[asyncio.Future[None]] = set()  # of tasks that are cleaning up
        self.being_handled: set[str] = set()  # attempts whose next event is not yet asked for
        self.errors: list[Exception] = []  # for the driver to raise
        self.changed = asyncio.Event()  # the driver has something to look at
        self.caught_up = asyncio.Event()  # and it has now done so
        self.is_unsaved = self._is_closing = False
        self._unattended: dict[str, Start] = {}  # that an agent has, and no generator follows
        self._answers_seen: dict[str, Any] = {}  # by attempt, when it was last resumed

    def wake(self) -> None:
        self.is_unsaved = True
        self.changed.set()

    def start(self, start: Start) -> None:
        self._follow(start, self._relay(Source(start, self._execute), is_waiting=False))

    async def stop_all(self) -> None:
        self._is_closing = True
        for attempt_id in list(self.followed):
            self._stop(attempt_id)
        if self.stopping:
            await asyncio.wait(self.stopping)

    def take_over(self) -> None:
        """Pick up whatever was under way before this call."""
        run, waiting = self._run, self._run.waiting_attempts
        for start, output in run.unjudged:
            self._follow(start, self._verdict(start, output))
        for start in run.open_attempts:
            self._unattended[start.attempt_id] = start
            if self._resume:
                self._answers_seen[start.attempt_id] = run.answers.get(start.attempt_id)
                run.reset_silence(start.attempt_id, clock_ms(), None)
                source = Source(start, self._resume)
                self._follow(start, self._relay(source, start.attempt_id in waiting))
            elif start.attempt_id not in waiting:
                run.abandon(start.attempt_id)

    def resume_the_answered(self) -> None:
        for attempt_id, start in list(self._unattended.items()):
            answer = self._run.answers.get(attempt_id)
            is_new = answer is not None and answer is not self._answers_seen.get(attempt_id)
            if self._resume and is_new and attempt_id not in self.followed:
                self._answers_seen[attempt_id] = answer
                self._follow(start, self._relay(Source(start, self._resume), is_waiting=True))

    def _follow(self, start: Start, work: Coroutine[Any, Any, None]) -> None:
        def ended(task: "asyncio.Task[None]") -> None:
            work.close()
            was_followed = self.followed.pop(start.attempt_id, None)
            try:
                if not task.cancelled():
                    task.result()
                elif was_followed:
                    self._report(Failed(start.attempt_id, "canceled from within", cause="lost"))
            except Exception as error:
                self.errors.append(error)
            self.changed.set()

        async def later() -> None:
            await asyncio.sleep(0)  # an eager task would begin before it is known to be followed
            await work

        task = asyncio.create_task(later())
        task.add_done_callback(ended)
        self.followed[start.attempt_id] = task

    def cancel(self, cancel: Cancel) -> None:
        is_followed = cancel.attempt_id in self.followed
        start = self._unattended.pop(cancel.attempt_id, None)
        self._stop(cancel.attempt_id)
        if is_followed and not start:  # its generator hears of it, or has sent nothing yet
            return
        if self._on_cancel:
            self._allow_clean_up(asyncio.create_task(self._tell(self._on_cancel, cancel)))
        elif start and self._resume:
            self._allow_clean_up(asyncio.create_task(self._interrupt(Source(start, self._resume))))

    async def _tell(self, on_cancel: Callable[[Cancel], object], cancel: Cancel) -> None:
        try:
            await called(on_cancel, cancel)
        except Exception as error:
            self.errors.append(error)
            self.changed.set()

    async def _interrupt(self, source: Source) -> None:
        """Resume an attempt only to cancel it, as soon as its generator has begun."""
        first = asyncio.create_task(source.next())
        try:
            await asyncio.sleep(0)
            was_resting = not first.cancel()
            if event := await first:
                self._report(event)
            if was_resting and (event := await source.interrupt()):
                self._report(event)
        finally:
            await source.close()

    def _stop(self, attempt_id: str) -> None:
        if attempt_id in self.followed:
            task = self.followed.pop(attempt_id)
            task.cancel()
            self._allow_clean_up(task)

    def _allow_clean_up(self, task: "asyncio.Task[None]") -> None:
        loop = asyncio.get_running_loop()
        stopped: asyncio.Future[None] = loop.create_future()

        def stop(_: object = None) -> None:
            alarm.cancel()
            task.cancel()
            if stopped in self.stopping:
                self.stopping.discard(stopped)
                stopped.set_result(None)

        self.stopping.add(stopped)
        alarm = loop.call_later(_CLEAN_UP_S, stop)
        task.add_done_callback(stop)

    # One attempt

    async def _relay(self, source: Source, is_waiting: bool) -> None:
        """Pass one attempt's events to the run, until it ends or is canceled."""
        start, attempt_id = source.start, source.start.attempt_id
        self._unattended.pop(attempt_id, None)
        try:
            while event := await source.next():
                await _in_case_of_shutdown(event)
                if attempt_id not in self.followed:
                    return self._last_word(event)
                self.being_handled.add(attempt_id)
                await self._pass_on(start, event)
                if isinstance(event, (Completed, Failed)):
                    if attempt_id in self.followed:
                        self._allow_clean_up(self.followed.pop(attempt_id))
                    return
                is_waiting = isinstance(event, Waiting)
                await self.caught_up.wait()  # so that the run decides between two events
                self.being_handled.discard(attempt_id)
            if is_waiting:
                self._unattended[attempt_id] = start
            elif attempt_id in self.followed:
                self._report(Failed(attempt_id, "ended with no result", cause="lost"))
        except asyncio.CancelledError:
            if event := await source.interrupt():
                await _in_case_of_shutdown(event)
                self._last_word(event)
            raise
        finally:
            self.being_handled.discard(attempt_id)
            await source.close()

    async def _pass_on(self, start: Start, event: Event) -> None:
        run, attempt_id = self._run, start.attempt_id
        if self._judge and isinstance(event, Completed):
            run.await_verdict(event, clock_ms())
            for unjudged, output in run.unjudged:
                if unjudged.attempt_id == attempt_id:
                    await self._verdict(start, output)
        elif self._draft_judge and isinstance(event, Progress) and event.output is not None:
            score = None
            try:
                is_new = run.verdict_on(attempt_id, event.output) is None
                if is_new and run.worth_judging(attempt_id, event.fraction):
                    score = await self._score(self._draft_judge, start, event.output)
            finally:  # the draft is paid for, so it is kept whatever becomes of the judge
                self._report(amended(event, quality=score))
        else:
            self._report(event)

    async def _verdict(self, start: Start, output: Any) -> None:
        # One function may judge drafts and results, and need not see the same output twice.
        is_same_judge = self._judge == self._draft_judge
        score = self._run.verdict_on(start.attempt_id, output) if is_same_judge else None
        if score is None:
            score = await self._score(self._judge, start, output)
        self._report(Completed(start.attempt_id, score))

    async def _score(self, judge: Judge | None, start: Start, output: Any) -> float | None:
        try:
            score = await called(judge, start, output) if judge else None
        except asyncio.CancelledError as error:
            if start.attempt_id in self.followed:  # not by us, so it must not pass for the agent's
                raise RuntimeError(f"the judge of {start.attempt_id!r} was canceled") from error
            raise
        return checks.optional(checks.score)(score, "the judge's score")

    def _last_word(self, event: Event) -> None:
        """What a canceled generator yields. A shutdown blames nobody, and skips no judge."""
        if self._is_closing and isinstance(event, Failed):
            self._report(Progress(event.attempt_id, cost=event.cost, output=event.output))
            self._run.abandon(event.attempt_id)
            self._report(event)  # now that it has ended, this only makes its cost final
        elif self._judge and isinstance(event, Completed):
            self._run.await_verdict(event, clock_ms())
        elif self._draft_judge and isinstance(event, Progress):
            self._report(amended(event, quality=None))
        else:
            self._report(event)

    def _report(self, event: Event) -> None:
        was_unsaved = self.is_unsaved
        self._run.report(event, clock_ms())
        if event == Progress(event.attempt_id):  # a sign of life is not worth saving all the output
            self.is_unsaved = was_unsaved


async def _in_case_of_shutdown(event: Event) -> None:
    """A loop that ends cancels every task, in any order, so `drive` may not have heard yet."""
    if isinstance(event, Failed):
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(0)
