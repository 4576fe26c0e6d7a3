"""The calls of one attempt, from its first send to its result or its cancel."""

import asyncio
import math
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import AsyncExitStack
from typing import Any, NamedTuple

from sprix_sage import Completed, Failed, InputError, Progress, Start, TaskRun, Waiting
from sprix_sage.model.secrets import has_not_connected, withheld

from ..conversation import Conversation
from ..remote import Event
from ..wire.modes import readable
from ..wire.parts import Json, part_of
from ..wire.responses import State, read_response
from .calls import Endpoint, Fault, Transport, Verb

# Polls begin quickly, for short tasks, and slow down to a rate that no server minds.
_FIRST_PAUSE_S, _PAUSE_GROWTH, _LONGEST_PAUSE_S = 0.1, 1.5, 2.0
# A server that shuts us out is asked ever less often, down to once a minute.
_LONGEST_BACKOFF_S = 60.0
# An attempt that waits for an answer cannot stall, so an answer that meets only 429s gets an hour.
_ANSWER_PATIENCE_S = 3600.0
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


class _ErrorResponse(Fault):
    """The agent answered a call with a JSON-RPC error."""


class TaskPoller:
    """Makes its calls in a task of its own, so that a cancel can wait for the remote task's id."""

    def __init__(self, conversation: Conversation, endpoint: Endpoint, context: Context) -> None:
        self.conversation, self._endpoint, self._context = conversation, endpoint, context
        self._remote, self._id = conversation.remote, conversation.start.attempt_id
        self._modes = endpoint.profile.agent.input_modes.get(conversation.start.skill, ())
        self._streams = endpoint.profile.streams  # a send that does not stream must not wait
        self._events: asyncio.Queue[Event | None] = asyncio.Queue()
        self._task: asyncio.Task[None] | None = None
        self._awaits_id = self._is_wanted = False
        self._has_seen_task = self._has_seen_history = False  # in the last response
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
        trouble = await self._retry("cancel", self.conversation.about_task(), _BLIP_MS)
        is_heard = isinstance(trouble, _ErrorResponse) and not trouble.shuts_out
        if is_heard:  # it may have just ended, with a bill
            await self._make("get", self.conversation.poll())
        return trouble is None or is_heard

    def late_bill(self) -> Event | None:
        """What the agent has said of its cost, for a run that has already ended the attempt."""
        remote = self._remote
        if remote.cost is None:
            return None
        if remote.is_billed and remote.state is State.COMPLETED:
            return Completed(self._id, cost=remote.cost)
        if remote.is_billed and remote.is_settled:
            return Failed(self._id, remote.reason(), remote.cost)
        # After an attempt's end, only a fraction marks a cost as one from midway.
        is_news = remote.fraction is not None or self._has_spent
        return Progress(self._id, remote.fraction or 0.0, cost=remote.cost) if is_news else None

    # The way through an attempt

    async def _follow(self) -> None:
        remote = self._remote
        if not (remote.task_id or remote.is_settled):
            await self._begin()
        elif not remote.is_settled:  # the run may have been saved a moment behind the exchange
            await self._emit(remote.question() or Progress(self._id))
            await self._watch()
        if remote.is_settled and self._is_wanted:
            await self._get_the_rest()
            for event in remote.ending():
                await self._emit(event)

    async def _begin(self) -> None:
        try:
            part = self._prompt()
            trouble = await self._send(part)
            if trouble and self._may_dislike_context(trouble):
                self.conversation.continues = None
                trouble = await self._send(part) if self._is_wanted else trouble
        except Fault as fault:
            trouble = fault
        if trouble and not (self._remote.task_id or self._remote.is_settled):
            await self._fail(trouble, trouble.cause)
        elif self._is_wanted and await self._rest(trouble):
            await self._watch()

    def _prompt(self) -> Json:
        try:
            given = self._context.prompt(self.conversation.start)
        except Exception as error:
            raise Fault(withheld(error, self._id), "caller") from None
        try:
            return part_of(given, "the prompt")
        except InputError as error:
            raise Fault(str(error), "caller") from None

    async def _send(self, part: Json) -> Fault | None:
        try:
            params = self.conversation.request(part, self._modes, readable, self._streams)
        except InputError as error:  # an input that this agent cannot read
            return Fault(str(error), "refused")
        self._awaits_id = True
        return await self._make("send", params)

    def _may_dislike_context(self, fault: Fault) -> bool:
        """An agent may have forgotten a conversation, which is no reason to give its step away."""
        is_in_doubt = self.conversation.continues and not self._remote.task_id
        return bool(is_in_doubt) and fault.cause == "refused" and not fault.shuts_out

    async def _watch(self) -> None:
        """Poll, and send any answer. The end of a stream is no result, so this follows one too."""
        remote, refusal = self._remote, None
        gives_up_s = answer_is_due_s = math.inf
        while True:
            if is_reply := bool(remote.answer) and self._id in self._context.unsent:
                trouble = refusal = await self._reply()
            else:
                trouble = await self._poll()
            fault, now_s = trouble or (refusal if remote.answer else None), time.monotonic()
            if fault is None or self._needs_person or (fault.shuts_out and not remote.answer):
                gives_up_s = answer_is_due_s = math.inf  # the run's stall limit ends this wait
            elif fault.cause == "busy" and now_s < answer_is_due_s:
                gives_up_s = math.inf
                answer_is_due_s = min(answer_is_due_s, now_s + _ANSWER_PATIENCE_S)
            elif fault.cause != "busy" and (is_reply or now_s < gives_up_s):
                gives_up_s = min(gives_up_s, now_s + self._context.reconnect_ms / 1000)
            elif trouble and not trouble.shuts_out:
                return await self._fail(trouble, "lost")
            else:  # the agent is there, and will not have this answer
                reason = f"{remote.reason()} (the answer was not accepted: {fault})"
                return await self._emit(Waiting(self._id, reason))
            if not await self._rest(trouble):
                return

    async def _get_the_rest(self) -> None:
        """The stored task may hold an answer, a reason, or chunks sent between two streams."""
        remote, whole = self._remote, self.conversation.about_task()
        is_polled = self._has_seen_task and not self._has_seen_history
        if remote.may_lack_answer and not self._has_seen_history:
            await self._retry("get", whole, self._context.reconnect_ms, is_needed=True)
        elif is_polled and remote.state in (State.FAILED, State.REJECTED):
            if not remote.status_text:
                await self._retry("get", whole, _BLIP_MS)
        elif self.conversation.replies and not self._has_seen_task:
            await self._retry("get", self.conversation.poll(), _BLIP_MS)

    async def _fail(self, fault: Fault, cause: str) -> None:
        remote, wait_ms = self._remote, fault.retry_after_ms
        if remote.cost is not None:  # a report from midway, and no final bill
            await self._emit(Progress(self._id, remote.fraction, cost=remote.cost))
        reason, draft = str(fault), remote.content.draft()
        await self._emit(Failed(self._id, reason, None, draft, cause=cause, retry_after_ms=wait_ms))

    # Calls

    async def _reply(self) -> Fault | None:
        self._context.unsent.discard(self._id)
        params = self.conversation.reply(self._modes, self._streams)
        trouble = await self._make("send", params)
        if not self._remote.answer:
            self._pause_s = _FIRST_PAUSE_S
        elif trouble and trouble.cause == "busy":
            self._context.unsent.add(self._id)
        return trouble

    async def _poll(self) -> Fault | None:
        remote, was_waiting = self._remote, self._remote.is_waiting
        trouble = await self._make("get", self.conversation.poll())
        if trouble is None:  # an answer that is still here has not moved the task
            self._context.unsent.add(self._id)
        if remote.is_waiting and not (was_waiting or remote.status_text):
            await self._make("get", self.conversation.about_task())  # its history may say why
            if question := remote.question():
                await self._emit(question)
        return trouble

    async def _retry(
        self, verb: Verb, params: Json, patience_ms: float, *, is_needed: bool = False
    ) -> Fault | None:
        """Call until the agent answers. Its work is over, so a wait within patience is no stall."""
        self._pause_s, gives_up_s = _FIRST_PAUSE_S, time.monotonic() + patience_ms / 1000
        await self._emit(Progress(self._id))
        while trouble := await self._make(verb, params):
            pause_s = self._next_pause_s(trouble)
            is_final = isinstance(trouble, _ErrorResponse) and not trouble.shuts_out
            is_too_long = (trouble.retry_after_ms or 0.0) > patience_ms
            if trouble.shuts_out and is_needed:  # the run's stall limit ends this wait
                gives_up_s = time.monotonic() + pause_s + patience_ms / 1000
            elif is_final or is_too_long or time.monotonic() > gives_up_s:
                break
            else:
                await self._emit(Progress(self._id))
            await asyncio.sleep(pause_s)
        return trouble

    async def _make(self, verb: Verb, params: Json) -> Fault | None:
        """Make one call, and pass on what it brings. What went wrong is returned, not raised."""
        trouble: Fault | None = Fault("the agent sent no response")
        try:
            async with AsyncExitStack() as stack:
                responses = self._context.transport(self._endpoint.call(verb, params))
                if isinstance(responses, AsyncGenerator):
                    stack.push_async_callback(responses.aclose)
                async for response in responses:
                    await self._hear(response, verb == "send", "historyLength" not in params)
                    trouble = None
                    # A stream may stay open while its task waits, and even after it has ended.
                    if self._remote.is_settled or self._remote.is_waiting or not self._is_wanted:
                        break
        except Fault as fault:
            return fault
        except Exception as error:
            cause = "unreachable" if has_not_connected(error) else "lost"
            return Fault(withheld(error, self._id), cause)
        finally:
            self._awaits_id = False
        return trouble

    async def _hear(self, given: object, to_answer: bool, has_history: bool) -> None:
        remote = self._remote
        try:
            response = read_response(given)
            error = _ErrorResponse(response.error, response.cause, response.code)
            if response.kind == "error" and self._may_dislike_context(error):
                raise error
            events = remote.hear(response, to_answer=to_answer)
        except InputError as unreadable:
            raise Fault(str(unreadable)) from None
        if response.kind == "error":
            raise error
        self._has_seen_task = response.kind == "task"
        self._has_seen_history = self._has_seen_task and has_history
        if self._awaits_id:
            self._awaits_id = False
            await self._context.save()
        for event in events if self._is_wanted and not remote.is_settled else ():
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
        if event.output is None and not (has_advanced or self._has_spent):
            return Progress(self._id)
        self._fraction = self._fraction if fraction is None else fraction
        self._cost = self._cost if cost is None else cost
        return Progress(self._id, fraction, cost=cost, output=event.output)

    @property
    def _has_spent(self) -> bool:
        cost = self._remote.cost
        return cost is not None and cost > self._cost * (1.0 + _LEAST_NEWS)

    @property
    def _needs_person(self) -> bool:
        return self._remote.is_waiting and not self._remote.answer

    async def _rest(self, trouble: Fault | None) -> bool:
        """Pause, and say whether to call again. A question is watched while other work goes on."""
        until_s = time.monotonic() + self._next_pause_s(trouble)
        while not self._remote.is_settled:
            if self._needs_person and self._context.run.status != "running":
                break
            if (left_s := until_s - time.monotonic()) <= 0:
                return True
            await asyncio.sleep(min(left_s, _FIRST_PAUSE_S) if self._needs_person else left_s)
        return False

    def _next_pause_s(self, trouble: Fault | None) -> float:
        longest_s = _LONGEST_BACKOFF_S if trouble and trouble.shuts_out else _LONGEST_PAUSE_S
        pause_s = min(self._pause_s, longest_s)
        self._pause_s = pause_s * _PAUSE_GROWTH
        # Halfway to any stall at the latest, so that news which would put it off is seen in time.
        stalls_in_s = (self._context.run.wake_at_ms or math.inf) / 1000 - time.time()
        asked_s = (trouble.retry_after_ms or 0.0) / 1000 if trouble else 0.0
        return max(min(pause_s, max(stalls_in_s, _FIRST_PAUSE_S) / 2), asked_s)
