"""One call of `Dispatcher.drive`: a poller for each attempt, and the cancels that they leave.

Nothing is sent, answered or canceled before the change behind it is stored. So a worker whose run
has been taken finds that out first, and does nothing.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, suppress
from functools import partial
from typing import Any

from sprix_sage import Completed, Failed, InputError, Start, TaskRun, drive
from sprix_sage.model.errors import TransientError

from ..wire.conversation import Conversation
from ..wire.remote import RunEvent
from .calls import Transport
from .context import Context, OnText
from .endpoints import Endpoints
from .functions import call_function
from .poller import TaskPoller
from .saving import RunState, Save, Saver

# On the way out, for a first response or a cancel: one slow network call, and no more.
_CLEAN_UP_S = 5.0
# Between tries at a store that is down: soon enough, and no burden on one that is coming back.
_OUTAGE_S = 0.5
# Enough for a database to restart or fail over. After that, the caller had better be told.
_LONGEST_OUTAGE_S = 300.0


class Session:
    def __init__(
        self,
        run: TaskRun,
        state: RunState,
        save: Save | None,
        endpoints: Endpoints,
        transport: Transport,
        prompt: Callable[[Start], Any],
        reconnect_ms: float,
        draft_judge: Any,
        on_text: OnText | None,
    ) -> None:
        self._run, self._state, self._endpoints = run, state, endpoints
        self._saver = Saver(run, state, save) if save else None
        calling = transport, prompt, reconnect_ms, on_text, draft_judge is not None
        self._context = Context(run, *calling, self._checkpoint, state.unsent, self._abort)
        self._draft_judge = draft_judge
        self._error: Exception | None = None  # from `on_text` or a meter
        self._in_doubt = state.restored | state.conversations.keys()  # another may have sent them
        self._pollers: dict[str, TaskPoller] = {}
        self._followed: set[str] = set()  # attempts whose events the driver is reading
        self._closing: dict[str, asyncio.Task[None]] = {}
        self._once_stored: list[Callable[[], object]] = []
        self._has_sent = self._has_late_answer = False

    async def work(self, judge: Any, bids: Any) -> bool:
        """Whether there is more to do: after an outage, or if its last writes moved the run on."""
        run = self._run
        if self._saver or self._in_doubt:
            await self._store()
            self._close_ended(self._ended())
        self._drive = asyncio.create_task(
            drive(
                run,
                self._execute,
                judge,
                draft_judge=self._draft_judge,
                resume=self._execute,
                bids=bids,
                on_cancel=lambda cancel: None,  # `_on_change` has seen to it
                save=self._on_change,
                before_stall=self._check,
                draft_of=None if self._draft_judge else self._draft_of,
            )
        )
        try:
            had_outage = await self._await_drive()
        except BaseException:
            with suppress(TransientError):  # which would hide the first cause, or a cancel
                await self._finish()
            raise
        await self._finish()
        has_answer = run.answers.keys() & self._state.conversations.keys()
        return had_outage or run.status == "running" or bool(has_answer) or self._has_late_answer

    async def _await_drive(self) -> bool:
        """Whether an outage ended it."""
        try:
            await self._drive
        except TransientError:
            if not self._has_sent:
                raise
            await self._outlast_outage()  # or the next worker would send those messages again
            return True
        return False

    # One attempt

    async def _execute(self, start: Start) -> AsyncIterator[RunEvent]:
        run, state, attempt_id = self._run, self._state, start.attempt_id
        if local := self._endpoints.functions.get(start.agent_id):
            await self._before_sending(attempt_id)
            state.restored.add(attempt_id)  # a later drive would call it again
            yield await call_function(local, start, self._context)
            return
        try:
            poller = self._poller_of(start)
        except InputError as error:
            # What an earlier worker sent is at work, and this one cannot even cancel it.
            cause = "caller" if attempt_id in self._in_doubt else "refused"
            yield Failed(attempt_id, str(error), cause=cause)
            return
        conversation = poller.conversation
        if not (conversation.remote.task_id or conversation.remote.is_settled):
            await self._before_sending(attempt_id)
        elif state.take_answer(run, attempt_id):
            await self._stored()
            state.unsent.add(attempt_id)
        self._followed.add(attempt_id)
        event = None
        try:
            async with aclosing(poller.events()) as events:
                async for event in events:
                    if isinstance(event, Completed):
                        state.close(run, conversation, has_result=True)
                    else:
                        state.checkpoint(run, conversation)
                    yield event
        finally:
            self._followed.discard(attempt_id)
            is_over = isinstance(event, Failed) and conversation.remote.is_settled
            if is_over and attempt_id in self._ended():  # now, so that it is in the same commit
                state.close(run, conversation)
            if attempt_id not in state.conversations:
                self._closing[attempt_id] = asyncio.create_task(poller.let_go())

    async def _before_sending(self, attempt_id: str) -> None:
        if attempt_id in self._in_doubt:
            self._run.record_resend(attempt_id)
            await self._stored()
        self._has_sent = True

    async def _check(self, attempt_id: str) -> None:
        if poller := self._pollers.get(attempt_id):
            await poller.check()

    def _draft_of(self, attempt_id: str) -> Any:
        conversation = self._state.conversations.get(attempt_id)
        return conversation and conversation.remote.content.draft()

    def _checkpoint(self, conversation: Conversation) -> None:
        self._state.checkpoint(self._run, conversation)

    def _abort(self, error: Exception) -> None:
        if not self._error:
            self._error = error
            self._drive.cancel()

    def _poller_of(self, start: Start) -> TaskPoller:
        attempt_id, conversations = start.attempt_id, self._state.conversations
        if attempt_id not in self._pollers:
            endpoint = self._endpoints.find(start.agent_id)
            if attempt_id not in conversations:
                profile, protocol, tenant = endpoint.profile, endpoint.protocol, endpoint.tenant
                conversations[attempt_id] = Conversation.begin(start, profile, protocol, tenant)
                conversations[attempt_id].continues = self._state.context_for(start)
            poller = TaskPoller(conversations[attempt_id], endpoint, self._context)
            self._pollers[attempt_id] = poller
        return self._pollers[attempt_id]

    # Storing

    async def _on_change(self) -> None:
        """The driver calls this once the run's journal, if it has one, has every change so far."""
        ended, calls = self._ended(), list(self._once_stored)
        if self._saver:
            await self._saver.save()
        del self._once_stored[: len(calls)]
        for call in calls:
            call()
        self._close_ended(ended)
        for attempt_id in self._run.answers.keys() & self._followed:
            if self._state.take_answer(self._run, attempt_id):
                self._once_stored.append(partial(self._allow_answer, attempt_id))

    def _allow_answer(self, attempt_id: str) -> None:
        self._state.unsent.add(attempt_id)
        self._has_late_answer |= attempt_id not in self._followed  # its poller has just stopped

    async def _stored(self) -> None:
        """Wait until the change just made is stored. If it cannot be, the driver cancels this."""
        is_stored = asyncio.Event()
        self._once_stored.append(is_stored.set)
        await is_stored.wait()

    async def _store(self) -> None:
        """Store what is owed, while no driver is attending."""
        with self._run.attended(lambda: None) as next_write:
            while write := next_write():
                await asyncio.to_thread(write)
        if self._saver:
            await self._saver.save()

    async def _outlast_outage(self) -> None:
        gives_up_s = time.monotonic() + _LONGEST_OUTAGE_S
        while True:
            await asyncio.sleep(_OUTAGE_S)
            try:
                return await self._store()
            except TransientError:
                if time.monotonic() > gives_up_s:
                    raise

    # Letting go

    def _ended(self) -> list[str]:
        """The attempts that the run has let go, though their remote tasks may go on."""
        conversations = self._state.conversations
        still_open = (
            {start.attempt_id for start in self._run.open_attempts} if conversations else ()
        )
        return [
            each for each in conversations if each not in still_open and each not in self._closing
        ]

    def _close_ended(self, attempt_ids: list[str]) -> None:
        for attempt_id in attempt_ids:
            conversation = self._state.conversations.get(attempt_id)
            if conversation and conversation.start.agent_id in self._endpoints.usable:
                poller = self._poller_of(conversation.start)
                self._closing[attempt_id] = asyncio.create_task(self._close(attempt_id, poller))

    async def _close(self, attempt_id: str, poller: TaskPoller) -> None:
        run, conversation = self._run, poller.conversation
        await poller.let_go()
        if await poller.cancel():
            self._state.close(run, conversation)
        is_with_judge = any(start.attempt_id == attempt_id for start, _ in run.unjudged)
        if not is_with_judge and (cost := poller.late_cost()):
            run.report(cost, time.time() * 1000)

    async def _finish(self) -> None:
        tasks = [
            self._closing.get(attempt_id) or asyncio.create_task(poller.let_go())
            for attempt_id, poller in self._pollers.items()
        ]
        has_failed = self._saver and self._saver.error
        with self._run.attended(lambda: None):  # so that no write holds up the event loop
            try:
                if not all(task.done() for task in tasks):
                    await asyncio.wait(tasks, timeout=0 if has_failed else _CLEAN_UP_S)
            finally:
                for task in tasks:
                    task.cancel()
                if unfinished := [task for task in tasks if not task.done()]:
                    await asyncio.wait(unfinished)
            for conversation in list(self._state.conversations.values()):
                self._checkpoint(conversation)
        await self._store()
        for error in (self._error, *(task.exception() for task in tasks if not task.cancelled())):
            if error:
                raise error
