"""Putting a part in a form that its reader's card lists, where that changes no meaning."""

import json
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress

from sprix_sage.model import checks
from sprix_sage.model.media import accepts_all, media_types
from sprix_sage.model.value import Json

from .parts import text_of

Fit = Callable[[Json, Collection[str]], Json | None]

_TEXT, _JSON = "text/plain", "application/json"
_ANY = "*/*"  # a file that does not say what it is may be anything that the reader takes


def media_type_of(part: Json) -> str:
    with suppress(KeyError, ValueError):
        return min(media_types([part["mediaType"]], "mediaType"))
    return _TEXT if "text" in part else _JSON if "data" in part else _ANY


def readable(part: Json, modes: Collection[str]) -> Json | None:
    """The part in the first form that an agent with these input modes reads, if there is one."""
    return next((f for f in _forms(part, modes) if accepts_all(modes, [media_type_of(f)])), None)


def relabelled(part: Json, modes: Collection[str]) -> Json:
    """As `readable`, but text stays text and data stays data, whether or not that is enough."""
    fitted = readable(part, modes)
    return fitted if fitted and ("text" in fitted) == ("text" in part) else part


def _forms(part: Json, modes: Collection[str]) -> Iterator[Json]:
    bare = {key: held for key, held in part.items() if key not in ("text", "data", "mediaType")}
    # A label that says nothing is left off: the SDK refuses text/plain if a card lists "text".
    if media_type_of(part) != media_type_of(part | {"mediaType": None}):
        yield part
    if "data" in part:
        yield bare | {"data": part["data"]}
        yield bare | {"text": text_of([part])}
    elif "text" in part:
        yield bare | {"text": part["text"]}
        with suppress(ValueError, RecursionError):
            if isinstance(data := json.loads(part["text"]), (dict, list)):
                yield bare | {"data": checks.json_value(data, "data")}
        # Protocol 0.3 cannot label text, so text with no label may well be the CSV that is wanted.
        if "mediaType" not in part:
            yield from (part | {"mediaType": m} for m in sorted(modes) if m.startswith("text/"))
    else:
        yield part
