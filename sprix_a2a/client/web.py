"""The transport of `Dispatcher.from_urls`, which calls only the servers that its user has named."""

import asyncio
import re
import ssl
from collections.abc import AsyncIterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from json import dumps
from typing import Any
from urllib.parse import urlsplit

from sprix_sage import InputError
from sprix_sage.model import checks

from ..cards.profile import AgentCardProfile, profile_from_agent_card
from .calls import Call, Endpoint, Fault, parsed
from .connection import Origin, origin_of, request
from .secrets import blanking

# Where protocols 0.3 and 1.0 serve a card, and where 0.2 did.
_CARD_PATHS = "/.well-known/agent-card.json", "/.well-known/agent.json"
# A card is a few kB, and takes a moment. Anything far beyond that is no card.
_LARGEST_CARD, _CARD_S = 2**20, 15.0
# Enough for a large file in base64, and no threat to a worker's memory.
_LARGEST_REPLY = 32 * 2**20
# A get or a cancel is answered at once. A send may be quiet until the run's stall limit.
_QUIET_S = 30.0
# Well under the 256 open files that some systems allow a process.
_CARDS_AT_ONCE = 64
# RFC 9110, sections 5.1 and 5.5.
_NAME, _VALUE = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+"), re.compile(r"[\t -~]*")


class Web:
    """No error of its making shows a header's value, or a URL that may hold a password."""

    def __init__(self, urls: Sequence[str], headers: Mapping[str, Mapping[str, str]] | None):
        if not isinstance(urls, (list, tuple)) or not urls:
            raise InputError("urls must be a list of at least one URL")
        self._origins = {url: _check_url(url, f"urls[{n}]") for n, url in enumerate(urls)}
        checks.distinct(urls, "urls")
        self._headers: dict[str | Origin, dict[str, str]] = {}
        if not isinstance(headers, Mapping | None):
            raise InputError("headers must map each URL to its headers")
        for url, given in (headers or {}).items():
            origin = _check_url(url, "each key of headers")
            is_origin = urlsplit(url).path in ("", "/") and origin in self._origins.values()
            if not (is_origin or url in self._origins):
                raise InputError(f"headers names {url!r}, which is none of urls or their origins")
            self._headers[origin if is_origin else url] = _check_headers(given, url)
        self._tls = ssl.create_default_context()

    async def __call__(self, call: Call) -> AsyncIterator[Any]:
        origin, named = origin_of(call.url), origin_of(call.agent_id)
        if origin is None or origin not in ([named] if named else self._origins.values()):
            raise Fault("its card names a server that was not listed", "refused")
        own = self._headers_of(call.agent_id, origin)
        headers = {"Content-Type": "application/json", "Accept": "application/json"} | call.headers
        quiet_s = None if "message" in call.params else _QUIET_S
        body, without_secrets = dumps(call.body).encode(), blanking(own)
        async with request(call.url, headers | own, body, self._tls, quiet_s) as reply:
            async for response in call.read(
                reply.status, reply.headers, reply.read(_LARGEST_REPLY)
            ):
                yield without_secrets(response)

    def profiles(self) -> dict[str, AgentCardProfile | str]:
        """For each URL its profile, or why it has none. The caller may be inside an event loop."""

        async def one(url: str, turns: asyncio.Semaphore) -> AgentCardProfile | str:
            try:
                async with turns:
                    return self._profile(url, await asyncio.wait_for(self._card(url), _CARD_S))
            except asyncio.TimeoutError:
                return f"no card came in {_CARD_S:g} s"
            except (Fault, InputError) as error:
                return str(error)

        async def every() -> list[AgentCardProfile | str]:
            turns = asyncio.Semaphore(_CARDS_AT_ONCE)
            return await asyncio.gather(*(one(url, turns) for url in self._origins))

        with ThreadPoolExecutor(1) as thread:
            return dict(zip(self._origins, thread.submit(asyncio.run, every()).result()))

    async def _card(self, url: str) -> Any:
        headers = {"Accept": "application/json"} | self._headers_of(url, self._origins[url])
        places = [url] if url.endswith(".json") else [url.rstrip("/") + p for p in _CARD_PATHS]
        for place in places:
            async with request(place, headers, None, self._tls, quiet_s=None) as reply:
                if reply.status == 200:
                    return parsed(b"".join([chunk async for chunk in reply.read(_LARGEST_CARD)]))
            if reply.status != 404:
                break
        hint = ", and no redirect is followed" if reply.status // 100 == 3 else ""
        raise Fault(f"its card gave HTTP {reply.status}{hint}")

    def _profile(self, url: str, card: Any) -> AgentCardProfile:
        profile = profile_from_agent_card(card, agent_id=url)
        offered = Endpoint.of(profile).interface.url
        own = [each for each in profile.interfaces if origin_of(each.url) == self._origins[url]]
        if not own:
            raise InputError(f"its card says to call {offered!r}, which is another origin")
        if not profile.agent.skills:
            reasons = "; ".join(dict.fromkeys(profile.unusable_skills.values()))
            raise InputError(f"its card has no usable skill: {reasons or 'it lists none'}")
        return Endpoint.of(replace(profile, interfaces=tuple(own))).profile

    def _headers_of(self, agent_id: str, origin: Origin) -> dict[str, str]:
        return self._headers.get(agent_id, self._headers.get(origin, {}))


def _check_url(url: Any, field: str) -> Origin:
    if not isinstance(url, str) or (origin := origin_of(url)) is None:
        raise InputError(f"{field} must be an http or https URL, in ASCII and with no spaces")
    if "@" in urlsplit(url).netloc or "?" in url or "#" in url:
        raise InputError(
            f"{field} must have no password, query or fragment, since it becomes an agent's id "
            "and is stored; give credentials in headers"
        )
    return origin


def _check_headers(given: Any, url: str) -> dict[str, str]:
    if not isinstance(given, Mapping):
        raise InputError(f"the headers of {url!r} must map names to values")
    for name, value in given.items():
        if not (isinstance(name, str) and _NAME.fullmatch(name)):
            raise InputError(f"the headers of {url!r} have a name that HTTP does not allow")
        if not (isinstance(value, str) and _VALUE.fullmatch(value)):
            raise InputError(
                f"the header {name!r} of {url!r} must be a string of ASCII, with no line break"
            )
    return dict(given)
