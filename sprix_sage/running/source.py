"""The caller's generator of events, with any fault of its own turned into its attempt's failure."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import suppress

from ..model import checks
from ..model.errors import InputError
from ..model.secrets import has_not_connected, withheld
from .actions import Start
from .events import Event, Failed

Execute = Callable[[Start], AsyncIterator[Event]]


class Source:
    def __init__(self, start: Start, execute: Execute) -> None:
        self.start, self._execute = start, execute
        self._events: AsyncIterator[Event] | None = None
        self._has_answered = False

    async def next(self) -> Event | None:
        try:
            if self._events is None:
                self._events = self._execute(self.start)
            event = await anext(self._events)
        except StopAsyncIteration:
            return None
        except Exception as error:
            # A connection that breaks after the agent has answered has lost work that was begun.
            is_refusal = has_not_connected(error) and not self._has_answered
            cause = "unreachable" if is_refusal else "lost"
            return Failed(
                self.start.attempt_id, withheld(error, self.start.attempt_id), cause=cause
            )
        self._has_answered = True
        try:
            return self._checked(event)
        except InputError as error:
            return Failed(self.start.attempt_id, str(error), cause="lost")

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
        if event.attempt_id != self.start.attempt_id:
            checks.refuse("attempt_id", repr(self.start.attempt_id), event.attempt_id)
        return event
