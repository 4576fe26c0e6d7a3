"""Server-sent events. An HTTP client's own line reader may split at a U+2028 inside a string."""

from codecs import BOM_UTF8
from collections.abc import AsyncIterable, AsyncIterator
from typing import NamedTuple


class ServerEvent(NamedTuple):
    data: bytes  # empty for a comment, and for an event that the stream's end cut short
    is_named: bool = False  # with any name but the default one


async def server_events(chunks: AsyncIterable[bytes]) -> AsyncIterator[ServerEvent]:
    data: list[bytes] = []
    is_named = is_begun = False
    mark = BOM_UTF8  # which only the first line may begin with
    async for line in _lines(chunks):
        line, mark = line.removeprefix(mark), b""
        if line.startswith(b"data:"):
            data.append(line.removeprefix(b"data:"))
        elif line.startswith(b"event:"):
            is_named = line.removeprefix(b"event:").strip() not in (b"", b"message")
        elif is_begun and not line:
            yield ServerEvent(b"\n".join(data).strip(), is_named)
            data, is_named = [], False
        is_begun = bool(line)
    if is_begun:
        yield ServerEvent(b"")


async def _lines(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    pieces: list[bytes] = []
    last = b""
    async for chunk in chunks:
        is_split_crlf, last = last.endswith(b"\r") and chunk.startswith(b"\n"), chunk or last
        for piece in chunk[is_split_crlf:].splitlines(keepends=True):
            pieces.append(piece)
            if piece.endswith((b"\r", b"\n")):
                yield b"".join(pieces).rstrip(b"\r\n")
                pieces = []
    if pieces:
        yield b"".join(pieces)
