"""The calls of one attempt, from its first send to its result or its cancel."""

import asyncio
import math
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import AsyncExitStack
from typing import Any, NamedTuple

from sprix_sage import Failed, Progress, SageError, Start, TaskRun, Waiting

from .calls import AgentBusy, Endpoint, Transport, Verb
from .conversation import Conversation
from .remote import Event
from .wire.modes import readable
from .wire.parts import Json, part_of
from .wire.responses import Response, State, read_response

# Polls begin quickly, for short tasks, and slow down to a rate that no server minds.
_FIRST_PAUSE_S, _PAUSE_GROWTH, _LONGEST_PAUSE_S = 0.1, 1.5, 2.0
# For a call that the run can do without: time for three tries, which gets past a blip.
_BLIP_MS = 200.0
# A report that moves its fraction or its cost by less is only a sign of life. Each of the others
# has the run decided and saved, so their number must not grow with the length of a stream.
_LEAST_NEWS = 0.01


class Context(NamedTuple):
    """What the attempts of one drive share."""

    run: TaskRun
    transport: Transport
    prompt: Callable[[Start], Any]
    reconnect_ms: float
    save: Callable[[], Awaitable[None]]
    unsent: set[str]  # the attempts whose answer has certainly not reached their agent


class _Refused(SageError):
    """The agent answered a call with an error."""


