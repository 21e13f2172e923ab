"""The client's side of one HTTP exchange, over ASGI."""

from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from typing import Any

from elbowroom.proxy.bodies import BODY_LIMIT_BYTES, serialize, too_large

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Headers = list[tuple[bytes, bytes]]

JSON_TYPE = (b"content-type", b"application/json")


class ClientGone(Exception):
    """The client closed the connection before its request was complete."""


class Connection:
    def __init__(self, scope: Message, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send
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
