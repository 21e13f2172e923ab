"""An upstream that is an ASGI application in this process, as LiteLLM's gateway is for its callback."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from elbowroom.proxy.connection import Connection, Message, Receive, Send
from elbowroom.proxy.errors import BadUpstream
from elbowroom.proxy.upstream import Response, Upstream, request_headers

Application = Callable[[Message, Receive, Send], Awaitable[None]]

_UNREAD_MESSAGES = 64
_CALL_ID = "x-litellm-call-id"


class _Call:
    """One request to the application, which runs in a task of its own."""

    def __init__(self, body: bytes) -> None:
        self._unsent = [{"type": "http.request", "body": body}]
        self._messages: asyncio.Queue[Message | None] = asyncio.Queue(_UNREAD_MESSAGES)
        self._left = asyncio.Event()
        self._ended = False

    async def run(self, application: Application, scope: Message) -> None:
        try:
            await application(scope, self._receive, self._send)
        finally:
            await self._send(None)

    async def _receive(self) -> Message:
        if self._unsent:
            return self._unsent.pop()
        await self._left.wait()
        return {"type": "http.disconnect"}

    async def _send(self, message: Message | None) -> None:
        if not self._left.is_set():
            await self._messages.put(message)

    async def next_message(self) -> Message:
        if (message := await self._messages.get()) is None:
            raise BadUpstream("cut_off", "the gateway broke off its reply")
        return message

    async def piece(self) -> bytes:
        while not self._ended:
            message = await self.next_message()
            self._ended = not message.get("more_body")
            if body := message.get("body"):
                return bytes(body)
        return b""

    def leave(self) -> None:
        """The application is told, and not cancelled, so that it still records what the call has cost."""
        self._left.set()
        while not self._messages.empty():
            self._messages.get_nowait()


class InProcess(Upstream):
    def __init__(self, application: Application) -> None:
        super().__init__("http://gateway.invalid")
        self._application = application
        self._running: set[asyncio.Task[None]] = set()  # the loop holds its tasks only weakly

    @asynccontextmanager
    async def request(
        self, client: Connection, body: bytes, *, same_bytes: bool, readable: bool, aside: bool = False
    ) -> AsyncIterator[Response]:
        headers = [*request_headers(client, same_bytes, readable, aside), ("content-length", str(len(body)))]
        headers += [("host", client.headers["host"])] if "host" in client.headers else []
        if client.scope.get("elbowroom.asked"):  # the gateway logs only one call under each id
            headers = [header for header in headers if header[0] != _CALL_ID]
        client.scope["elbowroom.asked"] = True
        scope = {
            **client.scope,
            "state": {**client.scope.get("state", {})},
            "headers": [(name.encode(), value.encode()) for name, value in headers],
        }
        call = _Call(body)
        self._running.add(task := asyncio.create_task(call.run(self._application, scope)))
        task.add_done_callback(self._running.discard)
        try:
            start = await call.next_message()
            yield Response(start["status"], start.get("headers", ()), call.piece, decoded=readable)
        finally:
            call.leave()
