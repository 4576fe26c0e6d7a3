"""Parts and artifacts. They are kept as 1.0 writes them, whichever version they arrived in."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any

from sprix_sage import InputError
from sprix_sage.model import checks
from sprix_sage.model.value import Json

from ..cards.shapes import json_object, member, spellings

# How a file's fields are named in 0.3, by their names in 1.0.
_FILE_FIELDS = {"url": "uri", "raw": "bytes", "filename": "name", "mediaType": "mimeType"}
# All that a message or an artifact may have beside its parts.
_BESIDE_PARTS = (
    *("kind", "role", "messageId", "taskId", "contextId", "referenceTaskIds"),
    *("artifactId", "name", "description", "metadata", "extensions"),
)
# In an output, data lies under "artifacts", a list, an artifact, "parts" and a part.
_DEPTH_OF_DATA = 5


def read_artifact(value: Any, field: str) -> Json:
    fields = json_object(value, field)
    artifact: Json = {
        "artifactId": checks.identifier(member(fields, "artifactId"), f"{field}.artifactId"),
        "parts": read_parts(fields, field),
    }
    if name := member(fields, "name"):
        artifact["name"] = checks.text(name, f"{field}.name")
    return artifact


def read_parts(holder: Mapping[str, Any], field: str) -> list[Json]:
    """The parts of a message or an artifact."""
    listed = member(holder, "parts")
    parts = check_parts(() if listed is None else listed, f"{field}.parts")
    if not parts:  # protobuf leaves an empty list out, but so does a schema with another word
        refuse_unread(unknown_keys(holder, _BESIDE_PARTS), field)
    return parts


def check_parts(values: Any, field: str) -> list[Json]:
    return joined(filter(None, checks.each(_read_part)(values, field)))


def unknown_keys(fields: Mapping[str, Any], known: Iterable[str]) -> list[str]:
    """The keys that hold more than a flag, and are not among these in either spelling."""
    spelled = {spelling for key in known for spelling in spellings(key)}
    return [k for k, held in fields.items() if k not in spelled and held and held is not True]


def refuse_unread(keys: Collection[str], field: str) -> None:
    if keys:
        raise InputError(
            f"{field} seems empty but has the unknown key {min(map(str, keys))[:80]!r}: "
            "only the JSON-RPC forms of A2A 0.2, 0.3 and 1.0 are read"
        )


def _read_part(value: Any, field: str) -> Json:
    fields = json_object(value, f"each of {field}")
    metadata = checks.optional(json_object)(member(fields, "metadata"), f"metadata in {field}")
    if (file := member(fields, "file")) is not None:
        file = json_object(file, f"file in {field}")
        fields = {name: member(file, old_name) for name, old_name in _FILE_FIELDS.items()}
    part: Json = {
        name: checks.text(given, f"{name} in {field}")
        for name in ("text", *_FILE_FIELDS)
        if (given := member(fields, name)) is not None
    }
    if metadata:
        part["metadata"] = checks.json_value(metadata, f"metadata in {field}", _DEPTH_OF_DATA)
    if part.keys() & {"text", "url", "raw"}:
        return part
    if "data" in fields:  # which may be null
        return part | {"data": checks.json_value(fields["data"], field, _DEPTH_OF_DATA)}
    # The SDK turns a part that it cannot read into an empty one, which holds nothing to lose.
    return checks.refuse(f"each of {field}", "text, data or a file", value) if value else {}


def joined(parts: Iterable[Json]) -> list[Json]:
    """The parts with each run of text chunks, alike in all but their text, made into one."""

    def label(part: Json) -> Json | None:
        return part | {"text": ""} if "text" in part else None

    def runs() -> Iterator[Json]:
        for shared, run in groupby(parts, label):
            if shared:
                yield shared | {"text": "".join(part["text"] for part in run)}
            else:
                yield from run

    return list(runs())


def has_content(parts: Iterable[Json]) -> bool:
    return any("text" not in part or part["text"].strip() for part in parts)


def plain_text(parts: Iterable[Json]) -> str:
    return "".join([part["text"] for part in parts if "text" in part])


def text_of(parts: Iterable[Json]) -> str:
    """The parts as a person would read them: data as JSON, and a file by its address or name."""

    def shown(part: Json) -> Any:
        if "data" in part:
            return json.dumps(part["data"], ensure_ascii=False, sort_keys=True)
        return part.get("text", part.get("url") or part.get("filename") or "(a file)")

    return " ".join(map(shown, parts))


def part_of(content: Any, field: str) -> Json:
    """A string as text, and anything else as data."""
    if content is None:
        checks.refuse(field, "a string or JSON data", content)
    if isinstance(content, str):
        return {"text": content}
    return {"data": checks.json_value(content, field, _DEPTH_OF_DATA)}


def parts_of(output: Any) -> list[Json]:
    """Any step's output as parts: an exchange's as they came, a string as text, else as data."""
    if output is None:
        return []
    if isinstance(output, Mapping) and output.keys() == {"artifacts"}:
        try:
            artifacts = checks.each(read_artifact)(output["artifacts"], "artifacts")
        except ValueError:
            pass  # the caller's own data, which happens to use that key
        else:
            return [part for artifact in artifacts for part in artifact["parts"]]
    return [{"text": output} if isinstance(output, str) else {"data": output}]


def as_legacy(part: Json) -> Json:
    """A part as 0.3 writes it."""
    metadata = {"metadata": part["metadata"]} if "metadata" in part else {}
    if "text" in part:
        return {"kind": "text", "text": part["text"], **metadata}
    if "data" in part:  # which must be an object there
        data = part["data"] if isinstance(part["data"], dict) else {"value": part["data"]}
        return {"kind": "data", "data": data, **metadata}
    file = {old_name: part[name] for name, old_name in _FILE_FIELDS.items() if name in part}
    return {"kind": "file", "file": file, **metadata}
