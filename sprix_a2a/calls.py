"""What passes between the dispatcher and a transport, and where each agent is called."""

import json
import re
from collections.abc import AsyncIterable, AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from sprix_sage import InputError, SageError
from sprix_sage.model import checks
from sprix_sage.model.text import printable, some

from .cards.interfaces import Interface
from .cards.profile import AgentCardProfile
from .wire.parts import Json
from .wire.requests import CURRENT, LEGACY, dialect_of
from .wire.sse import data_of_events

Verb = Literal["send", "stream", "get", "cancel"]

_METHODS: dict[Verb, dict[str, str]] = {
    "send": {LEGACY: "message/send", CURRENT: "SendMessage"},
    "stream": {LEGACY: "message/stream", CURRENT: "SendStreamingMessage"},
    "get": {LEGACY: "tasks/get", CURRENT: "GetTask"},
    "cancel": {LEGACY: "tasks/cancel", CURRENT: "CancelTask"},
}
_EXTENSION_HEADERS = {LEGACY: "X-A2A-Extensions", CURRENT: "A2A-Extensions"}
_BUSY_STATUSES = (429, 503)
# A gateway that timed out, or a server that failed, may have begun the work. These never did.
_UNREACHABLE_STATUSES = (*range(300, 500), 501, 502)
_HTTP = re.compile(r"https?://.", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Call:
    """One JSON-RPC request. The `url` is the card's word, so a transport should vet it."""

    agent_id: str
    url: str
    method: str
    params: dict[str, Any]
    headers: dict[str, str]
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
        if status in _BUSY_STATUSES:
            seconds = re.fullmatch("[0-9]{1,9}", headers.get("retry-after", ""))
            raise AgentBusy(int(seconds[0]) * 1000 if seconds else None)
        # An agent may refuse a stream with plain JSON, and under any status.
        if status < 300 and "text/event-stream" in headers.get("content-type", "").lower():
            async for data in data_of_events(chunks):
                yield json.loads(data)
            return
        body = b"".join([chunk async for chunk in chunks])
        if status >= 300 and b'"jsonrpc"' not in body:
            kind = ConnectionError if status in _UNREACHABLE_STATUSES else SageError
            raise kind(f"HTTP {status}")
        yield json.loads(body)


Transport = Callable[[Call], AsyncIterator[Mapping[str, Any]]]


class AgentBusy(SageError):
    """A transport raises this for a 429 or a 503. It costs the agent no trust."""

    def __init__(self, retry_after_ms: float | None = None) -> None:
        super().__init__(retry_after_ms)
        self.retry_after_ms = checks.optional(checks.amount)(retry_after_ms, "retry_after_ms")

    def __str__(self) -> str:
        return "the agent is busy"


class Endpoint(NamedTuple):
    """An agent, and the one interface of its card that gives the URL, tenant and version."""

    profile: AgentCardProfile
    interface: Interface
    protocol: str

    @classmethod
    def of(cls, profile: AgentCardProfile) -> "Endpoint":
        for each in profile.interfaces:
            protocol = dialect_of(each.protocol_version)
            if protocol and each.binding == "JSONRPC" and _HTTP.match(each.url):
                return cls(profile, each, protocol)
        offered = [f"{i.binding} {i.protocol_version} at {i.url}" for i in profile.interfaces]
        raise InputError(
            f"the card of {profile.agent.agent_id!r} has no JSON-RPC interface of protocol 0.2, "
            f"0.3 or 1.x at an HTTP address; it offers {printable(some(offered)) or 'none'}"
        )

    @property
    def tenant(self) -> str | None:
        return self.interface.tenant if self.protocol == CURRENT else None

    def call(self, verb: Verb, params: Json) -> Call:
        if verb == "send" and self.profile.streams:
            verb = "stream"
        headers = {"A2A-Version": self.interface.protocol_version}
        if self.profile.extensions:
            headers[_EXTENSION_HEADERS[self.protocol]] = ",".join(self.profile.extensions)
        agent_id, method = self.profile.agent.agent_id, _METHODS[verb][self.protocol]
        return Call(agent_id, self.interface.url, method, params, headers, verb == "stream")
