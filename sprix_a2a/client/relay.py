"""What the run and the caller get to see of one remote task."""

import asyncio
import math
import time
from collections.abc import Sequence
from dataclasses import replace

from sprix_sage import Completed, Failed, Progress, Waiting

from ..wire.conversation import Conversation
from ..wire.parts import parts_of, plain_text
from ..wire.remote import RunEvent
from ..wire.responses import State
from ..wire.text import TextStream
from .context import Context

# A report that moves its fraction or its cost by less is only a sign of life. Each of the others
# has the run decided and saved, so their number must not grow with the length of a stream.
_LEAST_CHANGE = 0.01
# A transport that never waits would hold up the event loop. This many responses take a few ms.
_RESPONSES_PER_TURN = 64


class EventRelay:
    """Only a change of state, cost or fraction becomes an event, and so a record and a save."""

    def __init__(self, conversation: Conversation, context: Context) -> None:
        self._start, self._remote, self._context = conversation.start, conversation.remote, context
        self._id, self._content = self._start.attempt_id, self._remote.content
        self.queue: asyncio.Queue[RunEvent | None] = asyncio.Queue()
        self.is_wanted = False  # whether the run is listening
        self._may_be_waiting = bool(self._remote.task_id)  # as the run sees it
        self._fraction = self._cost = -math.inf  # as last passed on
        self._chunks, self._responses = self._content.chunks, 0
        if context.on_text and not self._content.text_stream:
            self._content.stream_text(TextStream(self._content.secrets))

    def listen(self) -> None:
        """An answer has an attempt followed again, with nothing left over from the last time."""
        self.queue, self.is_wanted = asyncio.Queue(), True

    async def emit(self, event: RunEvent) -> None:
        if self._post(event):
            await self.queue.join()  # so that a slow judge holds the stream back

    def post_all(self, events: Sequence[RunEvent]) -> None:
        for event in events:
            self._post(self._thinned(event))

    async def pass_on(self, events: Sequence[RunEvent]) -> None:
        """What one response brought to a task that is under way."""
        if self.is_wanted and self._context.on_text and self._content.text_stream:
            await self._context.show(self._start, self._content.text_stream.take())
        for event in events:
            await self.emit(self._thinned(event))
        self._responses += 1
        if self._responses % _RESPONSES_PER_TURN == 0:
            await asyncio.sleep(0)

    async def finish(self) -> None:
        for event in self._remote.ending():
            if isinstance(event, Completed) and self._content.text_stream:
                await self._show_the_rest(self._content.text_stream, event)
            await self.emit(event)

    def heartbeat(self, has_progressed: bool = False) -> None:
        has_progressed |= self._chunks != self._content.chunks
        self._chunks = self._content.chunks
        if self.is_wanted:
            self._context.run.heartbeat(self._id, time.time() * 1000, has_progressed=has_progressed)

    def late_cost(self) -> RunEvent | None:
        """What the agent has said of its cost, for a run that has already ended the attempt."""
        remote = self._remote
        if remote.cost is None:
            return None
        if remote.is_billed and remote.state is State.COMPLETED:
            return Completed(self._id, cost=remote.cost)
        if remote.is_billed and remote.is_settled:
            return Failed(self._id, remote.reason(), remote.cost)
        # After an attempt's end, only a fraction marks a cost as one from midway.
        is_new = remote.fraction is not None or self._has_spent
        return Progress(self._id, remote.fraction or 0.0, cost=remote.cost) if is_new else None

    def _post(self, event: RunEvent) -> bool:
        is_bare = (
            isinstance(event, Progress) and event.fraction is event.cost is event.output is None
        )
        if is_bare and not self._may_be_waiting:
            self.heartbeat()
        elif self.is_wanted:
            self._may_be_waiting = isinstance(event, Waiting)
            self.queue.put_nowait(event)
            return True
        return False

    async def _show_the_rest(self, stream: TextStream, result: Completed) -> None:
        shown = stream.shown
        piece, begins_again = stream.finish(plain_text(parts_of(result.output)))
        if begins_again:  # a caller knows that by a `start` which differs from the last
            withdrawn = {"artifacts": [{"artifactId": "withdrawn", "parts": [{"text": shown}]}]}
            self._start = replace(self._start, partial=withdrawn)
        await self._context.show(self._start, piece)

    def _thinned(self, event: RunEvent) -> RunEvent:
        if not isinstance(event, Progress):
            return event
        fraction, cost = self._remote.fraction, self._remote.cost
        has_advanced = fraction is not None and fraction >= self._fraction + _LEAST_CHANGE
        if event.output is None and not (has_advanced or self._has_spent):
            return event if event.fraction is event.cost is None else Progress(self._id)
        if self.is_wanted:
            self._fraction = self._fraction if fraction is None else fraction
            self._cost = self._cost if cost is None else cost
        return Progress(self._id, fraction, cost=cost, output=event.output)

    @property
    def _has_spent(self) -> bool:
        cost = self._remote.cost
        return cost is not None and cost > self._cost * (1.0 + _LEAST_CHANGE)
