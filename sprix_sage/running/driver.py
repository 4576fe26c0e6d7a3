"""`drive`: a run's loop on asyncio, with one task for each live attempt."""

import asyncio
import inspect
import math
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from ..model import checks
from ..model.agent import Bid
from ..model.errors import TransientError
from ..model.value import amended, nested
from .actions import Action, Cancel, Start
from .commits import Write
from .events import Completed, Event, Failed, Progress, Waiting
from .run import TaskRun
from .source import Execute, Source

T = TypeVar("T")

Judge = Callable[[Start, Any], float | Awaitable[float | None] | None]
BidSource = Iterable[Bid] | Callable[[], Iterable[Bid] | None]

# Time for a canceled generator to tell its agent: one slow network call, and no more.
_CLEAN_UP_S = 5.0
# A change of roster, or of a pool, comes with no event. Looking costs microseconds.
_LOOK_EVERY_MS = 500.0
# After the loop has been held up this long, events that arrived meanwhile get as long to be read.
_HELD_UP_MS = 50.0
# Between tries at a journal that is down: soon enough, and no burden on one that is coming back.
_OUTAGE_S = 0.5


async def drive(
    run: TaskRun,
    execute: Execute,
    judge: Judge | None = None,
    *,
    draft_judge: Judge | None = None,
    resume: Execute | None = None,
    bids: BidSource | None = None,
    on_cancel: Callable[[Cancel], object] | None = None,
    save: Callable[[], object] | None = None,
    before_stall: Callable[[str], object] | None = None,
    draft_of: Callable[[str], Any] | None = None,
) -> None:
    """Run until the task is over or only a person can help. `run.status` says which.

    `execute(start)` is an async generator of that attempt's events, and `resume(start)` the same
    for an attempt that was open before this call. Without `resume`, such an attempt is begun
    afresh under a new id, unless it is waiting for a person.

    `judge(start, output)` scores each finished result, or returns None, and `draft_judge` does the
    same for drafts. `on_cancel(cancel)` stops an attempt that has no generator left. `save()` is
    called after each change, and before each action. All four may be async, and an error in any
    is raised. `bids` may be a function of no arguments.

    `before_stall(attempt_id)` is awaited before an attempt is given up as stalled, and an event
    that comes meanwhile saves it. `draft_of(attempt_id)` gives the partial work of an attempt that
    the run ends, so that drafts need not be reported on the way.
    """
    if not isinstance(run, TaskRun):
        checks.refuse("run", "a TaskRun", run)
    _check_execute(execute, "execute")
    checks.optional(_check_execute)(resume, "resume")
    hooks = {"judge": judge, "draft_judge": draft_judge, "on_cancel": on_cancel, "save": save}
    for name, hook in (hooks | {"before_stall": before_stall}).items():
        checks.optional(checks.function)(hook, name)
    if not (bids is None or callable(bids)):
        bids = checks.each(nested(Bid))(bids, "bids")

    driver = _Driver(run, execute, judge, draft_judge, resume, on_cancel, save, before_stall)
    with run.attended(driver.wake, has_judge=judge is not None, draft_of=draft_of) as next_write:
        try:
            await _write_all(next_write)  # so that a worker with a stale run makes no call at all
            driver.take_over()
            await driver.loop(next_write, bids)
        except BaseException:
            with suppress(Exception):  # the first error is the one to tell
                await driver.close(next_write)
            raise
        await driver.close(next_write)


def _check_execute(value: Any, field: str) -> None:
    """Caught here, this slip is the caller's. Caught later, it would count against every agent."""
    function = checks.function(value, field)
    if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
        checks.refuse(field, "an async generator, which yields events", value)


def _now_ms() -> float:
    return time.time() * 1000.0


async def _called(function: Callable[..., Any], *arguments: object) -> Any:
    result = function(*arguments)
    return await result if inspect.isawaitable(result) else result


