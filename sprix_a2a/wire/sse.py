"""Server-sent events. An HTTP client's own line reader may split at a U+2028 inside a string."""

from codecs import BOM_UTF8
from collections.abc import AsyncIterable, AsyncIterator


async def data_of_events(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """The data of each event. One that the stream's end cuts short is dropped."""
    data: list[bytes] = []
    mark = BOM_UTF8  # which only the first line may begin with
    async for line in _lines(chunks):
        line, mark = line.removeprefix(mark), b""
        if line.startswith(b"data:"):
            data.append(line.removeprefix(b"data:"))
        elif not line:
            if event := b"\n".join(data).strip():
                yield event
            data = []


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
