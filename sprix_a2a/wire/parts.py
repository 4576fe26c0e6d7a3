"""Parts and artifacts. They are kept as 1.0 writes them, whichever version they arrived in."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any

from sprix_sage.model import checks

from ..shapes import json_object, member

Json = dict[str, Any]

# How a file's fields are named in 0.3, by their names in 1.0.
_FILE_FIELDS = {"url": "uri", "raw": "bytes", "filename": "name", "mediaType": "mimeType"}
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
    """The parts of a message or an artifact. Their metadata is left behind."""
    listed = member(holder, "parts")
    parts = checks.each(_read_part)(() if listed is None else listed, f"{field}.parts")
    return [part for part in parts if part]


def _read_part(value: Any, field: str) -> Json:
    fields = json_object(value, f"each of {field}")
    if (file := member(fields, "file")) is not None:
        file = json_object(file, f"file in {field}")
        fields = {name: member(file, old_name) for name, old_name in _FILE_FIELDS.items()}
    part: Json = {
        name: checks.text(given, f"{name} in {field}")
        for name in ("text", *_FILE_FIELDS)
        if (given := member(fields, name)) is not None
    }
    if part.keys() & {"text", "url", "raw"}:
        return part
    if "data" in fields:  # which may be null
        return part | {"data": checks.json_value(fields["data"], field, _DEPTH_OF_DATA)}
    # The SDK turns a part that it cannot read into an empty one, which holds nothing to lose.
    return checks.refuse(f"each of {field}", "text, data or a file", value) if value else {}


def output_of(artifacts: Iterable[Json]) -> Json:
    """Artifacts as a step's output, with each run of text chunks joined into one part."""
    return {"artifacts": [a | {"parts": list(_joined(a["parts"]))} for a in artifacts]}


def _joined(parts: list[Json]) -> Iterator[Json]:
    def label(part: Json) -> Json | None:
        return part | {"text": ""} if "text" in part else None

    for shared, run in groupby(parts, label):
        if shared:
            yield shared | {"text": text_of(run)}
        else:
            yield from run


def text_of(parts: Iterable[Json]) -> str:
    return "".join(part.get("text", "") for part in parts)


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
