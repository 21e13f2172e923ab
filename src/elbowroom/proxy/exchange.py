"""One request from a client: relayed as it is, or answered through rounds of recall."""

from __future__ import annotations

import asyncio

from elbowroom._base.fields import text_at, value_at
from elbowroom._base.masking import masked
from elbowroom.formats.replies import Reply, WireFormat
from elbowroom.formats.wire import (
    BODY_LIMIT_BYTES,
    Event,
    EventReader,
    MalformedReply,
    parse_object,
    serialize,
)
from elbowroom.proxy.connection import Connection, Headers
from elbowroom.proxy.errors import BadUpstream, Refusal, malformed
from elbowroom.proxy.metrics import Metrics
from elbowroom.proxy.recall_loop import MOST_ROUNDS, RecallLoop
from elbowroom.proxy.refusals import REFUSING, Other
from elbowroom.proxy.upstream import Response, Upstream

_QUOTED_CHARS = 160
_ERROR_BYTES = 8_192


class Tap:
    """A copy of a reply that passes through, from which its usage is read afterwards."""

    def __init__(self, codec: WireFormat) -> None:
        self._codec = codec
        self._copy = bytearray()

    def add(self, piece: bytes) -> None:
        if len(self._copy) < BODY_LIMIT_BYTES:
            self._copy += piece

    def replies(self) -> list[Reply]:
        return self._codec.replies_in(bytes(self._copy))


async def relay(
    client: Connection,
    upstream: Upstream,
    body: bytes,
    metrics: Metrics,
    *,
    same_bytes: bool,
    tap: Tap | None,
    instead: bytes | None = None,
) -> None:
    """`instead` is the client's own body, which is sent if upstream refuses the changed one."""
    async with upstream.request(client, body, same_bytes=same_bytes, readable=tap is not None) as response:
        metrics.count_status(response.status)
        if instead is None or response.status not in REFUSING:
            await client.start(response.status, response.headers)
            while piece := await response.piece():
                if tap:
                    tap.add(piece)
                await client.write(piece)
            return await client.write(b"", last=True)
    metrics.retries.inc()
    return await relay(client, upstream, instead, metrics, same_bytes=True, tap=tap)


class _Declined(Exception):
    """Upstream's own error: an HTTP status, or with status 200 a body or an event that reports one."""

    def __init__(self, status: int, headers: Headers, body: bytes, *, is_event: bool = False) -> None:
        self.status, self.headers, self.body, self.is_event = status, headers, body, is_event

    @property
    def summary(self) -> str:
        error = parse_object(self.body[max(self.body.find(b"{"), 0) :])
        message = text_at(value_at(error, "error"), "message") or self.body[:400].decode(errors="replace")
        return f"{self.status} {masked(message)[:_QUOTED_CHARS]!r}"


