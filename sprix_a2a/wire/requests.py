"""The messages that a client sends."""

import uuid
from collections.abc import Iterator

from sprix_sage import Start

from .parts import Json, as_legacy, parts_of
from .reports import METADATA_KEY

# The two dialects of the protocol. 0.2 has the wire shapes of 0.3.
LEGACY, CURRENT = "0.3", "1.0"


def dialect_of(major_minor: str) -> str | None:
    if major_minor.startswith("1."):
        return CURRENT
    return LEGACY if major_minor in ("0.2", LEGACY) else None


def handed_over(start: Start) -> Iterator[Json]:
    """The inputs and the partial work as parts, each labelled with what it is."""
    labelled: list[tuple[Json, object]] = [({"input": s}, out) for s, out in start.inputs.items()]
    for label, output in [*labelled, ({"partial": True}, start.partial)]:
        for part in parts_of(output):
            yield part | {"metadata": {METADATA_KEY: dict(label)}}


def user_message(dialect: str, attempt_id: str, turn: int, parts: list[Json]) -> Json:
    # The same turn always has the same id, so that a server can recognise a repeat.
    name = f"{METADATA_KEY}:{attempt_id!a}:{turn}"
    head = {"messageId": str(uuid.uuid5(uuid.NAMESPACE_URL, name))}
    if dialect == LEGACY:
        return {"kind": "message", **head, "role": "user", "parts": list(map(as_legacy, parts))}
    return {**head, "role": "ROLE_USER", "parts": parts}
