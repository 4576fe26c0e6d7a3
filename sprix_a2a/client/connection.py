"""One HTTP request on the standard library's client, which never leaves the origin of its URL.

Each has a thread and a connection of its own, so there is no pool for slow agents to fill.
"""

import asyncio
import re
import socket
import ssl
import zlib
from base64 import b64encode
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote, urljoin, urlsplit

from sprix_sage import InputError

from .calls import Fault

T = TypeVar("T")

# For a connection and its TLS handshake: time for a lost packet to be sent again three times.
_CONNECT_S = 10.0
# The most that one read takes from the socket.
_CHUNK = 2**16
_PORTS = {"http": 80, "https": 443}
# The redirects that keep a request's method and body, and more of them in a row than any gateway.
_REDIRECTS, _MOST_REDIRECTS = (307, 308), 5
# Some firewalls refuse a request that does not say what sent it.
_USER_AGENT = "sprix-sage-router"
# How zlib is told to expect a gzip header.
_GZIP = zlib.MAX_WBITS + 16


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


class Proxy(NamedTuple):
    origin: Origin
    headers: dict[str, str]

    @classmethod
    def at(cls, url: Any) -> "Proxy":
        origin = origin_of(url) if isinstance(url, str) else None
        if not origin or origin.scheme != "http":
            raise InputError("proxy must be a URL such as http://user:password@host:port")
        if (parts := urlsplit(url)).username is None:
            return cls(origin, {})
        login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        return cls(origin, {"Proxy-Authorization": f"Basic {b64encode(login.encode()).decode()}"})

    def __repr__(self) -> str:
        return f"Proxy({self.origin})"


class _FinalResponse(HTTPResponse):
    """The standard class skips a 100, but takes a 102 or a 103 for the reply itself."""

    def begin(self) -> None:
        super().begin()
        while self.status // 100 == 1:
            vars(self)["headers"] = None  # which is how `begin` knows that it has yet to run
            super().begin()


class _Gunzip:
    """Unpacks in pieces, so that a small reply cannot fill the memory before it is measured."""

    def __init__(self) -> None:
        self._member = zlib.decompressobj(_GZIP)

    def feed(self, data: bytes) -> Iterator[bytes]:
        try:
            while (piece := self._member.decompress(data, _CHUNK)) or self._member.eof:
                yield piece
                data = self._member.unconsumed_tail
                if self._member.eof:
                    data, self._member = self._member.unused_data, zlib.decompressobj(_GZIP)
        except zlib.error:
            raise Fault("the reply is not valid gzip") from None


class Reply:
    status: int
    headers: dict[str, str]  # by their names in lower case

    def __init__(self, url: str, tls: ssl.SSLContext, proxy: Proxy | None) -> None:
        if (origin := origin_of(url)) is None:
            raise Fault("the URL is no HTTP address", "refused")
        parts, (_, host, port) = urlsplit(url), proxy.origin if proxy else origin
        self._path = (parts.path or "/") + "?" * bool(parts.query) + parts.query
        self._for_proxy: dict[str, str] = {}
        self._connection = (
            HTTPSConnection(host, port, timeout=_CONNECT_S, context=tls)
            if origin.scheme == "https"
            else HTTPConnection(host, port, timeout=_CONNECT_S)
        )
        self._connection.response_class = _FinalResponse
        if proxy and origin.scheme == "https":
            self._connection.set_tunnel(origin.host, origin.port, proxy.headers)
        elif proxy:
            self._path, self._for_proxy = f"http://{parts.netloc}{self._path}", proxy.headers
        self._thread = ThreadPoolExecutor(1, "sprix-a2a")
        self._socket: socket.socket | None = None
        self._response: HTTPResponse | None = None

    async def ask(
        self, headers: Mapping[str, str], body: bytes | None, quiet_s: float | None
    ) -> None:
        await self._wait("unreachable", self._connection.connect)
        self._socket = self._connection.sock
        self._socket.settimeout(quiet_s)
        # A later name replaces an earlier one, in whatever case each is written.
        given = {"User-Agent": _USER_AGENT, **self._for_proxy, **headers}
        distinct = dict({name.lower(): (name, value) for name, value in given.items()}.values())
        response = await self._wait("lost", self._send, distinct, body)
        self.status = response.status
        self.headers = {name.lower(): value for name, value in response.getheaders()}

    def _send(self, headers: Mapping[str, str], body: bytes | None) -> HTTPResponse:
        # A server that refuses a large body may answer, and hang up, before it has all been sent.
        with suppress(ConnectionError, ssl.SSLEOFError):
            self._connection.request("GET" if body is None else "POST", self._path, body, headers)
        self._response = self._connection.getresponse()
        return self._response

    async def read(self, most: int) -> AsyncIterator[bytes]:
        is_compressed = self.headers.get("content-encoding", "").strip().lower() in (
            "gzip",
            "x-gzip",
        )
        size, gunzip = 0, _Gunzip() if is_compressed else None
        while self._response and (chunk := await self._wait("lost", self._response.read1, _CHUNK)):
            for piece in gunzip.feed(chunk) if gunzip else [chunk]:
                if (size := size + len(piece)) > most:
                    raise Fault(f"the reply is larger than {most // 2**20} MiB")
                yield piece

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
    proxy: Proxy | None,
) -> AsyncIterator[Reply]:
    """A POST of the body, or else a GET. It is given up after `quiet_s` without a byte."""
    for redirects in range(_MOST_REDIRECTS + 1):
        reply = Reply(url, tls, proxy)
        try:
            await reply.ask(headers, body, quiet_s)
            target = _redirect_within_origin(url, reply)
            if not target or redirects == _MOST_REDIRECTS:
                yield reply
                return
            url = target
        finally:
            reply.close()


def _redirect_within_origin(url: str, reply: Reply) -> str | None:
    if reply.status in _REDIRECTS and "location" in reply.headers:
        with suppress(ValueError):
            target = urljoin(url, reply.headers["location"])
            return target if origin_of(target) == origin_of(url) else None
    return None
