"""What a card or a skill demands of its caller's credentials, and whether they meet it."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from sprix_sage.model import checks
from sprix_sage.model.text import printable

from .section import CardSection
from .shapes import json_object

# Scopes by scheme: those that a caller holds, or those that are asked of it, all together.
Credentials = Mapping[str, Collection[str]]
# Alternatives, of which the caller must hold one. An unreadable alternative is left out, so a
# demand that cannot be read at all has none and fails closed.
Demand = list[Credentials]

# How cards in the style of protocol 0.1 say, in place of a scheme, that anyone may call.
_ANONYMOUS_SCHEMES = ("none", "public")

check_credentials = checks.mapping(checks.name_set)


def read_demands(section: CardSection) -> list[Demand]:
    """A demand for each key that states one, since cards of any version use any of the keys."""
    return [
        _readable([section.attempt(_alternative, entry, path) for entry, path in entries])
        for entries in section.lists("security", "securityRequirements")
    ]


def read_legacy_demands(card: CardSection) -> list[Demand]:
    """The `authentication` of protocol 0.1, which many later cards still use, in many shapes."""
    stated = card.fields.get("authentication")
    if not isinstance(stated, Mapping):
        lists = card.lists("authentication")
    elif stated.get("schemes") is not None:
        lists = card.child(stated, "authentication").lists("schemes")
    elif not stated or stated.get("required") is False:
        return []
    else:
        lists = iter([[(stated, "authentication")]])
    return [
        _readable([card.attempt(_legacy_alternative, entry, path) for entry, path in entries])
        for entries in lists
    ]


def _readable(alternatives: list[Credentials | None]) -> Demand:
    return [alternative for alternative in alternatives if alternative is not None]


def _alternative(value: Any, field: str) -> Credentials:
    """Either `{"oauth": ["read"]}` or, as 1.0 has it, `{"schemes": {"oauth": {"list": [...]}}}`."""
    schemes = json_object(value, field)
    if schemes.keys() == {"schemes"} and isinstance(schemes["schemes"], Mapping):
        schemes = schemes["schemes"]
    return checks.mapping(_scopes)(schemes, field)


def _scopes(value: Any, field: str) -> frozenset[str]:
    if isinstance(value, Mapping) and value.keys() <= {"list"}:
        value = value.get("list", ())  # protobuf leaves an empty list out
    return checks.name_set(value, field)


def _legacy_alternative(value: Any, field: str) -> Credentials:
    """A scheme's name or, on some cards, an object with the name as its `type`."""
    if isinstance(value, Mapping):
        value, field = value.get("type"), f"{field}.type"
    scheme = checks.identifier(value, field)
    return {} if scheme.lower() in _ANONYMOUS_SCHEMES else {scheme: ()}


def security_reasons(demands: list[Demand], held: Credentials | None) -> Iterator[str]:
    """A reason for each demand that the credentials do not meet. None leaves them unchecked."""
    if held is None:
        return
    for demand in demands:
        if not demand:
            yield "unreadable_security"
        elif not any(_covers(held, alternative) for alternative in demand):
            yield "missing_credentials:" + " or ".join(map(_spell, demand))


def _covers(held: Credentials, asked: Credentials) -> bool:
    return all(
        scheme in held and all(scope in held[scheme] for scope in scopes)
        for scheme, scopes in asked.items()
    )


def _spell(asked: Credentials) -> str:
    """As in `key+oauth(read,write)`."""
    schemes = [
        f"{scheme}({','.join(sorted(scopes))})" if scopes else scheme
        for scheme, scopes in asked.items()
    ]
    return printable("+".join(sorted(schemes)))
