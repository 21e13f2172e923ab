"""Decide what becomes of a request to one of the three APIs: fitted, observed or passed through."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from elbowroom.conversation import Json
from elbowroom.proxy.bodies import decompress, parse_object, serialize
from elbowroom.proxy.dialects.base import Dialect
from elbowroom.proxy.failures import Refusal
from elbowroom.proxy.hints import is_aside, session_of
from elbowroom.proxy.ledger import Ledger
from elbowroom.proxy.recall_loop import Dialogue, missing_tools
from elbowroom.proxy.relay import Tap
from elbowroom.proxy.tenant import Tenant

_LONGEST_ID = 200


class Forward(NamedTuple):
    """Send this body, and pass the response on untouched."""

    body: bytes
    handling: str = "passed"  # for the metrics
    same_bytes: bool = True
    tap: Tap | None = None
    settle: Callable[[], None] | None = None  # to call once the client has its response


@dataclass(frozen=True)
class Planner:
    """Its methods block, and run off the event loop."""

    tenant: Tenant
    budget: int | None
    shares_archive: bool  # whether a client's own recall tool would find what the proxy has cut
    rehearsal: Tenant | None  # set when only observing: a scratch archive, since nothing was really cut

    def plan(
        self, dialect: Dialect, headers: Mapping[str, str], body: bytes, *, only_reads: bool
    ) -> Dialogue | Forward:
        request = parse_object(decompress(body, headers.get("content-encoding", "")))
        if request is None:
            return Forward(body)
        with self.tenant.surviving("reading the request", session_of(headers, request)):
            if only_reads:
                return self._for_reading(dialect, request, headers, body)
            history = dialect.history(request)
            if history is None or is_aside(headers, history, request):
                return self._passing(dialect, request, headers, body)
            request[dialect.key] = history
            if self.rehearsal:
                return self._observing(self.rehearsal, dialect, request, headers, body)
            return self._dialogue(self.tenant, dialect, request, headers)
        return Forward(body)

    def _dialogue(
        self, tenant: Tenant, dialect: Dialect, request: Json, headers: Mapping[str, str]
    ) -> Dialogue:
        hidden = missing_tools(dialect, request, self.shares_archive)
        return Dialogue(tenant, dialect, request, headers, budget=self.budget, hidden=hidden)

    def _for_reading(
        self, dialect: Dialect, request: Json, headers: Mapping[str, str], body: bytes
    ) -> Forward:
        """A conversation is counted as it would be sent. A lone message is a client weighing a file."""
        history = dialect.history(request) or []
        if self.rehearsal or not any(dialect.glance(message).role == "assistant" for message in history):
            return Forward(body)
        fitted = self._dialogue(self.tenant, dialect, request, headers).next_request(record=False)
        return Forward(fitted, "counted", same_bytes=False)

    def _passing(self, dialect: Dialect, request: Json, headers: Mapping[str, str], body: bytes) -> Forward:
        session = session_of(headers, request)
        ledger, tap = Ledger(self.tenant, session), Tap(dialect)

        def settle() -> None:
            with self.tenant.surviving("keeping usage", session):
                ledger.keep_usage(tap.replies(), str(request.get("model") or ""))

        previous = request.get("previous_response_id")
        ending = ledger.ending(previous[:_LONGEST_ID]) if isinstance(previous, str) else None
        if ending is None:
            return Forward(body, tap=tap, settle=settle)
        request["previous_response_id"] = ending.reply_id
        if ending.results:
            request["input"] = [*ending.results, *request["input"]]
        return Forward(serialize(request), same_bytes=False, tap=tap, settle=settle)

    def _observing(
        self, rehearsal: Tenant, dialect: Dialect, request: Json, headers: Mapping[str, str], body: bytes
    ) -> Forward:
        tap = Tap(dialect)

        def settle() -> None:
            with self.tenant.surviving("observing", session_of(headers, request)):
                dialogue = self._dialogue(rehearsal, dialect, request, headers)
                Ledger(self.tenant, dialogue.session).keep_usage(tap.replies(), dialogue.model)
                try:
                    dialogue.next_request()
                except Refusal as refusal:
                    self.tenant.report(
                        "observing", f"this would have been refused: {refusal}", dialogue.session
                    )

        return Forward(body, "observed", tap=tap, settle=settle)
