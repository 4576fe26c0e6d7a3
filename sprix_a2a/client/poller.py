"""The way through one attempt, from its first send to its result or its cancel.

The remote task is the truth, and its stream is a hint. So whenever a stream ends, breaks or goes
quiet, the poller asks for the task, and goes on from whatever the assembled task then says.
"""

import asyncio
import math
import time
from collections.abc import AsyncGenerator, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any

from sprix_sage import Failed, InputError, Progress, Waiting
from sprix_sage.model.value import Json

from ..wire.causes import NO_STREAMING
from ..wire.conversation import Conversation
from ..wire.modes import readable
from ..wire.parts import text_of
from ..wire.remote import RunEvent
from ..wire.responses import TERMINAL
from .calls import Fault, Verb
from .channel import Channel, NoResponse
from .context import Context
from .endpoints import Endpoint
from .relay import EventRelay

# Polls begin quickly, for short tasks, and slow down to a rate that no server minds.
_FIRST_PAUSE_S, _PAUSE_GROWTH, _LONGEST_PAUSE_S = 0.1, 1.5, 2.0
# A server that shuts us out is asked ever less often, down to once a minute.
_LONGEST_BACKOFF_S = 60.0
# An attempt that waits for an answer cannot stall, so an answer that meets only 429s gets an hour.
_ANSWER_TIMEOUT_S = 3600.0
# For a call that the run can do without: time for three tries, which gets past a blip.
_BLIP_MS = 200.0
# A stream may die with no sign. One get each half minute finds that out, and is no load.
_QUIET_S = 30.0
# What a server does at once takes less than this: to write the event that follows its last status,
# or to close a stream that it never began. A stream that is cut later may have started a task.
_AT_ONCE_S = 1.0
# For a get that holds up a stall, a question or a failure: a slow round trip, and no more.
_BRIEF_GET_S = 2.0