class Follower:
    """Makes its calls in a task of its own, so that a cancel can wait for the remote task's id."""

    def __init__(self, conversation: Conversation, endpoint: Endpoint, context: Context) -> None:
        self.conversation, self._endpoint, self._context = conversation, endpoint, context
        self._remote, self._id = conversation.remote, conversation.start.attempt_id
        self._modes = endpoint.profile.agent.input_modes.get(conversation.start.skill, ())
        self._streams = endpoint.profile.streams  # a send that does not stream must not wait
        self._events: asyncio.Queue[Event | None] = asyncio.Queue()
        self._task: asyncio.Task[None] | None = None
        self._awaits_id = self._is_wanted = self._has_seen_task = False
        self._pause_s = _FIRST_PAUSE_S
        self._fraction = self._cost = -math.inf  # as last passed on

    async def events(self) -> AsyncGenerator[Event, None]:
        """The attempt's events, until it has ended or nothing but a person can move the run."""
        self._is_wanted, self._task = True, asyncio.create_task(self._follow())
        self._task.add_done_callback(lambda _: self._events.put_nowait(None))
        while event := await self._events.get():
            yield event
            self._events.task_done()
        self._task.result()

    async def let_go(self) -> None:
        """Stop following, but not before the id is known that a cancel or a re-attach needs."""
        self._is_wanted = False
        if self._task:
            try:
                if not self._awaits_id:
                    self._task.cancel()
                await asyncio.wait([self._task])
            finally:
                self._task.cancel()

    async def cancel(self) -> bool:
        """Cancel the remote task, if there is one under way. False if the agent never heard."""
        if self._remote.is_settled or not self._remote.task_id:
            return True
        trouble = await self._insist("cancel", _BLIP_MS)
        if isinstance(trouble, _Refused):  # it may have just ended, with a bill
            await self._make("get", self.conversation.about_task())
        return trouble is None or isinstance(trouble, _Refused)

    # The way through an attempt

    async def _follow(self) -> None:
        remote = self._remote
        if not (remote.task_id or remote.is_settled):
            await self._begin()
        elif not remote.is_settled:  # the run may have been saved a moment behind the exchange
            await self._emit(remote.question() or Progress(self._id))
            await self._watch()
        if remote.is_settled and self._is_wanted:
            # The stored task may hold an answer, or chunks sent between two streams.
            if remote.may_lack_answer and not self._has_seen_task:
                await self._insist("get", self._context.reconnect_ms)
            elif self.conversation.replies and not self._has_seen_task:
                await self._insist("get", _BLIP_MS)
            for event in remote.ending():
                await self._emit(event)

    async def _begin(self) -> None:
        try:
            part = part_of(self._context.prompt(self.conversation.start), "the prompt")
            params = self.conversation.request(part, self._modes, readable, self._streams)
        except Exception as error:
            return await self._fail(error, "caller")
        self._awaits_id = True
        trouble = await self._make("send", params)
        if trouble and not (self._remote.task_id or self._remote.is_settled):
            await self._fail(trouble, _cause_of(trouble))
        elif self._is_wanted and await self._rest(trouble):
            await self._watch()

    async def _watch(self) -> None:
        """Poll, and send any answer. The end of a stream is no result, so this follows one too."""
        remote, refusal, gives_up_s = self._remote, None, math.inf
        while True:
            if is_reply := bool(remote.answer) and self._id in self._context.unsent:
                trouble = refusal = await self._reply()
            else:
                trouble = await self._poll()
            fault = trouble or (refusal if remote.answer else None)
            if fault is None or isinstance(fault, AgentBusy) or self._needs_person:
                gives_up_s = math.inf
            elif is_reply or time.monotonic() < gives_up_s:
                gives_up_s = min(gives_up_s, time.monotonic() + self._context.reconnect_ms / 1000)
            elif trouble:
                return await self._fail(trouble, "lost")
            else:  # the agent is there, and will not have this answer
                reason = f"{remote.reason()} (the answer was not accepted: {_describe(fault)})"
                return await self._emit(Waiting(self._id, reason))
            if not await self._rest(trouble):
                return

    async def _fail(self, error: Exception, cause: str) -> None:
        remote = self._remote
        wait_ms = error.retry_after_ms if isinstance(error, AgentBusy) else None
        if remote.cost is not None:  # a report from midway, and no final bill
            await self._emit(Progress(self._id, remote.fraction, cost=remote.cost))
        reason, draft = _describe(error), remote.content.draft()
        await self._emit(Failed(self._id, reason, None, draft, cause=cause, retry_after_ms=wait_ms))

    # Calls

    async def _reply(self) -> Exception | None:
        self._context.unsent.discard(self._id)
        params = self.conversation.reply(self._modes, self._streams)
        trouble = await self._make("send", params)
        if not self._remote.answer:
            self._pause_s = _FIRST_PAUSE_S
        elif isinstance(trouble, AgentBusy):
            self._context.unsent.add(self._id)
        return trouble

    async def _poll(self) -> Exception | None:
        trouble = await self._make("get", self.conversation.about_task())
        if trouble is None:  # an answer that is still here has not moved the task
            self._context.unsent.add(self._id)
        return trouble

    async def _insist(self, verb: Verb, patience_ms: float) -> Exception | None:
        """Call until the agent answers. Its work is over, so this wait is no stall."""
        self._pause_s, gives_up_s = _FIRST_PAUSE_S, time.monotonic() + patience_ms / 1000
        while True:
            await self._emit(Progress(self._id))
            trouble = await self._make(verb, self.conversation.about_task())
            if trouble is None or isinstance(trouble, _Refused) or time.monotonic() > gives_up_s:
                return trouble
            await asyncio.sleep(self._next_pause_s(trouble))

    async def _make(self, verb: Verb, params: Json) -> Exception | None:
        """Make one call, and pass on what it brings. What went wrong is returned, not raised."""
        trouble: Exception | None = SageError("the agent sent no response")
        try:
            async with AsyncExitStack() as stack:
                responses = self._context.transport(self._endpoint.call(verb, params))
                if isinstance(responses, AsyncGenerator):
                    stack.push_async_callback(responses.aclose)
                async for response in responses:
                    await self._hear(read_response(response), to_answer=verb == "send")
                    trouble = None
                    # A stream may stay open while its task waits, and even after it has ended.
                    if self._remote.is_settled or self._remote.is_waiting or not self._is_wanted:
                        break
        except Exception as error:
            return error
        finally:
            self._awaits_id = False
        return trouble

    async def _hear(self, response: Response, to_answer: bool) -> None:
        remote = self._remote
        events = remote.hear(response, to_answer=to_answer)
        if response.kind == "error":
            raise _Refused(response.error)
        self._has_seen_task = response.kind == "task"
        if self._awaits_id:
            self._awaits_id = False
            await self._context.save()
        if not events and remote.state in (State.SUBMITTED, State.WORKING):
            events = (Progress(self._id),)
        for event in () if remote.is_settled else events:
            await self._emit(self._thinned(event))

    # Pace

    async def _emit(self, event: Event) -> None:
        if self._is_wanted:
            self._events.put_nowait(event)
            await self._events.join()  # so that a slow judge holds the stream back

    def _thinned(self, event: Event) -> Event:
        if not isinstance(event, Progress):
            return event
        fraction, cost = self._remote.fraction, self._remote.cost
        has_advanced = fraction is not None and fraction >= self._fraction + _LEAST_NEWS
        has_spent = cost is not None and cost > self._cost * (1.0 + _LEAST_NEWS)
        if event.output is None and not (has_advanced or has_spent):
            return Progress(self._id)
        self._fraction = self._fraction if fraction is None else fraction
        self._cost = self._cost if cost is None else cost
        return Progress(self._id, fraction, cost=cost, output=event.output)

    @property
    def _needs_person(self) -> bool:
        return self._remote.is_waiting and not self._remote.answer

    async def _rest(self, trouble: Exception | None) -> bool:
        """Pause, and say whether to call again. A question is watched while other work goes on."""
        until_s = time.monotonic() + self._next_pause_s(trouble)
        while not self._remote.is_settled:
            if self._needs_person and self._context.run.status != "running":
                break
            if (left_s := until_s - time.monotonic()) <= 0:
                return True
            await asyncio.sleep(min(left_s, _FIRST_PAUSE_S) if self._needs_person else left_s)
        return False

    def _next_pause_s(self, trouble: Exception | None) -> float:
        pause_s = self._pause_s
        self._pause_s = min(pause_s * _PAUSE_GROWTH, _LONGEST_PAUSE_S)
        if isinstance(trouble, AgentBusy) and trouble.retry_after_ms:
            return trouble.retry_after_ms / 1000
        # Halfway to any stall at the latest, or the run would take our silence for the agent's.
        stalls_in_s = (self._context.run.wake_at_ms or math.inf) / 1000 - time.time()
        return min(pause_s, max(stalls_in_s, _FIRST_PAUSE_S) / 2)


def _cause_of(error: Exception) -> str:
    """What a first send that failed in this way says of its agent."""
    if isinstance(error, AgentBusy):
        return "busy"
    return "unreachable" if isinstance(error, ConnectionError) else "lost"


def _describe(error: Exception) -> str:
    return str(error) if isinstance(error, SageError) else f"{type(error).__name__}: {error}"
