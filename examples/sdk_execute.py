"""From a client of the official `a2a-sdk` 1.x to the events that `drive` wants.

New programs should use `Dispatcher` with sdk_transport.py, which also polls, saves and re-attaches.

exchange = Exchange(start, profile, protocol="1.0")  # the SDK translates for a 0.3 agent
return follow(client, exchange, exchange.request(text))

In `resume`, pass `exchange.reply(text)` to answer a question, or None to watch work under way.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from a2a.client import Client, ClientCallContext
from a2a.types import CancelTaskRequest, GetTaskRequest, SendMessageRequest
from a2a.utils.errors import A2AError
from google.protobuf.json_format import MessageToDict, ParseDict

from sprix_a2a import Exchange
from sprix_sage import Completed, Failed, Progress, Waiting

Event = Progress | Waiting | Completed | Failed

# The SDK hangs up on an agent that is quiet for five seconds. Leave that to `stall_after_ms`.
PATIENT = ClientCallContext(timeout=24 * 3600)
POLL_S = 0.5  # between gets, once the stream is gone
POLL_ERRORS = 3  # this many gets in a row fail only if the agent is gone too


async def responses(client: Client, params: Any) -> AsyncIterator[Any]:
    if params:
        request = ParseDict(params, SendMessageRequest())
        async for response in client.send_message(request, context=PATIENT):
            yield MessageToDict(response)


async def follow(client: Client, exchange: Exchange, params: Any) -> AsyncIterator[Event]:
    """Send, and yield events until the task ends or needs a person. If interrupted, cancel it."""
    stream = responses(client, params)
    # Each read is a task of its own, so that a cancel does not cut the stream.
    read, events, errors = asyncio.ensure_future(anext(stream, None)), tuple[Event, ...](), 0
    try:
        try:
            while response := await asyncio.shield(read):
                events = exchange.feed(response)
                read = asyncio.ensure_future(anext(stream, None))
                for event in events:
                    yield event
        except A2AError:
            if not exchange.get_request():
                raise
        # The end of a stream is no result, so ask for the task itself.
        is_waiting = any(isinstance(event, Waiting) for event in events)
        while not (exchange.settled or is_waiting) and (get := exchange.get_request()):
            try:
                task, errors = await client.get_task(ParseDict(get, GetTaskRequest())), 0
                for event in exchange.feed(MessageToDict(task)):
                    is_waiting = isinstance(event, Waiting)
                    yield event
            except A2AError:
                if (errors := errors + 1) >= POLL_ERRORS:
                    raise
            await asyncio.sleep(POLL_S)
    except BaseException:
        with suppress(Exception):  # the agent may be gone, or may have just finished
            if not (exchange.cancel_request() or exchange.settled) and (first := await read):
                exchange.feed(first)  # it brings the id to cancel
            if cancel := exchange.cancel_request():
                await client.cancel_task(ParseDict(cancel, CancelTaskRequest()))
        raise
    finally:
        read.cancel()