class Exchange:
    def __init__(
        self,
        client: Connection,
        upstream: Upstream,
        loop: RecallLoop,
        metrics: Metrics,
        fitting: asyncio.Semaphore,
    ) -> None:
        self._client, self._upstream, self._loop, self._metrics = client, upstream, loop, metrics
        self._fitting = fitting
        self._merger = loop.codec.merger(loop.hidden)
        self._headers: Headers = []  # of upstream's latest response
        self._plain_body = b""
        self._has_asked = False

    async def run(self) -> None:
        try:
            await self._rounds()
        except _Declined as declined:
            await self._pass_on(declined)
        except MalformedReply as error:
            await self._fail(malformed(error))
        except Refusal as refusal:
            await self._fail(refusal)

    async def _fail(self, refusal: Refusal) -> None:
        if not self._client.started:
            raise refusal
        if isinstance(refusal, BadUpstream):
            self._metrics.upstream_errors.labels(refusal.kind).inc()
        error = self._loop.codec.error(refusal.status, refusal.notice)
        await self._client.write(self._merger.failure(error), last=True)

    async def _rounds(self) -> None:
        loop = self._loop
        for _ in range(MOST_ROUNDS):
            async with self._fitting:
                request = await asyncio.to_thread(loop.next_request)
            reply = await self._round(request)
            if not await asyncio.to_thread(loop.take, reply, self._merger.shown_id):
                break
        else:
            raise BadUpstream("malformed", f"the model was still recalling after {MOST_ROUNDS} rounds")
        if loop.streams:
            await self._emit(self._merger.finish(loop.replies), last=True)
        else:
            merged = loop.codec.merge(loop.replies, loop.hidden)
            body = self._plain_body if merged is reply.body else serialize(merged)
            await self._client.respond(200, self._headers, body)

    async def _round(self, body: bytes) -> Reply:
        loop, to_show = self._loop, None
        while True:
            try:
                return await self._ask(body)
            except _Declined as declined:
                # What the client has been shown cannot be taken back.
                problem = (
                    None if self._merger.said_something else loop.problem_of(declined.status, declined.body)
                )
                if problem is None:
                    raise
                # If nothing helps, the client gets the refusal that it would have got without the proxy.
                rank = isinstance(problem, Other) * (1 + loop.sent_clients_own)
                if to_show is None or rank > to_show[0]:
                    to_show = rank, declined
                async with self._fitting:
                    mended = await asyncio.to_thread(loop.mended_request, problem, declined.summary)
                if mended is None:
                    raise to_show[1] from None
                self._metrics.retries.inc()
                body = mended

    async def _ask(self, body: bytes) -> Reply:
        self._merger.begin_round()
        is_later, self._has_asked = self._has_asked, True
        async with self._upstream.request(
            self._client, body, same_bytes=False, readable=True, aside=is_later
        ) as response:
            self._headers = response.headers
            if response.status != 200:
                self._metrics.count_status(response.status)
                raise _Declined(response.status, response.headers, await response.whole())
            if self._loop.streams:
                await self._relay_events(response)
            else:
                self._plain_body = await response.whole()
        if self._merger.error:
            self._metrics.upstream_errors.labels("stream").inc()
            raise _Declined(200, self._headers, self._merger.error.raw, is_event=True)
        try:
            if self._loop.streams:
                return self._merger.reply()
            return self._loop.codec.read_reply(parse_object(self._plain_body))
        except MalformedReply:
            # A relay that has already sent its status can only put a failure in the body.
            if value_at(parse_object(self._plain_body), "error"):
                raise _Declined(200, self._headers, self._plain_body) from None
            raise

    async def _relay_events(self, response: Response) -> None:
        reader, self._plain_body = EventReader(), b""
        while not self._merger.ended and (piece := await response.piece()):
            if len(self._plain_body) < _ERROR_BYTES:  # it may be no stream at all
                self._plain_body += piece
            await self._show(reader.feed(piece))
        await self._show(reader.close())
        await response.linger()

    async def _show(self, events: list[Event]) -> None:
        was_signed = self._merger.signature
        data = b"".join(map(self._merger.feed, events))
        if self._loop.is_on_trial and self._merger.said_something:
            await asyncio.to_thread(self._loop.accept)
        if self._merger.signature and not was_signed and self._loop.follows_hidden_rounds:
            await asyncio.to_thread(self._loop.keep_lead_in, self._merger.signature)
        await self._emit(data)

    async def _emit(self, data: bytes, *, last: bool = False) -> None:
        # The status waits for the first event, so that a stream with none can still be an HTTP error.
        if data or last:
            if not self._client.started:
                await self._client.start(200, self._headers)
            await self._client.write(data, last=last)

    async def _pass_on(self, declined: _Declined) -> None:
        if declined.is_event:
            await self._emit(declined.body, last=True)
        elif self._client.started:
            error = parse_object(declined.body) or {}
            if not isinstance(error.get("error"), dict):
                notice = f"elbowroom: upstream answered a recall round with status {declined.status}"
                error = self._loop.codec.error(declined.status, notice)
            await self._client.write(self._merger.failure(error), last=True)
        else:
            # An SDK would read that body as an empty stream, and see no failure.
            status = 502 if declined.status == 200 and self._loop.streams else declined.status
            await self._client.respond(status, declined.headers, declined.body)