class TaskPoller:
    """Makes its calls in a task of its own, so that a cancel can wait for the remote task's id."""

    def __init__(self, conversation: Conversation, endpoint: Endpoint, context: Context) -> None:
        self.conversation, self._endpoint, self._context = conversation, endpoint, context
        self._remote, self._id = conversation.remote, conversation.start.attempt_id
        self._channel = Channel(conversation, endpoint, context)
        self._relay = EventRelay(conversation, context)
        self._streams = endpoint.streams  # a send that does not stream must not wait
        self._task: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()  # that one, any before it, and any check
        self._timer: asyncio.TimerHandle | None = None  # while a stream is open
        self._awaits_id = self._owes_question = False
        self._has_seen_task = self._has_seen_history = False  # in the last response
        self._pause_s, self._last_response_s = _FIRST_PAUSE_S, -math.inf

    async def events(self) -> AsyncGenerator[RunEvent, None]:
        """The attempt's events, until it has ended or nothing but a person can move the run."""
        self._relay.listen()
        self._restart()
        while event := await self._relay.queue.get():
            yield event
            self._relay.queue.task_done()
        if self._task:
            self._task.result()

    async def check(self) -> None:
        """Ask for the task once, beside whatever call is open."""
        if self._remote.task_id and self._relay.is_wanted:
            handle = partial(self._handle_check, self._last_response_s)
            await _briefly(self._channel.call("get", self.conversation.about_task(), handle))

    async def let_go(self) -> None:
        """Stop polling, but not before the id is known that a cancel or a re-attach needs."""
        self._relay.is_wanted = False
        tasks = list(self._tasks)
        try:
            for task in () if self._awaits_id else tasks:
                task.cancel()
            if tasks:
                await asyncio.wait(tasks)
        finally:
            for task in tasks:
                task.cancel()

    async def cancel(self) -> bool:
        """Cancel the remote task, if there is one under way. False if the agent never heard."""
        if self._remote.is_settled or not self._remote.task_id:
            return True
        trouble = await self._retry("cancel", self.conversation.about_task(), _BLIP_MS)
        if trouble and trouble.is_final:  # it may have just ended, with a cost
            await self._call("get", self.conversation.poll())
        return trouble is None or trouble.is_final

    def late_cost(self) -> RunEvent | None:
        return self._relay.late_cost()

    # The way through an attempt

    def _restart(self) -> None:
        """Drop any open call, and go on from what the assembled task says."""
        if self._task:
            self._task.cancel()
            self._set_timer(None)
        self._task = self._spawn(self._follow())

    def _spawn(self, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        def ended(task: "asyncio.Task[None]") -> None:
            self._tasks.discard(task)
            if task is self._task:
                self._relay.queue.put_nowait(None)

        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(ended)
        return task

    async def _follow(self) -> None:
        remote = self._remote
        if not (remote.task_id or remote.is_settled):
            await self._begin()
        else:
            self._channel.allow_prompt()
            if not remote.is_settled:  # the run may have been saved a moment behind the exchange
                await (self._ask() if remote.is_waiting else self._relay.emit(Progress(self._id)))
                await self._watch()
        if remote.is_settled and self._relay.is_wanted:
            await self._get_the_rest()
            await self._relay.finish()

    async def _begin(self) -> None:
        try:
            _, prompt = self._context.prompt_for(self.conversation.start)
            self._channel.allow_prompt(prompt)
            trouble = await self._send(prompt)
            while trouble and self._relay.is_wanted and self._adapt_to(trouble):
                trouble = await self._send(prompt)
        except Fault as fault:
            trouble = fault
        if trouble and not (self._remote.task_id or self._remote.is_settled):
            return await self._fail(trouble, trouble.cause)
        self._endpoint.streams &= self._streams
        if self._relay.is_wanted and await self._rest(trouble):
            await self._watch()

    async def _send(self, prompt: list[Json]) -> Fault | None:
        skill = self.conversation.start.skill
        modes = self._endpoint.profile.agent.input_modes.get(skill, ())
        try:
            params = self.conversation.request(prompt, modes, readable, self._streams)
        except InputError as error:  # an input that this agent cannot read
            raise Fault(str(error), "refused") from None
        self._awaits_id, began_s = True, time.monotonic()
        trouble = await self._call("send", params)
        if isinstance(trouble, NoResponse) and time.monotonic() - began_s > _AT_ONCE_S:
            return Fault(str(trouble))
        return trouble

    def _adapt_to(self, fault: Fault) -> bool:
        """Whether to send again in a plainer way. That is only safe while no task can exist."""
        if self._remote.task_id or self._remote.is_settled:
            return False
        if self._streams and (isinstance(fault, NoResponse) or fault.code in NO_STREAMING):
            self._streams = False
            return True
        # An agent may have forgotten a conversation, which is no reason to give its step away.
        if self.conversation.continues and fault.cause == "refused" and not fault.shuts_out:
            self.conversation.continues = None
            return True
        return False

    async def _watch(self) -> None:
        """Poll, and send any answer. The end of a stream is no result, so this follows one too."""
        remote, refusal = self._remote, None
        gives_up_s = answer_is_due_s = math.inf
        while not remote.is_settled:
            if is_reply := bool(remote.answer) and self._id in self._context.unsent:
                trouble = refusal = await self._reply()
            else:
                trouble = await self._poll()
            fault, now_s = trouble or (refusal if remote.answer else None), time.monotonic()
            if remote.is_settled:
                return
            if fault is None or self._needs_person or (fault.shuts_out and not remote.answer):
                gives_up_s = answer_is_due_s = math.inf  # the run's stall limit ends this wait
            elif fault.cause == "busy" and now_s < answer_is_due_s:
                gives_up_s = math.inf
                answer_is_due_s = min(answer_is_due_s, now_s + _ANSWER_TIMEOUT_S)
            elif fault.cause != "busy" and (is_reply or now_s < gives_up_s):
                gives_up_s = min(gives_up_s, now_s + self._context.reconnect_ms / 1000)
            elif trouble and not trouble.shuts_out:
                return await self._fail(trouble, "lost")
            else:  # the agent is there, and will not have this answer
                reason = f"{remote.reason()} (the answer was not accepted: {fault})"
                return await self._relay.emit(Waiting(self._id, reason))
            if not await self._rest(trouble):
                return

    async def _ask(self) -> None:
        """Show the agent's question. If its status has none, its history may."""
        self._owes_question = False
        if self._remote.answer:  # to ask again would invite a second one
            return
        if self._remote.lacks_question and not self._has_seen_history:
            await self._get_briefly()
        if question := self._remote.question():
            shown = self._context.run.waiting_attempts.get(self._id, "")  # perhaps with a refusal
            is_same = shown.startswith(f"{question.reason} (")
            await self._relay.emit(Waiting(self._id, shown) if is_same else question)

    async def _get_the_rest(self) -> None:
        """The stored task may hold an answer, a reason, or chunks sent between two streams."""
        remote, whole = self._remote, self.conversation.about_task()
        if remote.may_lack_answer and not self._has_seen_history:
            await self._retry("get", whole, self._context.reconnect_ms, is_needed=True)
        elif remote.lacks_reason and not self._has_seen_history:
            await self._get_briefly()
        elif self.conversation.replies and not self._has_seen_task:
            await self._retry("get", self.conversation.poll(), _BLIP_MS)

    async def _fail(self, fault: Fault, cause: str) -> None:
        remote, wait_ms, emit = self._remote, fault.retry_after_ms, self._relay.emit
        if remote.cost is not None:  # a report from midway, and no final cost
            await emit(Progress(self._id, remote.fraction, cost=remote.cost))
        reason, draft = str(fault), remote.content.draft()
        await emit(Failed(self._id, reason, None, draft, cause=cause, retry_after_ms=wait_ms))

    # Calls

    async def _reply(self) -> Fault | None:
        self._context.unsent.discard(self._id)
        self._remote.content.secrets.allow(text_of(self._remote.answer))
        trouble = await self._call("send", self.conversation.reply(self._streams))
        if not self._remote.answer:
            self._pause_s = _FIRST_PAUSE_S
        elif trouble and trouble.cause == "busy":
            self._context.unsent.add(self._id)
        elif trouble and (isinstance(trouble, NoResponse) or trouble.code in NO_STREAMING):
            self._streams = False
        return trouble

    async def _poll(self) -> Fault | None:
        trouble = await self._call("get", self.conversation.poll())
        if trouble is None:  # an answer that is still here has not moved the task
            self._context.unsent.add(self._id)
        return trouble

    async def _get_briefly(self) -> None:
        async def fold(given: Any) -> bool:
            self._channel.fold(self._channel.read(given), to_send=False)
            return False

        self._relay.heartbeat()
        await _briefly(self._channel.call("get", self.conversation.about_task(), fold))

    async def _retry(
        self, verb: Verb, params: Json, timeout_ms: float, *, is_needed: bool = False
    ) -> Fault | None:
        """Call until the agent answers. Its work is over, so this wait is no stall."""
        self._pause_s, gives_up_s = _FIRST_PAUSE_S, time.monotonic() + timeout_ms / 1000
        await self._relay.emit(Progress(self._id))
        while trouble := await self._call(verb, params):
            pause_s = self._next_pause_s(trouble)
            is_too_long = (trouble.retry_after_ms or 0.0) > timeout_ms
            if trouble.shuts_out and is_needed:  # the run's stall limit ends this wait
                gives_up_s = time.monotonic() + pause_s + timeout_ms / 1000
            elif trouble.is_final or is_too_long or time.monotonic() > gives_up_s:
                break
            else:
                self._relay.heartbeat()
            await asyncio.sleep(pause_s)
        return trouble

    async def _call(self, verb: Verb, params: Json) -> Fault | None:
        """Make one call, and pass on what it brings."""
        is_send = verb == "send"
        handle = partial(self._handle, is_send, "historyLength" not in params)
        if is_send and self._streams:
            verb, self._last_response_s = "stream", time.monotonic()
            self._set_timer(_QUIET_S)
        try:
            trouble = await self._channel.call(verb, params, handle)
        finally:
            self._awaits_id = False
            if verb == "stream" and asyncio.current_task() is self._task:
                self._set_timer(None)
        if self._owes_question and self._relay.is_wanted:
            await self._ask()
        return trouble

    async def _handle(self, is_send: bool, has_history: bool, given: Any) -> bool:
        """Fold one response in, and say whether to read on."""
        remote, task_id = self._remote, self._remote.task_id
        response = self._channel.read(given)
        events = self._channel.fold(response, to_send=is_send)
        self._last_response_s = time.monotonic()
        self._has_seen_task = response.kind == "task"
        self._has_seen_history = self._has_seen_task and has_history
        if self._awaits_id or remote.task_id != task_id:
            self._awaits_id = False
            self._context.checkpoint(self.conversation)
        if not remote.is_settled:
            if remote.lacks_question and events and isinstance(events[-1], Waiting):
                events, self._owes_question = events[:-1], True  # its text may be still to come
            await self._relay.pass_on(events)
        if not self._relay.is_wanted:
            return False
        if not (remote.is_settled or remote.is_waiting):
            return True
        # A stream may stay open while its task waits, and even after it has ended.
        is_incomplete = remote.may_lack_answer or remote.lacks_question or remote.lacks_reason
        if reads_on := bool(self._timer) and is_incomplete and not self._has_seen_history:
            self._set_timer(_AT_ONCE_S)
        return reads_on

    async def _handle_check(self, asked_after_s: float, given: Any) -> bool:
        remote, response = self._remote, self._channel.read(given)
        is_overtaken = self._last_response_s != asked_after_s and response.state not in TERMINAL
        if is_overtaken or not self._relay.is_wanted or (self._task and self._task.done()):
            return False
        chunks, needed_person = remote.content.chunks, self._needs_person
        events = self._channel.fold(response, to_send=False)
        if not remote.is_settled:
            self._relay.post_all(events)
        is_over = remote.is_settled or self._needs_person > needed_person
        # A stream that has missed something is dropped, or its next chunk might be added twice.
        if is_over or chunks != remote.content.chunks:
            self._has_seen_task = self._has_seen_history = True
            self._relay.heartbeat(has_progressed=True)
            self._restart()
        return False

    # Pace

    def _set_timer(self, delay_s: float | None) -> None:
        if self._timer:
            self._timer.cancel()
        loop = asyncio.get_running_loop()
        self._timer = None if delay_s is None else loop.call_later(delay_s, self._on_timer)

    def _on_timer(self) -> None:
        if not self._relay.is_wanted:
            return
        if self._remote.is_settled or self._needs_person:
            return self._restart()
        left_s = self._last_response_s + _QUIET_S - time.monotonic()
        if left_s <= 0:
            self._spawn(self.check())
        self._set_timer(left_s if left_s > 0 else _QUIET_S)

    @property
    def _needs_person(self) -> bool:
        return self._remote.is_waiting and not self._remote.answer

    async def _rest(self, trouble: Fault | None) -> bool:
        """Pause, and say whether to call again. A question is watched while other work goes on."""
        until_s, was_asking = time.monotonic() + self._next_pause_s(trouble), self._needs_person
        while not self._remote.is_settled:
            if was_asking and self._remote.answer and self._id in self._context.unsent:
                return True
            if self._needs_person and self._context.run.status != "running":
                break
            if (left_s := until_s - time.monotonic()) <= 0:
                return True
            await asyncio.sleep(min(left_s, _FIRST_PAUSE_S) if was_asking else left_s)
        return False

    def _next_pause_s(self, trouble: Fault | None) -> float:
        longest_s = _LONGEST_BACKOFF_S if trouble and trouble.shuts_out else _LONGEST_PAUSE_S
        pause_s = min(self._pause_s, longest_s)
        self._pause_s = pause_s * _PAUSE_GROWTH
        return max(pause_s, (trouble.retry_after_ms or 0.0) / 1000 if trouble else 0.0)


async def _briefly(call: Coroutine[Any, Any, object]) -> None:
    with suppress(asyncio.TimeoutError):
        await asyncio.wait_for(call, _BRIEF_GET_S)
