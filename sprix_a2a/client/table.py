"""The table of agents that `Dispatcher.connect` takes. It is checked whole before any call.

An error names the entry and the key, and never shows a value, which might be a secret.
"""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from sprix_sage import InputError
from sprix_sage.model import checks
from sprix_sage.model.text import printable

from ..cards.profile import AgentCardProfile, profile_from_agent_card
from .connection import Origin, Proxy, origin_of
from .endpoints import CostMeter, FunctionAgent
from .headers import HeaderSource

# The keys that go to `profile_from_agent_card`, and what each must be.
_OF_ANY_AGENT = {
    "skills": "a list of names, or a map from each name to the card's id for that skill",
    "skill_scores": "a map from skills to scores from 0 to 1",
    "cost": "a number, 0 or more",
    "latency_ms": "a number, 0 or more",
    "quotes": "a map from skills to a Quote each",
    "permissions": "a list of names",
    "availability": "a number from 0 to 1",
    "load": "a number from 0 to 1",
    "max_concurrent": "a whole number, 0 or more",
}
_OF_A_CARD = {
    "skill_names": "a map from the card's skill ids to names",
    "credentials": "a map from security schemes to lists of scopes; secrets go in headers",
    "extensions": "a list of URIs",
}
_BY_SKILL = "skill_scores", "quotes", "skill_names"
_KEYS = {
    "url": ["url", "headers", "proxy", "meter", *_OF_ANY_AGENT, *_OF_A_CARD],
    "function": ["function", "meter", *_OF_ANY_AGENT],
}
# An unknown key is shown only if it could be a typing slip, and so is no misplaced token.
_LONGEST_KEY = 20


@dataclass(frozen=True, slots=True)
class ListedAgent:
    url: str
    origin: Origin
    headers: HeaderSource | None = None
    proxy: Proxy | None = None
    meter: CostMeter | None = None
    options: Mapping[str, Any] = field(default_factory=dict)  # for `profile_from_agent_card`


def read_table(table: Any) -> dict[str, ListedAgent | FunctionAgent]:
    if not isinstance(table, Mapping) or not table:
        raise InputError("agents must map at least one name to an entry with a url or a function")
    entries = {}
    for name, entry in table.items():
        checks.identifier(name, "each name in agents")
        try:
            entries[name] = _read_entry(name, entry)
        except InputError as error:
            raise InputError(f"the entry {name!r}: {error}") from None
    return entries


def read_urls(urls: Any, headers: Any) -> tuple[dict[str, ListedAgent], dict[Origin, HeaderSource]]:
    """The table of `from_urls`, and the headers that serve any agent at an origin."""
    if not isinstance(urls, (list, tuple)) or not urls:
        raise InputError("urls must be a list of at least one URL")
    origins = [_check_url(url, f"urls[{n}]") for n, url in enumerate(urls)]
    checks.distinct(urls, "urls")
    if not isinstance(headers, Mapping | None):
        raise InputError("headers must map each URL to its headers")
    own: dict[str, HeaderSource] = {}
    shared: dict[Origin, HeaderSource] = {}
    for url, given in (headers or {}).items():
        origin = _check_url(url, "each key of headers")
        if urlsplit(url).path in ("", "/") and origin in origins:
            shared[origin] = HeaderSource(given, f"headers[{url!r}]")
        elif url in urls:
            own[url] = HeaderSource(given, f"headers[{url!r}]")
        else:
            raise InputError(f"headers names {url!r}, which is none of urls or their origins")
    listed = {u: ListedAgent(u, o, own.get(u, shared.get(o))) for u, o in zip(urls, origins)}
    return listed, shared


def profile_for(name: str, listed: ListedAgent, card: Any) -> AgentCardProfile:
    """The entry joined to a card that is known to be readable, so a fault is the entry's."""
    try:
        return profile_from_agent_card(card, agent_id=name, **listed.options)
    except InputError as error:
        raise InputError(printable(f"the entry {name!r}: {error}")) from None


def _read_entry(name: str, given: Any) -> ListedAgent | FunctionAgent:
    if not isinstance(given, Mapping):
        raise InputError('it must be a mapping, such as {"url": "https://..."}')
    entry = {key: value for key, value in given.items() if value is not None}
    if ("url" in entry) == ("function" in entry):
        raise InputError("it must have either url or function")
    kind = "url" if "url" in entry else "function"
    for key in entry.keys() - _KEYS[kind]:
        shown = repr(key) if isinstance(key, str) and len(key) <= _LONGEST_KEY else "one key"
        raise InputError(f"{shown} is unknown; with {kind}, the keys are {', '.join(_KEYS[kind])}")
    options = {key: entry[key] for key in _OF_ANY_AGENT | _OF_A_CARD if key in entry}
    for key, value in options.items():
        _check_option(key, value)
    meter = entry.get("meter")
    if meter is not None and (not callable(meter) or inspect.iscoroutinefunction(meter)):
        raise InputError("meter must be a plain function of a result")
    if kind == "function":
        return _function_agent(name, entry["function"], meter, options)
    if "skills" in options:  # then no card is needed to tell whether the other keys fit them
        _cardless(options)
    origin = _check_url(entry["url"], "url")
    proxy = Proxy.at(entry["proxy"]) if "proxy" in entry else None
    has_headers = "headers" in entry or proxy
    of_proxy = proxy.headers if proxy else None
    headers = HeaderSource(entry.get("headers", {}), "headers", of_proxy) if has_headers else None
    return ListedAgent(entry["url"], origin, headers, proxy, meter, options)


def _function_agent(
    name: str, function: Any, meter: CostMeter | None, options: Mapping[str, Any]
) -> FunctionAgent:
    yields = inspect.isasyncgenfunction(function) or inspect.isgeneratorfunction(function)
    if not callable(function) or yields:
        raise InputError("function must take (start, prompt), and return the output")
    if "skills" not in options:
        raise InputError("skills must be given, since a function has no card")
    return FunctionAgent(_cardless(options, name).agent, function, meter)


def _check_option(key: str, value: Any) -> None:
    is_by_skill = key in _BY_SKILL and isinstance(value, Mapping)
    try:
        _cardless({key: value}, skill_ids=list(value) if is_by_skill else [])
    except InputError:
        raise InputError(f"{key} must be {(_OF_ANY_AGENT | _OF_A_CARD)[key]}") from None


def _cardless(
    options: Mapping[str, Any], name: str = "agent", skill_ids: Sequence[str] = ()
) -> AgentCardProfile:
    return profile_from_agent_card({"name": name, "skills": skill_ids}, agent_id=name, **options)


def _check_url(url: Any, field: str) -> Origin:
    if not isinstance(url, str) or (origin := origin_of(url)) is None:
        raise InputError(f"{field} must be an http or https URL, in ASCII and with no spaces")
    if "@" in urlsplit(url).netloc or "?" in url or "#" in url:
        raise InputError(
            f"{field} must have no password, query or fragment, since it may be stored and "
            "shown; give credentials in headers"
        )
    return origin
