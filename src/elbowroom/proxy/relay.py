"""Pass a response on as it is, as it arrives."""

from __future__ import annotations

from contextlib import suppress

from elbowroom.proxy.bodies import BODY_LIMIT_BYTES, parse_object
from elbowroom.proxy.connection import Connection
from elbowroom.proxy.dialects.base import Dialect, Reply
from elbowroom.proxy.failures import BadUpstream
from elbowroom.proxy.metrics import Metrics
from elbowroom.proxy.sse import EventReader
from elbowroom.proxy.upstream import Upstream


class Tap:
    """A copy of a reply that passes through, from which its usage is read afterwards."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._copy = bytearray()

    def add(self, piece: bytes) -> None:
        if len(self._copy) < BODY_LIMIT_BYTES:
            self._copy += piece

    def replies(self) -> list[Reply]:
        data = bytes(self._copy)
        with suppress(BadUpstream):  # judging the reply is the client's business
            if (body := parse_object(data)) is not None:
                return [self._dialect.read_reply(body)]
            reader, splice = EventReader(), self._dialect.splice(())
            for event in (*reader.feed(data), *reader.close()):
                splice.feed(event)
            return [splice.reply()]
        return []


async def relay(
    client: Connection,
    upstream: Upstream,
    body: bytes,
    metrics: Metrics,
    *,
    same_bytes: bool,
    tap: Tap | None,
) -> None:
    async with upstream.request(client, body, same_bytes=same_bytes, readable=tap is not None) as response:
        metrics.count_status(response.status)
        await client.start(response.status, response.headers)
        while piece := await response.piece():
            if tap:
                tap.add(piece)
            await client.write(piece)
    await client.write(b"", last=True)
