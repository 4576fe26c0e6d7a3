"""One call of `Dispatcher.drive`: a poller for each attempt, and the cancels that they leave."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from typing import Any

from sprix_sage import Completed, Failed, InputError, Start, TaskRun, drive

from ..wire.conversation import Conversation
from ..wire.remote import RunEvent
from .calls import Transport
from .context import Context, OnText
from .endpoints import Endpoints
from .functions import call_function
from .poller import TaskPoller
from .saving import RunState, Save, Saver, is_transient

# On the way out, for a first response or a cancel: one slow network call, and no more.
_CLEAN_UP_S = 5.0
# A first response waits this long for its save. Any longer, and its agent would seem to be silent.
_SLOW_SAVE_S = 0.1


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
        self._saver = Saver(run, state, save)
        calling = transport, prompt, reconnect_ms, on_text, draft_judge is not None
        self._context = Context(run, *calling, self._save_first_response, state.unsent, self._abort)
        self._draft_judge = draft_judge
        self._error: Exception | None = None  # from `on_text` or a meter
        self._pollers: dict[str, TaskPoller] = {}
        self._closing: dict[str, asyncio.Task[None]] = {}
        self._first_saves: list[asyncio.Task[None]] = []
        self._has_billed = False

    async def work(self, judge: Any, bids: Any) -> bool:
        """Whether there is more to do: after an outage, or if a cancel's cost has freed money."""
        self._state.is_at_work = True
        await self._saver.save()  # so that a worker with a stale run makes no call at all
        self._in_doubt = self._state.restored | self._state.conversations.keys()
        self._close_ended()
        self._drive = asyncio.create_task(
            drive(
                self._run,
                self._execute,
                judge,
                draft_judge=self._draft_judge,
                resume=self._execute,
                bids=bids,
                on_cancel=lambda cancel: self._close_ended(),
                save=self._saver.save,
                before_stall=self._check,
                draft_of=None if self._draft_judge else self._draft_of,
            )
        )
        try:
            await self._drive
        except Exception as error:
            if not (is_transient(error) and self._first_saves):
                raise
            await self._saver.retry()  # or the next worker would send those messages again
            return True
        finally:
            await self._finish()
        return self._has_billed and self._run.status == "running"

    async def _execute(self, start: Start) -> AsyncIterator[RunEvent]:
        if local := self._endpoints.functions.get(start.agent_id):
            await self._note_any_resend(start)
            self._state.restored.add(start.attempt_id)  # a later drive would call it again
            yield await call_function(local, start, self._context)
            return
        try:
            poller = self._poller_of(start)
        except InputError as error:
            # What an earlier worker sent is at work, and this one cannot even cancel it.
            is_sent = start.attempt_id in self._in_doubt
            yield Failed(start.attempt_id, str(error), cause="caller" if is_sent else "refused")
            return
        remote = poller.conversation.remote
        if not (remote.task_id or remote.is_settled):
            await self._note_any_resend(start)
        try:
            async with aclosing(poller.events()) as events:
                async for event in events:
                    if isinstance(event, Completed):
                        self._state.note_result(poller.conversation)
                    yield event
        finally:
            self._close_ended()

    async def _note_any_resend(self, start: Start) -> None:
        if start.attempt_id in self._in_doubt:
            self._run.record_resend(start.attempt_id)
            await self._save()

    async def _check(self, attempt_id: str) -> None:
        if poller := self._pollers.get(attempt_id):
            await poller.check()

    def _draft_of(self, attempt_id: str) -> Any:
        conversation = self._state.conversations.get(attempt_id)
        return conversation and conversation.remote.content.draft()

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

    def _close_ended(self) -> None:
        """A remote task whose attempt the run has let go is canceled, also after a restart."""
        still_open = {start.attempt_id for start in self._run.open_attempts}
        for attempt_id, conversation in self._state.conversations.items():
            can_call = conversation.start.agent_id in self._endpoints.usable
            if can_call and attempt_id not in still_open and attempt_id not in self._closing:
                poller = self._poller_of(conversation.start)
                self._closing[attempt_id] = asyncio.create_task(self._close(attempt_id, poller))

    async def _close(self, attempt_id: str, poller: TaskPoller) -> None:
        remote = poller.conversation.remote
        await poller.let_go()
        if remote.task_id and not remote.is_settled:
            await self._save()  # if another worker has the run, the task is not ours to cancel
        if await poller.cancel():
            del self._state.conversations[attempt_id]
        is_with_judge = any(start.attempt_id == attempt_id for start, _ in self._run.unjudged)
        if not is_with_judge and (cost := poller.late_cost()):
            before = self._run.spent
            self._run.report(cost, time.time() * 1000)
            self._has_billed |= self._run.spent != before

    async def _save(self) -> None:
        """Save from within an attempt, where an error would pass for the agent's."""
        try:
            await self._saver.retry()
        except Exception:
            self._drive.cancel()
            await asyncio.Event().wait()

    async def _save_first_response(self) -> None:
        self._first_saves = [each for each in self._first_saves if not each.done()]
        self._first_saves.append(saving := asyncio.create_task(self._save()))
        await asyncio.wait([saving], timeout=_SLOW_SAVE_S)

    async def _finish(self) -> None:
        self._close_ended()
        tasks = [
            self._closing.get(attempt_id) or asyncio.create_task(poller.let_go())
            for attempt_id, poller in self._pollers.items()
        ]
        try:
            if tasks:
                await asyncio.wait(tasks, timeout=0 if self._saver.error else _CLEAN_UP_S)
        finally:
            tasks += self._first_saves
            for task in tasks:
                task.cancel()
            outcomes = await asyncio.gather(*tasks, return_exceptions=True)
        self._state.is_at_work = False
        await self._saver.save()
        for outcome in (self._error, *outcomes):
            if isinstance(outcome, Exception):
                raise outcome
