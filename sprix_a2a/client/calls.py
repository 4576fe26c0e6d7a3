"""What passes between the dispatcher and a transport."""

import inspect
import json
from collections.abc import AsyncIterable, AsyncIterator, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from sprix_sage import SageError
from sprix_sage.model import checks

from ..wire.causes import SHUT_OUT, cause_of, retry_after_ms
from ..wire.responses import is_response
from ..wire.sse import server_events

Verb = Literal["send", "stream", "get", "cancel"]


@dataclass(frozen=True, slots=True)
class Call:
    """One JSON-RPC request. Its `url` may come from a card, so a transport should vet it."""

    agent_id: str
    url: str
    method: str
    params: dict[str, Any]
    headers: dict[str, str] = field(repr=False)
    streams: bool  # whether to expect server-sent events

    @property
    def body(self) -> dict[str, Any]:
        """The JSON to post."""
        return {"jsonrpc": "2.0", "id": 1, "method": self.method, "params": self.params}

    async def read(
        self, status: int, headers: Mapping[str, str], chunks: AsyncIterable[bytes]
    ) -> AsyncIterator[Any]:
        """What a transport should yield, or raise, for this HTTP response from any client."""
        headers = {name.lower(): value for name, value in headers.items()}
        if not 200 <= status < 300:  # the body is never read: it may quote the key that it refuses
            if (cause := cause_of(status, "lost")) == "busy":
                after, date = headers.get("retry-after", ""), headers.get("date", "")
                raise AgentBusy(retry_after_ms(after, date))
            raise Fault(f"HTTP {status}", cause, status)
        # An agent may refuse a stream with plain JSON.
        if "text/event-stream" in headers.get("content-type", "").lower():
            async for response in _responses_in(chunks):
                yield response
        else:
            yield parsed(b"".join([chunk async for chunk in chunks]))


async def _responses_in(chunks: AsyncIterable[bytes]) -> AsyncIterator[Any]:
    has_events = has_responses = False
    async for event in server_events(chunks):
        has_events, response = True, None
        if event.is_named:  # a ping, unless it holds a response: some servers name those too
            with suppress(Fault):
                response = parsed(event.data)
            if not is_response(response):
                continue
        if event.data:
            has_responses = True
            yield response or parsed(event.data)
    if has_events and not has_responses:  # unlike an empty stream, it may have started a task
        raise Fault("the stream ended with no response")


async def called(function: Callable[..., Any], *arguments: object) -> Any:
    """Call a user's function, which may be async."""
    result = function(*arguments)
    return await result if inspect.isawaitable(result) else result


def parsed(body: bytes) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        raise Fault("the reply is not JSON") from None


Transport = Callable[[Call], AsyncIterator[Mapping[str, Any]]]


class Fault(SageError):
    """What went wrong with a call, in words that are safe to store."""

    retry_after_ms: float | None = None

    def __init__(self, reason: str, cause: str = "lost", code: int = 0) -> None:
        super().__init__(reason)
        self.cause = cause  # of the attempt's failure, if this was its first send
        self.code = code  # an HTTP status or a JSON-RPC code

    @property
    def shuts_out(self) -> bool:
        """Whether it bars this call only, and says nothing of a task under way."""
        return self.cause in ("busy", "caller") or self.code in SHUT_OUT

    @property
    def is_final(self) -> bool:
        """Whether the agent has heard the call, and would answer a repeat in the same way."""
        return bool(self.code) and self.cause == "refused" and not self.shuts_out


class AgentBusy(Fault):
    """A transport raises this for a 429 or a 503. It costs the agent no trust."""

    def __init__(self, retry_after_ms: float | None = None) -> None:
        super().__init__("the agent is busy", "busy")
        self.retry_after_ms = checks.optional(checks.amount)(retry_after_ms, "retry_after_ms")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.retry_after_ms,)
