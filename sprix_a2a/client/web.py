"""The transport of `Dispatcher.connect`, which calls only the servers that its user has listed."""

import ssl
from collections.abc import AsyncIterator, Mapping
from json import dumps
from typing import Any

from ..cards.profile import AgentCardProfile
from .calls import Call, Fault
from .connection import Origin, origin_of, request
from .discovery import endpoint_at
from .endpoints import Endpoint
from .headers import HeaderSource
from .table import ListedAgent

# Enough for a large file in base64, and no threat to a worker's memory.
_LARGEST_REPLY = 32 * 2**20
# A get or a cancel is answered at once. A send may be quiet until the run's stall limit.
_QUIET_S = 30.0


class Web:
    """No error of its making shows a header's value, or a URL that may hold a password."""

    def __init__(
        self, listed: Mapping[str, ListedAgent], shared_headers: Mapping[Origin, HeaderSource]
    ) -> None:
        self._listed, self._shared_headers = listed, shared_headers
        self._proxies = {each.origin: each.proxy for each in listed.values()}
        self.tls = ssl.create_default_context()

    def endpoint_of(self, profile: AgentCardProfile) -> Endpoint:
        agent_id = profile.agent.agent_id
        if listed := self._listed.get(agent_id):
            endpoint = endpoint_at(profile, listed.url)
            endpoint.headers, endpoint.meter = listed.headers, listed.meter
            return endpoint
        # It was added later. An id that is a URL says where it is.
        endpoint = endpoint_at(profile, agent_id) if origin_of(agent_id) else Endpoint.of(profile)
        origin = origin_of(endpoint.interface.url)
        endpoint.headers = self._shared_headers.get(origin) if origin else None
        return endpoint

    async def __call__(self, call: Call) -> AsyncIterator[Any]:
        origin, listed = origin_of(call.url), self._listed.get(call.agent_id)
        if not origin or not (origin in self._proxies or origin == origin_of(call.agent_id)):
            raise Fault("its card names a server that was not listed", "refused")
        proxy = listed.proxy if listed else self._proxies.get(origin)
        headers = {"Content-Type": "application/json", "Accept": "application/json"} | call.headers
        quiet_s = None if "message" in call.params else _QUIET_S
        body = dumps(call.body).encode()
        async with request(call.url, headers, body, self.tls, quiet_s, proxy) as reply:
            chunks = reply.read(_LARGEST_REPLY)
            async for response in call.read(reply.status, reply.headers, chunks):
                yield response
