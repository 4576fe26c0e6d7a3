"""The caller's own words as parts: text, JSON data and attachments."""

from base64 import b64encode
from dataclasses import dataclass, field
from typing import Any

from sprix_sage import InputError
from sprix_sage.model import checks
from sprix_sage.model.media import media_types
from sprix_sage.model.value import Json

from ..cards.shapes import is_list
from .parts import part_of


@dataclass(frozen=True, slots=True)
class File:
    """An attachment: its bytes, or a URL from which the agent can fetch them."""

    content: bytes | str = field(repr=False)
    media_type: str
    name: str | None = None

    def __post_init__(self) -> None:
        is_url = isinstance(self.content, str) and ":" in self.content[2:]  # not a drive's colon
        if not (is_url or isinstance(self.content, bytes)):
            raise InputError(
                "File: content must be bytes or a URL; read a local file's bytes first"
            )
        checks.identifier(self.media_type, "File: media_type")
        media_types([self.media_type], "File: media_type")
        checks.optional(checks.identifier)(self.name, "File: name")


def prompt_parts(prompt: Any, field: str) -> list[Json]:
    """A list with a `File` in it is a part for each item. Any other list is JSON data."""
    is_mixed = is_list(prompt) and any(isinstance(item, File) for item in prompt)
    return [
        _file_part(item) if isinstance(item, File) else part_of(item, field)
        for item in (prompt if is_mixed else [prompt])
    ]


def prompt_text(prompt: Any) -> str | None:
    """The text of a prompt that is text, alone or beside files."""
    if callable(prompt):
        return None
    return "\n".join(p["text"] for p in prompt_parts(prompt, "prompt") if "text" in p) or None


def _file_part(file: File) -> Json:
    content = file.content
    part = {"url": content} if isinstance(content, str) else {"raw": b64encode(content).decode()}
    return part | {"mediaType": file.media_type} | ({"filename": file.name} if file.name else {})
