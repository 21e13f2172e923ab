"""The proxy's side of one exchange: what upstream is sent in each round, and what is kept afterwards.

Every method here may block, on the engine or the archive, and so runs off the event loop.
"""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence

from elbowroom._base.references import MARK, is_own_tool, to_bytes
from elbowroom.conversation import Json
from elbowroom.engine import Fitted
from elbowroom.errors import BudgetError
from elbowroom.formats.marks import without_marks
from elbowroom.formats.replies import OWN_TOOLS, MessageKey, Reply, ToolAnswer, ToolCall, WireFormat
from elbowroom.formats.wire import parse_object, serialize
from elbowroom.proxy.chain import chain_of
from elbowroom.proxy.errors import Refusal
from elbowroom.proxy.hidden_turns import Ending, ProxyRecords, Recorded, restore
from elbowroom.proxy.notes import NotesCall, is_cached
from elbowroom.proxy.recovery import Calibration, NoTools, Problem, StaleThinking, TooLong
from elbowroom.proxy.tenant import Sent, Tenant, log, session_of
from elbowroom.recall import tools
from elbowroom.recall.definitions import definitions

MOST_ROUNDS = 16

_LAST_ROUND = f"\n{MARK}: that was the last recall for this reply. Answer with what you have.]"


def missing_tools(codec: WireFormat, request: Json, shares_archive: bool) -> frozenset[str]:
    """The recall tools that the proxy has to offer and answer itself."""
    declared = dict(codec.tools(request))
    # A deferred tool can turn up at any turn, and withdrawing the proxy's then would change the prefix.
    usable = [name for name, deferred in declared.items() if is_own_tool(name) and not deferred]
    if shares_archive and any(name.endswith("recall") for name in usable):
        return frozenset()
    return OWN_TOOLS - declared.keys()


