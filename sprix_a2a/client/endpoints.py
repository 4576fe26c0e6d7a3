"""The agents that a dispatcher can call, and how it calls each."""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from sprix_sage import Agent, InputError, Start
from sprix_sage.model.text import printable, some
from sprix_sage.model.value import Json

from ..cards.interfaces import Interface
from ..cards.profile import AgentCardProfile
from ..wire.requests import CURRENT, LEGACY, dialect_of
from .calls import Call, Verb
from .headers import HeaderSource

CostMeter = Callable[[Any], float | None]

_METHODS: dict[Verb, dict[str, str]] = {
    "send": {LEGACY: "message/send", CURRENT: "SendMessage"},
    "stream": {LEGACY: "message/stream", CURRENT: "SendStreamingMessage"},
    "get": {LEGACY: "tasks/get", CURRENT: "GetTask"},
    "cancel": {LEGACY: "tasks/cancel", CURRENT: "CancelTask"},
}
_EXTENSION_HEADERS = {LEGACY: "X-A2A-Extensions", CURRENT: "A2A-Extensions"}
_HTTP = re.compile(r"https?://.", re.IGNORECASE)


@dataclass(slots=True)
class Endpoint:
    """An A2A agent, and the one interface of its card that gives the URL, tenant and version."""

    profile: AgentCardProfile
    interface: Interface
    protocol: str
    streams: bool  # as its card says, until a plain send works where a stream did not
    headers: HeaderSource | None = None
    meter: CostMeter | None = None

    @classmethod
    def of(cls, profile: AgentCardProfile) -> "Endpoint":
        for each in profile.interfaces:
            protocol = dialect_of(each.protocol_version)
            if protocol and each.binding == "JSONRPC" and _HTTP.match(each.url):
                return cls(profile, each, protocol, profile.streams)
        offered = [f"{i.binding} {i.protocol_version} at {i.url}" for i in profile.interfaces]
        raise InputError(
            f"the card of {profile.agent.agent_id!r} has no JSON-RPC interface of protocol 0.2, "
            f"0.3 or 1.x at an HTTP address; it offers {printable(some(offered)) or 'none'}"
        )

    @property
    def tenant(self) -> str | None:
        return self.interface.tenant if self.protocol == CURRENT else None

    def call(self, verb: Verb, params: Json, own_headers: dict[str, str]) -> Call:
        headers = {"A2A-Version": self.interface.protocol_version}
        if verb == "stream":
            headers["Accept"] = "text/event-stream"
        if self.profile.extensions:
            headers[_EXTENSION_HEADERS[self.protocol]] = ",".join(self.profile.extensions)
        agent_id, method = self.profile.agent.agent_id, _METHODS[verb][self.protocol]
        url, streams = self.interface.url, verb == "stream"
        return Call(agent_id, url, method, params, headers | own_headers, streams)


class FunctionAgent(NamedTuple):
    agent: Agent
    function: Callable[[Start, Any], Any]
    meter: CostMeter | None


class Endpoints:
    """It also remembers why an agent cannot be called."""

    def __init__(self, endpoint_of: Callable[[AgentCardProfile], Endpoint] = Endpoint.of) -> None:
        self.agents: dict[str, Agent] = {}
        self.usable: dict[str, Endpoint] = {}
        self.functions: dict[str, FunctionAgent] = {}
        self._endpoint_of = endpoint_of
        self._reasons: dict[str, str] = {}

    def add(self, profile: AgentCardProfile) -> None:
        agent_id = profile.agent.agent_id
        try:
            self.usable[agent_id] = self._endpoint_of(profile)
        except InputError as error:
            self._reasons[agent_id] = str(error)
            warnings.warn(f"{error}; it is left out", stacklevel=3)
        else:
            self.agents[agent_id] = profile.agent
            self.functions.pop(agent_id, None)

    def add_function(self, local: FunctionAgent) -> None:
        self.agents[local.agent.agent_id], self.functions[local.agent.agent_id] = local.agent, local

    def find(self, agent_id: str) -> Endpoint:
        if agent_id not in self.usable:
            lack = f"the dispatcher has no profile for the agent {agent_id!r}"
            raise InputError(self._reasons.get(agent_id, lack))
        return self.usable[agent_id]
