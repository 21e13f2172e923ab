"""The provider's side: the one place that a request, and so a credential, is ever sent."""

import asyncio
import io
import re
import ssl
import urllib.request
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from functools import cached_property

import aiohttp
import truststore
from yarl import URL

from elbowroom.errors import BadInput
from elbowroom.formats.wire import BODY_LIMIT_BYTES
from elbowroom.proxy.access import is_loopback
from elbowroom.proxy.connection import Connection, Headers
from elbowroom.proxy.errors import BadUpstream, Refusal, malformed

_HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer "
    b"transfer-encoding upgrade".split()
)
_OF_THE_BYTES = frozenset((b"content-length", b"content-encoding", b"content-md5", b"content-digest"))
_OWN_PREFIX = b"x-elbowroom-"
_HOST = re.compile(r"[\w.:-]+")
_CONTROL = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]")

# A model may think for a long time in silence. The client has its own limit, and its leaving ends the wait.
_TIMEOUT = aiohttp.ClientTimeout(total=None, connect=30)
# After its last event a stream gets this long to end, so that its connection can be used again.
_LINGER_SECONDS = 0.1
_HEADER_LIMIT_BYTES = 1 << 16
_ONE_WRITE_BYTES = 1 << 20  # a larger body is sent in pieces, so that other streams get their turn


def _end_to_end(headers: Iterable[tuple[bytes, bytes]], dropped: Iterable[bytes]) -> Headers:
    pairs = [(name.lower(), value) for name, value in headers]
    named = [
        word.strip().lower() for name, value in pairs if name == b"connection" for word in value.split(b",")
    ]
    left_out = _HOP_BY_HOP.union(named, dropped)
    return [(name, value) for name, value in pairs if name not in left_out]


def request_headers(
    client: Connection, same_bytes: bool, readable: bool, aside: bool
) -> list[tuple[str, str]]:
    own = [name for name, _ in client.raw_headers if name.startswith(_OWN_PREFIX)]
    own += [b"idempotency-key"] if aside else []  # with the client's, a provider would repeat its last reply
    replaced = {b"accept-encoding": b"identity"} if readable else {}
    dropped = [b"host", b"expect", b"content-length", *own, *replaced, *(() if same_bytes else _OF_THE_BYTES)]
    headers = [*_end_to_end(client.raw_headers, dropped), *replaced.items()]
    if any(_CONTROL.search(value) for _, value in headers):
        raise Refusal(400, "a header holds a control character")
    return [(name.decode(), value.decode(errors="replace")) for name, value in headers]


class Response:
    """`piece` gives whatever has arrived of the body, and nothing at its end."""

    def __init__(
        self,
        status: int,
        headers: Iterable[tuple[bytes, bytes]],
        piece: Callable[[], Awaitable[bytes]],
        *,
        decoded: bool,
    ) -> None:
        self.status, self.piece = status, piece
        self.headers = _end_to_end(headers, _OF_THE_BYTES if decoded else ())

    async def whole(self) -> bytes:
        body = bytearray()
        while piece := await self.piece():
            body += piece
            if len(body) > BODY_LIMIT_BYTES:
                raise malformed(f"a body of more than {BODY_LIMIT_BYTES >> 20} MiB")
        return bytes(body)

    async def linger(self) -> None:
        with suppress(TimeoutError, aiohttp.ClientError):
            async with asyncio.timeout(_LINGER_SECONDS):
                while await self.piece():
                    pass


class Upstream:
    def __init__(self, url: str) -> None:
        # No error quotes the URL, which may hold a password.
        try:
            self._url = URL(url.strip())
        except ValueError:
            raise BadInput("the upstream is not a valid URL") from None
        if self._url.scheme not in ("http", "https") or not _HOST.fullmatch(self._url.raw_host or ""):
            raise BadInput("the upstream must be an http:// or https:// URL with a host")
        if self._url.user or self._url.password or self._url.query_string or self._url.fragment:
            raise BadInput("the upstream's URL may have a path, but no user, password, query or fragment")
        self._base = str(self._url).rstrip("/")

    def __str__(self) -> str:
        return self._base

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        host, secure = self._url.raw_host or "", self._url.scheme == "https"
        direct = is_loopback(host) or urllib.request.proxy_bypass(host)
        company_proxy = None if direct else urllib.request.getproxies().get(self._url.scheme)
        if company_proxy and "://" not in company_proxy:
            company_proxy = f"http://{company_proxy}"
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, ssl=truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if secure else True
            ),
            proxy=company_proxy,
            timeout=_TIMEOUT,
            cookie_jar=aiohttp.DummyCookieJar(),  # a cookie is for the client that it was sent to
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            max_field_size=_HEADER_LIMIT_BYTES,
        )

    def _target(self, path: str, query: bytes) -> URL:
        if not path.startswith("/") or ".." in path.lower().replace("%2e", ".").split("/"):
            raise Refusal(400, "the path must begin with / and may not hold a .. segment")
        # OpenAI's base URLs include the version and Anthropic's do not, so it can arrive from both sides.
        if self._url.path.rstrip("/").endswith("/v1") and path.startswith("/v1/"):
            path = path.removeprefix("/v1")
        return URL(self._base + path + (f"?{query.decode('latin-1')}" if query else ""), encoded=True)

    @asynccontextmanager
    async def request(
        self, client: Connection, body: bytes, *, same_bytes: bool, readable: bool, aside: bool = False
    ) -> AsyncIterator[Response]:
        """Leaving the block early closes the connection, which is how a provider learns to stop.

        `same_bytes` says that the body is the client's own; `readable` that the proxy will read the reply;
        `aside` that the request is the proxy's own.
        """
        try:
            async with self._session.request(
                client.method,
                self._target(client.path, client.query),
                headers=request_headers(client, same_bytes, readable, aside),
                data=io.BytesIO(body) if len(body) > _ONE_WRITE_BYTES else body or None,
                allow_redirects=False,
                auto_decompress=readable,
            ) as response:
                yield Response(
                    response.status, response.raw_headers, response.content.readany, decoded=readable
                )
        # The client library's own messages can quote the URL, whose query may hold a key.
        except aiohttp.ClientConnectorError as error:
            raise BadUpstream("unreachable", f"cannot reach {self}: {error.os_error}") from None
        except (aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError) as error:
            raise BadUpstream("unreachable", f"cannot reach {self}: {type(error).__name__}") from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:
            raise BadUpstream("cut_off", f"upstream broke off its reply ({type(error).__name__})") from None

    async def close(self) -> None:
        if "_session" in vars(self):
            await self._session.close()
