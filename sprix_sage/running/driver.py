"""`drive`: a run's loop on asyncio. `attempt_tasks.py` has the task that follows each attempt."""

import asyncio
import inspect
import math
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from ..model import checks
from ..model.agent import Bid
from ..model.errors import TransientError
from ..model.value import nested
from .actions import Action, Cancel, Start
from .attempt_tasks import AttemptHooks, AttemptTasks, Judge, called, clock_ms
from .commits import Write
from .events import Failed
from .run import TaskRun
from .source import Execute

T = TypeVar("T")

BidSource = Iterable[Bid] | Callable[[], Iterable[Bid] | None]

# A change of roster, or a command, comes with no event. Looking for one costs microseconds.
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

    driver = _Driver(
        run, AttemptHooks(execute, judge, draft_judge, resume, on_cancel), save, before_stall
    )
    with run.attended(
        driver.tasks.wake, has_judge=judge is not None, draft_of=draft_of
    ) as next_write:
        try:
            await _write_all(next_write)  # so that a worker with a stale run makes no call at all
            driver.tasks.take_over()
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


class _Driver:
    """It advances the run, has its changes stored, and only then acts on them."""

    def __init__(
        self,
        run: TaskRun,
        hooks: AttemptHooks,
        save: Callable[[], object] | None,
        before_stall: Callable[[str], object] | None,
    ) -> None:
        self._run, self._save, self._before_stall = run, save, before_stall
        self.tasks = AttemptTasks(run, hooks)

    async def loop(self, next_write: Callable[[], Write | None], bids: BidSource | None) -> None:
        run, tasks = self._run, self.tasks
        checked: set[str] = set()  # by `before_stall`, since the last advance
        while not tasks.errors:
            if clock_ms() - (run.wake_at_ms or math.inf) > _HELD_UP_MS:
                await asyncio.sleep(_HELD_UP_MS / 1000.0)
            tasks.changed.clear()
            now_ms = clock_ms()
            for attempt_id in tasks.being_handled:
                run.reset_silence(attempt_id, now_ms)
            if self._before_stall and (stalled := run.stalled_by(now_ms) - checked):
                checked |= stalled
                await asyncio.gather(*(called(self._before_stall, each) for each in stalled))
                continue
            checked.clear()
            status, actions = run.status, run.advance(now_ms, bids() if callable(bids) else bids)
            tasks.is_unsaved |= bool(actions) or status != run.status
            if not actions and await self._through_an_outage(partial(_write_all, next_write)):
                continue
            await self._act(actions, now_ms)
            tasks.resume_the_answered()
            tasks.caught_up.set()
            tasks.caught_up = asyncio.Event()
            if actions or tasks.changed.is_set():
                await asyncio.sleep(0)
            elif run.status == "canceled":  # so no verdict is worth waiting for
                return
            elif tasks.followed or (run.status == "running" and run.wake_at_ms is not None):
                await self._wait_for_change(callable(bids))
                await asyncio.sleep(0)  # so that events which came together share a commit
            elif tasks.stopping:  # a last word may still change the run
                await asyncio.wait(tasks.stopping)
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
                self.tasks.cancel(cancel)
        for start in starts:
            # A slow log, or a slow save, held the start back.
            self._run.reset_silence(start.attempt_id, clock_ms(), max(clock_ms() - decided_ms, 0.0))
            self.tasks.start(start)

    async def _through_an_outage(self, write: Callable[[], Awaitable[T]]) -> T:
        """While the journal is down nothing is decided, but attempts that are at work go on."""
        last = None
        while True:
            try:
                return await write()
            except Exception as error:
                # The very same error again comes from something that has given up.
                if error is last or not (self.tasks.followed and isinstance(error, TransientError)):
                    raise
                last = error
            self.tasks.caught_up.set()
            await asyncio.sleep(_OUTAGE_S)

    async def _save_changes(self, can_wait: bool = False) -> None:
        is_unsaved, self.tasks.is_unsaved = self.tasks.is_unsaved, False
        if is_unsaved and self._save:
            try:
                save = partial(called, self._save)
                await (self._through_an_outage(save) if can_wait else save())
            except Exception:
                self._save = None  # another worker may have the run, so we must not overwrite it
                raise

    async def _wait_for_change(self, polls_bids: bool) -> None:
        run, loop = self._run, asyncio.get_running_loop()
        wake_ms = run.wake_at_ms or math.inf
        alarm: asyncio.TimerHandle

        def set_alarm() -> asyncio.TimerHandle:
            # Every run looks at the same moments, so that the event loop wakes once for them all.
            left_ms = wake_ms - clock_ms()
            look_ms = _LOOK_EVERY_MS - loop.time() * 1000 % _LOOK_EVERY_MS
            is_last = polls_bids or left_ms <= look_ms
            return loop.call_later(
                min(left_ms, look_ms) / 1000, self.tasks.changed.set if is_last else look
            )

        def look() -> None:
            nonlocal alarm
            if run.may_have_changed:
                self.tasks.changed.set()
            else:
                alarm = set_alarm()

        alarm = set_alarm()
        try:
            await self.tasks.changed.wait()
        finally:
            alarm.cancel()

    async def close(self, next_write: Callable[[], Write | None]) -> None:
        await self.tasks.stop_all()
        for attempt_id in self._run.unsent_attempts:  # or the next worker would think them sent
            self._run.abandon(attempt_id)
        try:
            await _write_all(next_write)
            await self._save_changes()
        finally:
            if self.tasks.errors:
                raise self.tasks.errors[0]


async def _write_all(next_write: Callable[[], Write | None]) -> bool:
    """Whether there was anything to write."""
    has_written = False
    while write := next_write():
        await asyncio.to_thread(write)
        has_written = True
    return has_written
