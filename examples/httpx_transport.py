"""A transport for `Dispatcher` on httpx alone. Copy this file.

It is for what `Dispatcher.connect` lacks, such as client certificates or pooled connections. Give
those to `client`, and set headers by agent in `call.headers`.
"""

from collections.abc import AsyncIterator, Collection
from typing import Any

import httpx

from sprix_a2a import AgentBusy, Call

# An agent may think for long before it says anything. Leave that to the run's `stall_after_ms`.
FOR_A_SEND, FOR_THE_REST = (httpx.Timeout(s, connect=5, pool=5) for s in (None, 30))


def client(**options: Any) -> httpx.AsyncClient:
    """Each stream holds a connection, so httpx's usual limit of 100 would hold up the rest."""
    return httpx.AsyncClient(limits=httpx.Limits(max_connections=None), **options)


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
    except httpx.PoolTimeout as error:  # in a client with a limit; nothing has been sent
        raise AgentBusy() from error
