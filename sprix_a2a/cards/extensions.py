"""The protocol extensions that a card declares, and whether its caller supports enough of them."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from sprix_sage.model import checks
from sprix_sage.model.text import printable

from .section import CardSection


class Extension(NamedTuple):
    uri: str | None  # None if the card gives none that can be read
    required: bool


def read_extensions(capabilities: CardSection) -> list[Extension]:
    return [_extension(capabilities, *entry) for entry in capabilities.entries("extensions")]


def _extension(card: CardSection, entry: object, path: str) -> Extension:
    if isinstance(entry, str):
        card.warn(f"{path} is a bare string, and is read as the uri of an optional extension")
        entry = {"uri": entry}
    section = card.child(entry, path)
    uri = section.text("uri")
    if uri is None:
        card.warn(f"{path} has no uri")
    stated = section.fields.get("required")
    # A flag that cannot be read may have meant yes.
    optional = stated is None or card.attempt(checks.flag, stated, f"{path}.required") is False
    return Extension(uri, required=not optional)


def extension_reasons(declared: list[Extension], supported: Collection[str]) -> Iterator[str]:
    """Why a caller that supports only these extensions may not call the agent, if it may not."""
    missing = {uri for uri, required in declared if required and uri not in supported}
    if uris := sorted(filter(None, missing)):
        yield "missing_extensions:" + printable(",".join(uris))
    if None in missing:
        yield "unreadable_extension"


def uris_to_activate(declared: list[Extension], supported: Collection[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(uri for uri, _ in declared if uri and uri in supported))
