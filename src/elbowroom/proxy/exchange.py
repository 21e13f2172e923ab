"""One request from a client, answered through as many rounds with upstream as the model's recalls take."""

from __future__ import annotations

import asyncio

from elbowroom.proxy.bodies import parse_object, serialize
from elbowroom.proxy.connection import Connection, Headers
from elbowroom.proxy.dialects.base import Reply
from elbowroom.proxy.failures import BadUpstream, Refusal
from elbowroom.proxy.metrics import Metrics
from elbowroom.proxy.recall_loop import MOST_ROUNDS, Dialogue
from elbowroom.proxy.recovery import complaint_of
from elbowroom.proxy.sse import Event, EventReader
from elbowroom.proxy.upstream import Response, Upstream


class _Declined(Exception):
    """Upstream's own error: an HTTP status, or with status 200 an event in its stream."""

    def __init__(self, status: int, body: bytes) -> None:
        self.status, self.body = status, body


class Exchange:
    def __init__(
        self,
        client: Connection,
        upstream: Upstream,
        dialogue: Dialogue,
        metrics: Metrics,
        fitting: asyncio.Semaphore,
    ) -> None:
        self._client, self._upstream, self._dialogue, self._metrics = client, upstream, dialogue, metrics
        self._fitting = fitting
        self._splice = dialogue.dialect.splice(dialogue.hidden)
        self._headers: Headers = []  # of upstream's latest response
        self._plain_body = b""

    async def run(self) -> None:
        try:
            await self._rounds()
        except _Declined as declined:
            await self._pass_on(declined)
        except Refusal as refusal:
            if not self._client.started:
                raise
            if isinstance(refusal, BadUpstream):
                self._metrics.upstream_errors.labels(refusal.kind).inc()
            error = self._dialogue.dialect.error(refusal.status, refusal.notice)
            await self._client.write(self._splice.failure(error), last=True)

    async def _rounds(self) -> None:
        dialogue = self._dialogue
        for _ in range(MOST_ROUNDS):
            async with self._fitting:
                request = await asyncio.to_thread(dialogue.next_request)
            reply = await self._round(request)
            if not await asyncio.to_thread(dialogue.take, reply, self._splice.shown_id):
                break
        else:
            raise BadUpstream("malformed", f"the model was still recalling after {MOST_ROUNDS} rounds")
        if dialogue.streams:
            await self._emit(self._splice.finish(dialogue.replies), last=True)
        else:
            merged = dialogue.dialect.merge(dialogue.replies, dialogue.hidden)
            body = self._plain_body if merged is reply.body else serialize(merged)
            await self._client.respond(200, self._headers, body)

    async def _round(self, body: bytes) -> Reply:
        while True:
            try:
                return await self._ask(body)
            except _Declined as declined:
                # What the client has been shown cannot be taken back.
                complaint = (
                    None if self._splice.said_something else complaint_of(declined.status, declined.body)
                )
                if complaint is None:
                    raise
                async with self._fitting:
                    mended = await asyncio.to_thread(self._dialogue.mended_request, complaint)
                if mended is None:
                    raise
                self._metrics.retries.inc()
                body = mended

    async def _ask(self, body: bytes) -> Reply:
        self._splice.begin_round()
        async with self._upstream.request(self._client, body, same_bytes=False, readable=True) as response:
            self._headers = response.headers
            if response.status != 200:
                self._metrics.count_status(response.status)
                raise _Declined(response.status, await response.whole())
            if self._dialogue.streams:
                await self._relay_events(response)
            else:
                self._plain_body = await response.whole()
        if self._splice.error:
            self._metrics.upstream_errors.labels("stream").inc()
            raise _Declined(200, self._splice.error.raw)
        if self._dialogue.streams:
            return self._splice.reply()
        return self._dialogue.dialect.read_reply(parse_object(self._plain_body))

    async def _relay_events(self, response: Response) -> None:
        reader = EventReader()
        while not self._splice.ended and (piece := await response.piece()):
            await self._show(reader.feed(piece))
        await self._show(reader.close())
        await response.linger()

    async def _show(self, events: list[Event]) -> None:
        was_sealed = self._splice.seal
        data = b"".join(map(self._splice.feed, events))
        if self._splice.seal and not was_sealed and self._dialogue.follows_hidden_rounds:
            await asyncio.to_thread(self._dialogue.keep_lead_in, self._splice.seal)
        await self._emit(data)

    async def _emit(self, data: bytes, *, last: bool = False) -> None:
        # The status waits for the first event, so that a stream with none can still be an HTTP error.
        if data or last:
            if not self._client.started:
                await self._client.start(200, self._headers)
            await self._client.write(data, last=last)

    async def _pass_on(self, declined: _Declined) -> None:
        if declined.status == 200:
            await self._emit(declined.body, last=True)
        elif self._client.started:
            error = parse_object(declined.body) or {}
            if not isinstance(error.get("error"), dict):
                notice = f"elbowroom: upstream answered a recall round with status {declined.status}"
                error = self._dialogue.dialect.error(declined.status, notice)
            await self._client.write(self._splice.failure(error), last=True)
        else:
            await self._client.respond(declined.status, self._headers, declined.body)
