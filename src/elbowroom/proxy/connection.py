"""The client's side of one HTTP exchange, over ASGI."""

import gzip
import io
import zlib
from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from typing import Any

import zstandard

from elbowroom.formats.wire import BODY_LIMIT_BYTES, serialize
from elbowroom.proxy.errors import Refusal


def too_large() -> Refusal:
    return Refusal(413, f"the request body is larger than the limit of {BODY_LIMIT_BYTES >> 20} MiB")


def decompress(body: bytes, coding: str) -> bytes:
    most = BODY_LIMIT_BYTES + 1
    try:
        match coding.strip().lower():
            case "" | "identity":
                plain = body
            case "gzip" | "x-gzip":
                plain = gzip.GzipFile(fileobj=io.BytesIO(body)).read(most)
            case "deflate":
                plain = zlib.decompressobj().decompress(body, most)
            case "zstd":
                reader = zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True)
                plain = reader.read(most)
            case _:
                raise Refusal(415, f"the content coding {coding!r} is not one of gzip, deflate and zstd")
    except (OSError, EOFError, zlib.error, zstandard.ZstdError) as error:
        raise Refusal(400, f"the request body is not valid {coding}: {error}") from None
    if len(plain) > BODY_LIMIT_BYTES:
        raise too_large()
    return plain


Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Headers = list[tuple[bytes, bytes]]

JSON_TYPE = (b"content-type", b"application/json")


class ClientGone(Exception):
    """The client closed the connection before its request was complete."""


class Connection:
    def __init__(self, scope: Message, receive: Receive, send: Send) -> None:
        self.scope, self._receive, self._send = scope, receive, send
        self.method: str = scope["method"]
        self.path: str = scope["raw_path"].decode("latin-1")
        self.query: bytes = scope["query_string"]
        self.raw_headers: Headers = list(scope["headers"])
        self.headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in self.raw_headers}
        self.started = False

    async def read(self) -> bytes:
        if int(self.headers.get("content-length", 0)) > BODY_LIMIT_BYTES:
            raise too_large()
        pieces, size = [], 0
        while True:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise ClientGone
            pieces.append(message.get("body", b""))
            size += len(pieces[-1])
            if size > BODY_LIMIT_BYTES:
                raise too_large()
            if not message.get("more_body"):
                return b"".join(pieces)

    async def closed(self) -> None:
        """Returns once the client has gone or has had its whole response. The body must have been read."""
        while (await self._receive())["type"] != "http.disconnect":
            pass

    async def start(self, status: int, headers: Iterable[tuple[bytes, bytes]]) -> None:
        self.started = True
        await self._send({"type": "http.response.start", "status": status, "headers": list(headers)})

    async def write(self, data: bytes, *, last: bool = False) -> None:
        await self._send({"type": "http.response.body", "body": data, "more_body": not last})

    async def respond(self, status: int, headers: Iterable[tuple[bytes, bytes]], body: bytes) -> None:
        await self.start(status, [*headers, (b"content-length", b"%d" % len(body))])
        await self.write(body, last=True)

    async def respond_json(self, status: int, value: Any) -> None:
        await self.respond(status, [JSON_TYPE], serialize(value))
