"""Finding each listed agent's card. The listed address is the truth, and the card is a hint."""

import asyncio
import ssl
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any
from urllib.parse import quote, urlsplit

from sprix_sage import InputError

from ..cards.profile import AgentCardProfile, profile_from_agent_card
from ..wire.requests import CURRENT
from ..wire.secrets import Secrets
from .calls import Fault, parsed
from .connection import origin_of, request
from .endpoints import Endpoint
from .table import ListedAgent, profile_for

# Where protocols 0.3 and 1.0 serve a card, and where 0.2 did.
_CARD_PATHS = "/.well-known/agent-card.json", "/.well-known/agent.json"
# A card is a few kB, and takes a moment. Anything far beyond that is no card.
_LARGEST_CARD, _CARD_S = 2**20, 15.0
# Well under the 256 open files that some systems allow a process.
_CARDS_AT_ONCE = 64
# What RFC 3986 allows in a path and a query, and escapes that are already there.
_URL_SAFE = "/?:@!$&'()*+,;=%"


def find_profiles(
    agents: Mapping[str, ListedAgent], tls: ssl.SSLContext
) -> dict[str, AgentCardProfile | str]:
    """Each agent's profile, or why it has none. The caller may be inside an event loop."""

    async def one(name: str, turns: asyncio.Semaphore) -> AgentCardProfile | str:
        try:
            async with turns:
                card = await asyncio.wait_for(_find_card(name, agents[name], tls), _CARD_S)
        except asyncio.TimeoutError:
            return f"no card came in {_CARD_S:g} s"
        except Fault as fault:
            return str(fault)
        profile = profile_for(name, agents[name], card)
        if profile.agent.skills:
            return profile
        reasons = "; ".join(dict.fromkeys(profile.unusable_skills.values()))
        lack = "it lists none, so name them under skills in Dispatcher.connect"
        return f"its card has no usable skill: {reasons or lack}"

    async def every() -> list[AgentCardProfile | str]:
        turns = asyncio.Semaphore(_CARDS_AT_ONCE)
        return await asyncio.gather(*(one(name, turns) for name in agents))

    with ThreadPoolExecutor(1) as thread:
        return dict(zip(agents, thread.submit(asyncio.run, every()).result()))


def endpoint_at(profile: AgentCardProfile, listed_url: str) -> Endpoint:
    """The card's path, at the listed scheme, host and port, whichever ones the card names."""
    origin = origin_of(listed_url)
    own_first = sorted(profile.interfaces, key=lambda each: origin_of(each.url) != origin)
    moved = [replace(each, url=_root(listed_url) + _path(each.url)) for each in own_first]
    return Endpoint.of(replace(profile, interfaces=tuple(moved)))


async def _find_card(name: str, listed: ListedAgent, tls: ssl.SSLContext) -> Any:
    faults: list[Fault] = []
    for place, is_at_root in _places(listed.url):
        try:
            card = await _fetch(place, listed, tls)
            profile = profile_from_agent_card(card, agent_id=name, skills=["any"])
            path = _path(endpoint_at(profile, listed.url).interface.url)
        except Fault as fault:
            faults.append(fault)
            if not fault.code and fault.cause != "lost":  # no other path would do better
                break
        except InputError as error:
            faults.append(Fault(str(error)))
        else:
            if not is_at_root or path.rstrip("/") == _path(listed.url).rstrip("/"):
                return card if "skills" in listed.options else _with_skills(card)
            faults.append(Fault(f"the card at its origin's root is for the path {path!r}"))
    raise next((fault for fault in faults if fault.code not in (404, 405)), faults[0])


def _places(url: str) -> Iterator[tuple[str, bool]]:
    """Where to look, and whether a card from there may be another agent's."""
    if url.endswith(".json"):
        yield url, False
        return
    yield from ((url.rstrip("/") + path, False) for path in _CARD_PATHS)
    yield url, False
    if urlsplit(url).path.strip("/"):
        yield from ((_root(url) + path, True) for path in _CARD_PATHS)


async def _fetch(place: str, listed: ListedAgent, tls: ssl.SSLContext) -> Any:
    own = await listed.headers.get() if listed.headers else {}
    headers = {"Accept": "application/json", "A2A-Version": CURRENT} | own
    async with request(place, headers, None, tls, None, listed.proxy) as reply:
        if reply.status == 200:
            card = parsed(b"".join([chunk async for chunk in reply.read(_LARGEST_CARD)]))
            # Parts of a card are stored. A cookie is left in, as it may name the card's path.
            secrets = Secrets()
            secrets.add({name: held for name, held in own.items() if name.lower() != "cookie"})
            return secrets.data(card)
    is_redirect = reply.status // 100 == 3
    hint = ", and only a 307 or 308 within its origin is followed" if is_redirect else ""
    raise Fault(f"its card gave HTTP {reply.status}{hint}", code=reply.status)


def _with_skills(card: Mapping[str, Any]) -> Mapping[str, Any]:
    """Protobuf leaves an empty list out."""
    return card if isinstance(card.get("skills"), list) else {**card, "skills": []}


def _root(url: str) -> str:
    return "{}://{}".format(*urlsplit(url)[:2])


def _path(url: str) -> str:
    """With any query. A card's URL may be a bare path, or lack its scheme."""
    is_bare_host = "://" not in url and ":" in url.partition("/")[0]
    try:
        parts = urlsplit("//" * is_bare_host + url)
    except ValueError:
        return "/"
    path = "/" + parts.path.removeprefix("/") + "?" * bool(parts.query) + parts.query
    return quote(path, _URL_SAFE, errors="replace")
