"""Media types: how they are spelled, and when two of them agree."""

from collections.abc import Collection
from typing import Any

from .checks import each, identifier, name_set, refuse

# Bare words that Agent Cards use in place of a media type. Any other is a family: `image/*`.
_BARE_WORDS = {"text": "text/plain", "json": "application/json", "data": "application/json"}
_BARE_WORDS |= {"file": "*/*", "*": "*/*"}


def media_types(values: Any, field: str) -> frozenset[str]:
    """A check that gives each type in lower case, as `family/subtype`, without parameters."""
    return name_set(_plain_types(values, field), field)


def _plain(value: Any, field: str) -> str:
    name = identifier(value, field).partition(";")[0].strip().lower()
    if "/" not in name:
        name = _BARE_WORDS.get(name, f"{name}/*")
    family, _, subtype = name.partition("/")
    return name if family and subtype else refuse(field, "a media type such as text/plain", value)


_plain_types = each(_plain)


def accepts_all(listed: Collection[str], sent: Collection[str]) -> bool:
    """Whether an agent that lists these input types can read every type that a step sends."""
    return not listed or all(_among(kind, listed) for kind in sent)


def offers_any(listed: Collection[str], wanted: Collection[str]) -> bool:
    """Whether an agent that lists these output types can write one that a step accepts."""
    return not listed or not wanted or any(_among(kind, listed) for kind in wanted)


def _among(kind: str, listed: Collection[str]) -> bool:
    return kind in listed or any(_overlap(kind, other) for other in listed)


def _overlap(first: str, second: str) -> bool:
    return all(a == b or "*" in (a, b) for a, b in zip(first.split("/", 1), second.split("/", 1)))
