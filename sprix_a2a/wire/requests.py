"""The messages that a client sends."""

import uuid
from collections.abc import Collection, Iterator

from sprix_sage import InputError, Start
from sprix_sage.model.text import some
from sprix_sage.model.value import Json

from .modes import Fit, media_type_of
from .parts import as_legacy, parts_of
from .reports import METADATA_KEY

# The two dialects of the protocol. 0.2 has the wire shapes of 0.3.
LEGACY, CURRENT = "0.3", "1.0"


def dialect_of(major_minor: str) -> str | None:
    if major_minor.startswith("1."):
        return CURRENT
    return LEGACY if major_minor in ("0.2", LEGACY) else None


def handed_over(start: Start, modes: Collection[str], fit: Fit) -> Iterator[Json]:
    """The inputs and the partial work as parts, for an agent that reads these media types.

    A label replaces each part's own metadata, which the next agent would take for the caller's.
    """
    for step, output in start.inputs.items():
        for part in parts_of(output):
            if (fitted := fit(part, modes)) is None:
                raise InputError(
                    f"the output of {step!r} holds {media_type_of(part)}, but {start.agent_id!r} "
                    f"reads only {some(sorted(modes))} for {start.skill!r}; list that type in the "
                    f"input_modes of {start.requirement!r} to route it to an agent that reads it"
                )
            yield fitted | {"metadata": {METADATA_KEY: {"input": step}}}
    for part in parts_of(start.partial):
        if fitted := fit(part, modes):  # the step can be done without it
            yield fitted | {"metadata": {METADATA_KEY: {"partial": True}}}


def about(start: Start, skill_id: str) -> Json:
    """The metadata of a first message. The protocol has no field for any of it."""
    facts: Json = {"skill": skill_id, "task": start.task_id, "step": start.requirement}
    if previous := start.previous:  # never its reason, which is another agent's text or ours
        known = {} if previous.fraction is None else {"fraction": previous.fraction}
        facts["previous"] = {"cause": previous.cause} | known
    return {METADATA_KEY: facts | {"attempt": start.attempt_id}}


def user_message(dialect: str, start: Start, turn: int, parts: list[Json]) -> Json:
    # The same turn always has the same id, so that a server can recognise a repeat.
    name = f"{METADATA_KEY}:{start.run_id + start.attempt_id!a}:{turn}"
    head = {"messageId": str(uuid.uuid5(uuid.NAMESPACE_URL, name))}
    if dialect == LEGACY:
        return {"kind": "message", **head, "role": "user", "parts": list(map(as_legacy, parts))}
    return {**head, "role": "ROLE_USER", "parts": parts}


def configuration(dialect: str, output_modes: Collection[str], waits: bool) -> Json:
    """The `configuration` of a send, as params. It is left out if it would say nothing."""
    fields: Json = {"acceptedOutputModes": sorted(output_modes)} if output_modes else {}
    if dialect == LEGACY and (fields or not waits):  # 0.3 names no default, so it is never implied
        fields = {"acceptedOutputModes": sorted(output_modes), "blocking": waits}
    elif not waits:
        fields["returnImmediately"] = True
    return {"configuration": fields} if fields else {}
