"""Decide what becomes of a request to one of the three APIs: fitted, observed or passed through."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from elbowroom.conversation import Json
from elbowroom.formats.replies import WireFormat
from elbowroom.formats.wire import serialize
from elbowroom.proxy.connection import decompress
from elbowroom.proxy.errors import Refusal
from elbowroom.proxy.exchange import Tap
from elbowroom.proxy.hidden_turns import ProxyRecords
from elbowroom.proxy.reading import Reading
from elbowroom.proxy.recall_loop import RecallLoop, missing_tools
from elbowroom.proxy.tenant import Tenant, is_aside, session_of

_LONGEST_ID = 200


class Forward(NamedTuple):
    """Send this body, and pass the response on untouched."""

    body: bytes
    handling: str = "passed"  # for the metrics
    same_bytes: bool = True
    tap: Tap | None = None
    settle: Callable[[], None] | None = None  # to call once the client has its response
    instead: bytes | None = None  # to send if upstream refuses `body`


@dataclass(frozen=True)
class Planner:
    """Its methods block, and run off the event loop."""

    tenant: Tenant
    budget: int | None
    shares_archive: bool  # whether a client's own recall tool would find what the proxy has cut
    rehearsal: Tenant | None  # set when only observing: a scratch archive, since nothing was really cut

    def plan(
        self,
        codec: WireFormat,
        headers: Mapping[str, str],
        body: bytes,
        *,
        only_reads: bool,
        upstream: str = "",
    ) -> RecallLoop | Forward:
        reading = self.tenant.read(decompress(body, headers.get("content-encoding", "")), codec, headers)
        if reading is None:
            return Forward(body)
        request = reading.request
        with self.tenant.surviving("reading the request", session_of(headers, request)):
            if only_reads:
                return self._for_reading(codec, reading, headers, body, upstream)
            history = codec.fittable_history(request)
            if history is None or is_aside(headers, history, request):
                return self._passing(codec, request, headers, body)
            if self.rehearsal:
                return self._observing(self.rehearsal, codec, reading, headers, body)
            return self._loop(self.tenant, codec, reading, headers, upstream)
        return Forward(body)

    def _loop(
        self,
        tenant: Tenant,
        codec: WireFormat,
        reading: Reading,
        headers: Mapping[str, str],
        upstream: str = "",
    ) -> RecallLoop:
        hidden = missing_tools(codec, reading.request, self.shares_archive)
        return RecallLoop(
            tenant, codec, reading, headers, budget=self.budget, hidden=hidden, upstream=upstream
        )

    def _for_reading(
        self, codec: WireFormat, reading: Reading, headers: Mapping[str, str], body: bytes, upstream: str
    ) -> Forward:
        """A conversation is counted as it would be sent. A lone message is a client weighing a file."""
        history = codec.fittable_history(reading.request) or []
        if self.rehearsal or not any(codec.message_key(message).role == "assistant" for message in history):
            return Forward(body)
        fitted = self._loop(self.tenant, codec, reading, headers, upstream).next_request(record=False)
        return Forward(fitted, "counted", same_bytes=False, instead=body)

    def _passing(self, codec: WireFormat, request: Json, headers: Mapping[str, str], body: bytes) -> Forward:
        session = session_of(headers, request)
        records, tap = ProxyRecords(self.tenant, session), Tap(codec)

        def settle() -> None:
            with self.tenant.surviving("keeping usage", session):
                records.keep_usage(tap.replies(), str(request.get("model") or ""))

        previous = request.get("previous_response_id")
        ending = records.ending(previous[:_LONGEST_ID]) if isinstance(previous, str) else None
        if ending is None:
            return Forward(body, tap=tap, settle=settle)
        request["previous_response_id"] = ending.reply_id
        if ending.results:
            request["input"] = [*ending.results, *request["input"]]
        return Forward(serialize(request), same_bytes=False, tap=tap, settle=settle)

    def _observing(
        self, rehearsal: Tenant, codec: WireFormat, reading: Reading, headers: Mapping[str, str], body: bytes
    ) -> Forward:
        tap = Tap(codec)

        def settle() -> None:
            with self.tenant.surviving("observing", session_of(headers, reading.request)):
                loop = self._loop(rehearsal, codec, reading, headers)
                ProxyRecords(self.tenant, loop.session).keep_usage(tap.replies(), loop.model)
                try:
                    loop.next_request()
                except Refusal as refusal:
                    self.tenant.report("observing", f"this would have been refused: {refusal}", loop.session)

        return Forward(body, "observed", tap=tap, settle=settle)