class _Driver:
    def __init__(
        self,
        run: TaskRun,
        execute: Execute,
        judge: Judge | None,
        draft_judge: Judge | None,
        resume: Execute | None,
        on_cancel: Callable[[Cancel], object] | None,
        save: Callable[[], object] | None,
        before_stall: Callable[[str], object] | None,
    ) -> None:
        self._before_stall = before_stall
        self._run, self._execute = run, execute
        self._judge, self._draft_judge = judge, draft_judge
        self._resume, self._on_cancel, self._save = resume, on_cancel, save
        self._followed: dict[str, asyncio.Task[None]] = {}
        self._stopping: set[asyncio.Future[None]] = set()
        self._unattended: dict[str, Start] = {}  # that an agent has, and no generator follows
        self._unheard: set[str] = set()  # whose next event we are not yet asking for
        self._answers_seen: dict[str, Any] = {}  # by attempt, when it was last resumed
        self._errors: list[Exception] = []
        self._news, self._caught_up = asyncio.Event(), asyncio.Event()
        self._is_unsaved = self._is_closing = False

    def wake(self) -> None:
        self._is_unsaved = True
        self._news.set()

    def take_over(self) -> None:
        """Pick up whatever was under way before this call."""
        run, waiting = self._run, self._run.waiting_attempts
        for start, output in run.unjudged:
            self._follow(start, self._verdict(start, output))
        for start in run.open_attempts:
            self._unattended[start.attempt_id] = start
            if self._resume:
                self._answers_seen[start.attempt_id] = run.answers.get(start.attempt_id)
                run.reset_silence(start.attempt_id, _now_ms(), None)
                source = Source(start, self._resume)
                self._follow(start, self._relay(source, start.attempt_id in waiting))
            elif start.attempt_id not in waiting:
                run.abandon(start.attempt_id)

    def _resume_the_answered(self) -> None:
        for attempt_id, start in list(self._unattended.items()):
            answer = self._run.answers.get(attempt_id)
            is_new = answer is not None and answer is not self._answers_seen.get(attempt_id)
            if self._resume and is_new and attempt_id not in self._followed:
                self._answers_seen[attempt_id] = answer
                self._follow(start, self._relay(Source(start, self._resume), is_waiting=True))

    # The loop

    async def loop(self, next_write: Callable[[], Write | None], bids: BidSource | None) -> None:
        run = self._run
        checked: set[str] = set()  # by `before_stall`, since the last advance
        while not self._errors:
            if _now_ms() - (run.wake_at_ms or math.inf) > _HELD_UP_MS:
                await asyncio.sleep(_HELD_UP_MS / 1000.0)
            self._news.clear()
            now_ms = _now_ms()
            for attempt_id in self._unheard:
                run.reset_silence(attempt_id, now_ms)
            if self._before_stall and (stalled := run.stalled_by(now_ms) - checked):
                checked |= stalled
                await asyncio.gather(*(_called(self._before_stall, each) for each in stalled))
                continue
            checked.clear()
            status, actions = run.status, run.advance(now_ms, bids() if callable(bids) else bids)
            self._is_unsaved |= bool(actions) or status != run.status
            if not actions and await self._through_an_outage(partial(_write_all, next_write)):
                continue
            await self._act(actions, now_ms)
            self._resume_the_answered()
            self._caught_up.set()
            self._caught_up = asyncio.Event()
            if actions or self._news.is_set():
                await asyncio.sleep(0)
            elif run.status == "canceled":  # so no verdict is worth waiting for
                return
            elif self._followed or (run.status == "running" and run.wake_at_ms is not None):
                await self._wait_for_news()
                await asyncio.sleep(0)  # so that events which came together share a commit
            elif self._stopping:  # a last word may still change the run
                await asyncio.wait(self._stopping)
            else:
                return

    async def _act(self, actions: tuple[Action, ...], decided_ms: float) -> None:
        starts = [action for action in actions if isinstance(action, Start)]
        try:
            await self._save_changes(can_wait=True)
        except BaseException:
            for start in starts:
                self._run.abandon(start.attempt_id)
                self._run.report(Failed(start.attempt_id, "never sent", cost=0.0), decided_ms)
            raise
        finally:
            for cancel in (action for action in actions if isinstance(action, Cancel)):
                self._cancel(cancel)
        for start in starts:
            # A slow log, or a slow save, held the start back.
            self._run.reset_silence(start.attempt_id, _now_ms(), max(_now_ms() - decided_ms, 0.0))
            self._follow(start, self._relay(Source(start, self._execute), is_waiting=False))

    async def _through_an_outage(self, write: Callable[[], Awaitable[T]]) -> T:
        """While the journal is down nothing is decided, but attempts that are at work go on."""
        last = None
        while True:
            try:
                return await write()
            except Exception as error:
                # The very same error again comes from something that has given up.
                if error is last or not (self._followed and isinstance(error, TransientError)):
                    raise
                last = error
            self._caught_up.set()
            await asyncio.sleep(_OUTAGE_S)

    async def _save_changes(self, can_wait: bool = False) -> None:
        is_unsaved, self._is_unsaved = self._is_unsaved, False
        if is_unsaved and self._save:
            try:
                save = partial(_called, self._save)
                await (self._through_an_outage(save) if can_wait else save())
            except Exception:
                self._save = None  # another worker may have the run, so we must not overwrite it
                raise

    async def _wait_for_news(self) -> None:
        delay_ms = min((self._run.wake_at_ms or math.inf) - _now_ms(), _LOOK_EVERY_MS)
        alarm = asyncio.get_running_loop().call_later(delay_ms / 1000.0, self._news.set)
        try:
            await self._news.wait()
        finally:
            alarm.cancel()

    async def close(self, next_write: Callable[[], Write | None]) -> None:
        self._is_closing = True
        for attempt_id in list(self._followed):
            self._stop(attempt_id)
        if self._stopping:
            await asyncio.wait(self._stopping)
        try:
            await _write_all(next_write)
            await self._save_changes()
        finally:
            if self._errors:
                raise self._errors[0]

    # Tasks

    def _follow(self, start: Start, work: Coroutine[Any, Any, None]) -> None:
        def ended(task: "asyncio.Task[None]") -> None:
            work.close()
            was_followed = self._followed.pop(start.attempt_id, None)
            try:
                if not task.cancelled():
                    task.result()
                elif was_followed:
                    self._report(Failed(start.attempt_id, "canceled from within", cause="lost"))
            except Exception as error:
                self._errors.append(error)
            self._news.set()

        async def later() -> None:
            await asyncio.sleep(0)  # an eager task would begin before it is known to be followed
            await work

        task = asyncio.create_task(later())
        task.add_done_callback(ended)
        self._followed[start.attempt_id] = task

    def _cancel(self, cancel: Cancel) -> None:
        is_followed = cancel.attempt_id in self._followed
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
            await _called(on_cancel, cancel)
        except Exception as error:
            self._errors.append(error)
            self._news.set()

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
        if attempt_id in self._followed:
            task = self._followed.pop(attempt_id)
            task.cancel()
            self._allow_clean_up(task)

    def _allow_clean_up(self, task: "asyncio.Task[None]") -> None:
        loop = asyncio.get_running_loop()
        stopped: asyncio.Future[None] = loop.create_future()

        def stop(_: object = None) -> None:
            alarm.cancel()
            task.cancel()
            if stopped in self._stopping:
                self._stopping.discard(stopped)
                stopped.set_result(None)

        self._stopping.add(stopped)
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
                if attempt_id not in self._followed:
                    return self._last_word(event)
                self._unheard.add(attempt_id)
                await self._pass_on(start, event)
                if isinstance(event, (Completed, Failed)):
                    if attempt_id in self._followed:
                        self._allow_clean_up(self._followed.pop(attempt_id))
                    return
                is_waiting = isinstance(event, Waiting)
                await self._caught_up.wait()  # so that the run decides between two events
                self._unheard.discard(attempt_id)
            if is_waiting:
                self._unattended[attempt_id] = start
            elif attempt_id in self._followed:
                self._report(Failed(attempt_id, "ended with no result", cause="lost"))
        except asyncio.CancelledError:
            if event := await source.interrupt():
                await _in_case_of_shutdown(event)
                self._last_word(event)
            raise
        finally:
            self._unheard.discard(attempt_id)
            await source.close()

    async def _pass_on(self, start: Start, event: Event) -> None:
        run, attempt_id = self._run, start.attempt_id
        if self._judge and isinstance(event, Completed):
            run.await_verdict(event, _now_ms())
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
            score = await _called(judge, start, output) if judge else None
        except asyncio.CancelledError as error:
            if start.attempt_id in self._followed:  # not by us, so it must not pass for the agent's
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
            self._run.await_verdict(event, _now_ms())
        elif self._draft_judge and isinstance(event, Progress):
            self._report(amended(event, quality=None))
        else:
            self._report(event)

    def _report(self, event: Event) -> None:
        was_unsaved = self._is_unsaved
        self._run.report(event, _now_ms())
        if event == Progress(event.attempt_id):  # a sign of life is not worth saving all the output
            self._is_unsaved = was_unsaved


async def _in_case_of_shutdown(event: Event) -> None:
    """A loop that ends cancels every task, in any order, so `drive` may not have heard yet."""
    if isinstance(event, Failed):
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(0)


async def _write_all(next_write: Callable[[], Write | None]) -> bool:
    """Whether there was anything to write."""
    has_written = False
    while write := next_write():
        await asyncio.to_thread(write)
        has_written = True
    return has_written