class RecallLoop:
    def __init__(
        self,
        tenant: Tenant,
        codec: WireFormat,
        request: Json,
        headers: Mapping[str, str],
        *,
        budget: int | None,
        hidden: frozenset[str],
    ) -> None:
        self.codec, self.hidden = codec, hidden
        self.streams = request.get("stream") is True
        self.replies: list[Reply] = []
        self._tenant, self._budget, self._original = tenant, budget, request
        self._history: list[Json] = request[codec.key]
        self._keys = [codec.message_key(message) for message in self._history]
        self._chain = tenant.chain_of(self._keys, session_of(headers, request))
        self.session = session_of(headers, request, self._chain.root)
        self.model = str(request.get("model") or "")
        name = f"{self.session}\0{self._chain.root}\0{self.model}"
        self._name = hashlib.sha256(to_bytes(name)).hexdigest()[:32]
        self._records = ProxyRecords(tenant, self.session)

        recorded, self._calibration = Recorded({}, {}), Calibration()
        self._whole = False  # whether the archive could say what was sent before
        with tenant.surviving("reading earlier rounds", self.session):
            recorded = self._records.recorded(self._chain.turns)
            self._calibration = self._records.calibration(self._name)
            self._whole = True
        self._restored = restore(codec, self._history, self._chain.turns, recorded)
        self._stale: set[str] = set()
        for turn in self._chain.turns[: recorded.stale_turns]:
            self._stale.update(turn.signatures, self._signatures(recorded.turns.get(turn.key, [])))
        self._rounds: list[Json] = []
        self._fitted: Fitted | None = None
        self._sent: Json = {}
        self._mended: set[type] = set()

    def _signatures(self, messages: Sequence[Json]) -> set[str]:
        return {signature for message in messages for signature in self.codec.message_key(message).signatures}

    def _with_tools(self, messages: list[Json]) -> Json:
        request = self._original | {self.codec.key: messages}
        offered = [each for each in definitions(self.codec.format) if self._is_hidden(each)]
        return self.codec.offer(request, offered) if offered else request

    def _is_hidden(self, definition: Json) -> bool:
        return definition.get("function", definition)["name"] in self.hidden

    def _fit(self, *, fold: bool = False, record: bool = True) -> Json:
        metrics = self._tenant.metrics
        with metrics.fit_seconds.time():
            fitted = self._fitted = self._tenant.engine.fit(
                self._with_tools([*self._restored.messages, *self._rounds]),
                self.session,
                budget=self._calibration.budget(self._budget),
                fold=fold,
                format=self.codec.format,
                scale=self._calibration.scale,
                record=record,
            )
        if record:
            # Without the proxy there would have been one request, whatever the rounds and retries.
            metrics.tokens_before.inc(0 if self.replies or self._mended else fitted.tokens_before)
            metrics.tokens_after.inc(fitted.tokens_after)
            if fitted.folded:
                metrics.count_fold()
            metrics.repairs.inc(fitted.repairs)
            sizes = f"{fitted.tokens_before:,} -> {fitted.tokens_after:,} tokens"
            log.info("%a %.60a: %s%s", self.session, self.model, sizes, ", folded" if fitted.folded else "")
        return dict(fitted.request)

    def _fit_or_refuse(self, record: bool) -> Json:
        try:
            return self._fit(record=record)
        except BudgetError as error:
            if self._calibration == Calibration():
                raise Refusal(400, str(error)) from None
        # What was learnt may be wrong, and with no request sent it could never be corrected.
        self._calibration = Calibration()
        return self._fit_or_refuse(record)

    def _best_without_engine(self) -> Json:
        """The last request and what has been added since: near the budget, and with the same prefix."""
        sent = self._tenant.last_sent(self._name)
        if sent is None or chain_of(self._keys[: sent.covers]).tip != sent.chain:
            return self._with_tools([*self._restored.messages, *self._rounds])
        earlier = (parse_object(sent.body) or {})[self.codec.key]
        messages = [*map(without_marks, earlier), *self._history[sent.covers :], *self._rounds]
        return self._with_tools(self._history) | {self.codec.key: messages}

    def _encode(self, request: Json, *, record: bool = True) -> bytes:
        if self._stale:
            request[self.codec.key] = self.codec.remove(request[self.codec.key], signatures=self._stale)
        if len(self.replies) >= MOST_ROUNDS - 1:
            request["tool_choice"] = self.codec.no_calls
        self._sent, body = request, serialize(request)
        if record and self._fitted and not self._rounds:
            self._tenant.keep_sent(self._name, Sent(len(self._history), self._chain.tip, body))
        return body

    def next_request(self, *, record: bool = True) -> bytes:
        self._fitted = None
        if self._whole:
            with self._tenant.surviving("fitting", self.session):
                return self._encode(self._fit_or_refuse(record), record=record)
        return self._encode(self._best_without_engine())

    def mended_request(self, problem: Problem) -> bytes | None:
        """The request to send after this refusal, or None if it stands. Each kind gets one try."""
        if type(problem) in self._mended:
            return None
        self._mended.add(type(problem))
        with self._tenant.surviving("mending a refused request", self.session):
            match problem:
                case TooLong(share) if self._fitted:
                    self._calibration = self._calibration.after_refusal(self._fitted.tokens_after, share)
                    request = self._fit(fold=True)
                    self._records.keep_calibration(self._name, self._calibration)
                    return self._encode(request)
                case StaleThinking():
                    return self._without_thinking()
                case NoTools() if self.hidden and not self._original.get("tools"):
                    why = "the model takes no tools, and could not recall, so the request was sent unchanged"
                    self._tenant.report("offering recall", why, self.session)
                    self._fitted = None
                    return serialize(self._original)
        return None

    def _without_thinking(self) -> bytes | None:
        signatures = self._signatures([*self._restored.messages, *self._rounds]) - self._stale
        if not signatures:
            return None
        self._stale |= signatures
        why = "upstream refused thinking that was signed under another prefix, so it is left out from now on"
        self._tenant.report("sending thinking", why, self.session)
        if sealed := [turn for turn in self._chain.turns if turn.signatures]:
            with self._tenant.surviving("marking thinking as stale", self.session):
                self._records.keep_stale(sealed[-1])
        return self._encode(dict(self._fitted.request) if self._fitted else self._best_without_engine())

    def take(self, reply: Reply, shown_id: str | None) -> bool:
        """Answer the proxy's own calls in a reply. Returns whether another round follows.

        `shown_id` is the id under which the client's stream was opened.
        """
        self.replies.append(reply)
        self._calibrate(reply)
        own = [call for call in reply.calls if call.name in self.hidden]
        if not reply.complete:
            self._rounds += self.codec.remove(reply.messages, calls={call.id for call in own})
            results = []
        else:
            # Where files need a message of their own, it must not come before the client's results.
            with_files = self.codec.results_hold_files or len(own) == len(reply.calls)
            results = self.codec.results([self._answer(call, with_files) for call in own])
            self._rounds += [*reply.messages, *results]
        goes_on = bool(results) and len(own) == len(reply.calls)
        with self._tenant.surviving("keeping recall rounds", self.session):
            # After every round, since the client may keep what it has if the next one never ends.
            if results or len(self.replies) > 1 or self._restored.reopened:
                self._keep_turn()
            last_id = str(reply.body.get("id"))
            differs = bool(results) or shown_id not in (None, last_id)
            if differs and not goes_on and self.codec.is_kept_upstream(self._original):
                self._records.keep_ending(shown_id or last_id, Ending(last_id, results))
        return goes_on

    @property
    def follows_hidden_rounds(self) -> bool:
        return bool(self._rounds) or self._restored.reopened

    def keep_lead_in(self, signature: str) -> None:
        """To be called before the client is shown thinking that follows hidden rounds."""
        with self._tenant.surviving("keeping recall rounds", self.session):
            turn = chain_of([*self._keys, MessageKey("assistant")], self._chain).turns[-1]
            self._records.keep_lead_in(turn.lead_in_key(signature), self._turn_so_far())

    def _turn_so_far(self) -> list[Json]:
        return [*map(without_marks, self._restored.open_turn), *self._rounds]

    def _calibrate(self, reply: Reply) -> None:
        if self._fitted and reply.usage and reply.single_pass:
            before = self._calibration
            self._calibration = before.after_usage(self._fitted.tokens_after, reply.usage.prompt)
            if self._calibration != before:
                with self._tenant.surviving("keeping the estimate's correction", self.session):
                    self._records.keep_calibration(self._name, self._calibration)

    def _answer(self, call: ToolCall, with_files: bool) -> ToolAnswer:
        tenant = self._tenant
        found = tools.Answer(f"{MARK}: the call failed inside the proxy.]", False)
        tenant.metrics.recalls.inc()
        with tenant.surviving("recalling", self.session), tenant.metrics.recall_seconds.time():
            found = tools.answer(
                tenant.store,
                call.name,
                call.arguments,
                session=self.session,
                project=tenant.project,
                with_files=with_files,
            )
            tenant.metrics.recall_hits.inc(found.hit)
        is_last = len(self.replies) == MOST_ROUNDS - 1
        return ToolAnswer(call.id, found.text + _LAST_ROUND * is_last, found.files)

    def notes_call(self) -> NotesCall | None:
        """The call that is to follow this exchange, if a fold is near."""
        due = self._fitted and self._fitted.notes_due
        if due and self.replies and is_cached(self.codec, self._sent, self.replies[-1]):
            return NotesCall(self._tenant, self.codec, self._sent, due)
        return None

    def _keep_turn(self) -> None:
        own = {call.id for reply in self.replies for call in reply.calls if call.name in self.hidden}
        said = [self.codec.message_key(message) for reply in self.replies for message in reply.messages]
        seen = [
            MessageKey(
                "assistant", key.text, tuple(each for each in key.ids if each not in own), key.signatures
            )
            for key in said
        ]
        if not any(key.text.strip() or key.ids or key.signatures for key in seen):
            return
        turn = chain_of([*self._keys, *seen], self._chain).turns[-1]
        whole = self._turn_so_far()
        without_thinking = self.codec.remove(whole, signatures=self._signatures(whole))
        self._records.keep_turn({turn.bare_key: without_thinking, turn.key: whole})

    def settle(self) -> None:
        with self._tenant.surviving("keeping usage", self.session):
            self._records.keep_usage(self.replies, self.model)
