"""One HTTP request on the standard library's client, which follows no redirect and uses no proxy.

Each has a thread and a connection of its own, so there is no pool for slow agents to fill.
"""

import asyncio
import re
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import NamedTuple, TypeVar
from urllib.parse import urlsplit, urlunsplit

from .calls import Fault

T = TypeVar("T")

# For a connection and its TLS handshake: time for a lost packet to be sent again three times.
_CONNECT_S = 10.0
# The most that one read takes from the socket.
_CHUNK = 2**16
_PORTS = {"http": 80, "https": 443}


class Origin(NamedTuple):
    scheme: str
    host: str
    port: int


def origin_of(url: str) -> Origin | None:
    """None for what is no HTTP address, or one that two parsers might read differently."""
    if not re.fullmatch(r"[!-\[\]-~]+", url):  # printable ASCII, but for the backslash
        return None
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in _PORTS and parts.hostname:
            port = _PORTS[parts.scheme] if parts.port is None else parts.port
            return Origin(parts.scheme, parts.hostname, port)
    return None


class Reply:
    status: int
    headers: dict[str, str]

    def __init__(self, url: str, tls: ssl.SSLContext) -> None:
        if (origin := origin_of(url)) is None:
            raise Fault("the URL is no HTTP address", "refused")
        self._path = urlunsplit(("", "", urlsplit(url).path or "/", urlsplit(url).query, ""))
        self._connection = (
            HTTPSConnection(origin.host, origin.port, timeout=_CONNECT_S, context=tls)
            if origin.scheme == "https"
            else HTTPConnection(origin.host, origin.port, timeout=_CONNECT_S)
        )
        self._thread = ThreadPoolExecutor(1, "sprix-a2a")
        self._socket: socket.socket | None = None
        self._response: HTTPResponse | None = None

    async def ask(
        self, headers: Mapping[str, str], body: bytes | None, quiet_s: float | None
    ) -> None:
        await self._wait("unreachable", self._connection.connect)
        self._socket = self._connection.sock
        self._socket.settimeout(quiet_s)
        response = await self._wait("lost", self._send, headers, body)
        self.status, self.headers = response.status, dict(response.getheaders())

    def _send(self, headers: Mapping[str, str], body: bytes | None) -> HTTPResponse:
        # A server that refuses a large body may answer, and hang up, before it has all been sent.
        with suppress(ConnectionError, ssl.SSLEOFError):
            self._connection.request("GET" if body is None else "POST", self._path, body, headers)
        self._response = self._connection.getresponse()
        return self._response

    async def read(self, most: int) -> AsyncIterator[bytes]:
        size = 0
        while self._response and (chunk := await self._wait("lost", self._response.read1, _CHUNK)):
            if (size := size + len(chunk)) > most:
                raise Fault(f"the reply is larger than {most // 2**20} MiB")
            yield chunk

    async def _wait(self, cause: str, function: Callable[..., T], *arguments: object) -> T:
        try:
            return await asyncio.wrap_future(self._thread.submit(function, *arguments))
        except ssl.SSLCertVerificationError as error:
            raise Fault(f"its certificate was refused: {error.verify_message}", cause) from None
        except (OSError, HTTPException, ValueError) as error:  # whose text may quote a header
            what = "no connection" if cause == "unreachable" else "the connection broke"
            raise Fault(f"{what} ({type(error).__name__})", cause) from None

    def close(self) -> None:
        if self._socket:
            with suppress(OSError):  # it wakes the thread; TLS's own would let it write in clear
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)
        self._thread.submit(self._release)
        self._thread.shutdown(wait=False)

    def _release(self) -> None:
        self._connection.close()
        if self._response:
            self._response.close()


@asynccontextmanager
async def request(
    url: str,
    headers: Mapping[str, str],
    body: bytes | None,
    tls: ssl.SSLContext,
    quiet_s: float | None,
) -> AsyncIterator[Reply]:
    """A POST of the body, or else a GET. It is given up after `quiet_s` without a byte."""
    reply = Reply(url, tls)
    try:
        await reply.ask(headers, body, quiet_s)
        yield reply
    finally:
        reply.close()
