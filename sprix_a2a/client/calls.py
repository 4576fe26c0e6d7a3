"""What passes between the dispatcher and a transport, and where each agent is called."""

import json
import re
import warnings
from collections.abc import AsyncIterable, AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from sprix_sage import InputError, SageError
from sprix_sage.model import checks
from sprix_sage.model.text import printable, some

from ..cards.interfaces import Interface
from ..cards.profile import AgentCardProfile
from ..wire.causes import SHUT_OUT, cause_of, retry_after_ms
from ..wire.parts import Json
from ..wire.requests import CURRENT, LEGACY, dialect_of
from ..wire.sse import data_of_events

Verb = Literal["send", "stream", "get", "cancel"]

_METHODS: dict[Verb, dict[str, str]] = {
    "send": {LEGACY: "message/send", CURRENT: "SendMessage"},
    "stream": {LEGACY: "message/stream", CURRENT: "SendStreamingMessage"},
    "get": {LEGACY: "tasks/get", CURRENT: "GetTask"},
    "cancel": {LEGACY: "tasks/cancel", CURRENT: "CancelTask"},
}
_EXTENSION_HEADERS = {LEGACY: "X-A2A-Extensions", CURRENT: "A2A-Extensions"}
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
        if not 200 <= status < 300:  # the body is never read: it may quote the key that it refuses
            if (cause := cause_of(status, "lost")) == "busy":
                after, date = headers.get("retry-after", ""), headers.get("date", "")
                raise AgentBusy(retry_after_ms(after, date))
            raise Fault(f"HTTP {status}", cause, status)
        # An agent may refuse a stream with plain JSON.
        if "text/event-stream" in headers.get("content-type", "").lower():
            async for data in data_of_events(chunks):
                yield parsed(data)
        else:
            yield parsed(b"".join([chunk async for chunk in chunks]))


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
        return self.cause == "busy" or self.code in SHUT_OUT


class AgentBusy(Fault):
    """A transport raises this for a 429 or a 503. It costs the agent no trust."""

    def __init__(self, retry_after_ms: float | None = None) -> None:
        super().__init__("the agent is busy", "busy")
        self.retry_after_ms = checks.optional(checks.amount)(retry_after_ms, "retry_after_ms")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.retry_after_ms,)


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
        if verb == "stream":
            headers["Accept"] = "text/event-stream"
        if self.profile.extensions:
            headers[_EXTENSION_HEADERS[self.protocol]] = ",".join(self.profile.extensions)
        agent_id, method = self.profile.agent.agent_id, _METHODS[verb][self.protocol]
        return Call(agent_id, self.interface.url, method, params, headers, verb == "stream")


class Endpoints:
    """The agents that a dispatcher can call, and why it cannot call the others."""

    def __init__(self) -> None:
        self.usable: dict[str, Endpoint] = {}
        self._reasons: dict[str, str] = {}

    def add(self, profile: AgentCardProfile) -> None:
        agent_id = profile.agent.agent_id
        try:
            self.usable[agent_id] = Endpoint.of(profile)
        except InputError as error:
            self._reasons[agent_id] = str(error)
            warnings.warn(f"{error}; it is left out", stacklevel=3)

    def find(self, agent_id: str) -> Endpoint:
        if agent_id not in self.usable:
            lack = f"the dispatcher has no profile for the agent {agent_id!r}"
            raise InputError(self._reasons.get(agent_id, lack))
        return self.usable[agent_id]
