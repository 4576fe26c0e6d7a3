"""A transport for `Dispatcher` on httpx alone. Copy this file.

Credentials belong on the client, as its `auth` or `headers`, or by agent in `call.headers`.
"""

from collections.abc import AsyncIterator, Collection
from typing import Any

import httpx

from sprix_a2a import Call

# An agent may think for long before it says anything. Leave that to the run's `stall_after_ms`.
FOR_A_SEND, FOR_THE_REST = httpx.Timeout(None, connect=5), httpx.Timeout(30, connect=5)


def origin(url: str) -> tuple[str, bytes]:
    return httpx.URL(url).scheme, httpx.URL(url).netloc


async def transport(
    http: httpx.AsyncClient, urls: Collection[str], call: Call
) -> AsyncIterator[Any]:
    """Give the first two with `functools.partial`. Only the servers of `urls` are ever called."""
    if origin(call.url) not in map(origin, urls):
        raise ConnectionError(f"the card of {call.agent_id!r} names a server that we do not know")
    timeout = FOR_A_SEND if "message" in call.params else FOR_THE_REST
    options: Any = {"json": call.body, "headers": call.headers, "timeout": timeout}
    try:
        async with http.stream("POST", call.url, **options) as got:
            async for response in call.read(got.status_code, got.headers, got.aiter_bytes()):
                yield response
    except (httpx.ConnectError, httpx.ConnectTimeout) as error:
        raise ConnectionError(str(error)) from error
