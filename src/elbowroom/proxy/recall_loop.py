"""The proxy's side of one exchange: what upstream is sent in each round, and what is kept afterwards.

Every method here may block, on the engine or the archive, and so runs off the event loop.
"""

from __future__ import annotations

import hashlib
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from elbowroom._base.references import MARK, is_own_tool, to_bytes
from elbowroom.conversation import Json
from elbowroom.engine import Fitted
from elbowroom.errors import BudgetError, InvalidRequest, Unfoldable
from elbowroom.formats.marks import advance_mark, without_marks
from elbowroom.formats.replies import OWN_TOOLS, MessageKey, Reply, ToolAnswer, ToolCall, WireFormat
from elbowroom.formats.wire import parse_object
from elbowroom.models import reply_limit
from elbowroom.proxy.chain import chain_of
from elbowroom.proxy.errors import Refusal
from elbowroom.proxy.hidden_turns import Ending, ProxyRecords, Recorded, restore
from elbowroom.proxy.notes import NotesCall, is_cached
from elbowroom.proxy.reading import Reading
from elbowroom.proxy.recovery import LESSON_SECONDS, Attempt, Calibration, Form, Lessons, SafetyNet, Size
from elbowroom.proxy.refusals import Problem, problem_of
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


def _name_of(*parts: object) -> str:
    return hashlib.sha256(to_bytes("\0".join(map(str, parts)))).hexdigest()[:32]


class RecallLoop:
    def __init__(
        self,
        tenant: Tenant,
        codec: WireFormat,
        reading: Reading,
        headers: Mapping[str, str],
        *,
        budget: int | None,
        hidden: frozenset[str],
        upstream: str = "",
    ) -> None:
        self.codec, self.hidden = codec, hidden
        self._reading, request = reading, reading.request
        self.streams = request.get("stream") is True
        self.replies: list[Reply] = []
        self._tenant, self._budget, self._original = tenant, budget, request
        self._history = codec.history(request)
        self._keys = reading.message_keys(codec)
        self._chain = tenant.chain_of(self._keys, session_of(headers, request))
        self.session = session_of(headers, request, self._chain.root)
        self.model = str(request.get("model") or "")
        self._name = _name_of(self.session, self._chain.root, self.model)
        self._upstream = _name_of(upstream)
        # A model may take the proxy's tools beside a client's own, and yet refuse them alone.
        self._route = _name_of(upstream, codec.format, self.model, bool(request.get("tools")))
        self._records = ProxyRecords(tenant, self.session)
        self._is_under_way = tenant.last_sent(self._name) is not None

        recorded, self._saved = Recorded({}, {}), Calibration()
        self._attempt = Attempt(self._saved)
        self._whole = False  # whether the archive could say what was sent before
        with tenant.surviving("reading earlier rounds", self.session):
            recorded = self._records.recorded(self._chain.turns)
            self._saved = self._records.calibration(self._name)
            self._attempt = Attempt(replace(self._saved, lessons=self._lessons(recorded)))
            self._whole = True
        self._restored = restore(codec, self._history, self._chain.turns, recorded)
        self._stale: set[str] = set()
        for turn in self._chain.turns[: recorded.stale_turns]:
            self._stale.update(turn.signatures, self._signatures(recorded.turns.get(turn.key, [])))
        self._rounds: list[Json] = []
        self._fitted: Fitted | None = None
        self._sent: Json = {}
        self._body = b""
        self._size = Size()
        self._net = SafetyNet(reply_limit(request))
        self._tried: set[int] = set()  # hashes of this round's bodies
        self._was_refused = False  # in this round

    def _lessons(self, recorded: Recorded) -> Lessons:
        def holds(lessons: Lessons) -> bool:
            return lessons.upstream == self._upstream and time.time() < lessons.until

        if holds(self._saved.lessons):
            return self._saved.lessons
        # Another conversation's form would void the thinking and the recalls that this one already has.
        is_bound = recorded.turns or any(turn.signatures for turn in self._chain.turns)
        if is_bound or self._is_under_way:
            return Lessons()
        return shared if holds(shared := self._records.shared_lessons(self._route)) else Lessons()

    def _signatures(self, messages: Sequence[Json]) -> set[str]:
        return {signature for message in messages for signature in self.codec.message_key(message).signatures}

    def _with_tools(self, messages: list[Json]) -> Json:
        request = self._original | {self.codec.key: messages}
        offered = [each for each in definitions(self.codec.format) if self._is_hidden(each)]
        return self.codec.offer(request, offered) if offered else request

    def _is_hidden(self, definition: Json) -> bool:
        return definition.get("function", definition)["name"] in self.hidden

    def _clients_own(self) -> Json:
        if not self._rounds:
            return dict(self._original)
        return self._original | {self.codec.key: [*self._history, *self._rounds]}

    def _usual(self) -> Json:
        messages = [*self._restored.messages, *self._rounds]
        if self._rounds:
            advance_mark(messages, len(self._restored.messages), self.codec.text_type)
        return self._with_tools(messages)

    def _fit(self, attempt: Attempt, *, record: bool = True) -> Json:
        form = attempt.lessons.form
        self._fitted, self._size = None, Size()
        if form == "unchanged":
            return self._clients_own()
        is_sparing = "sparing" in form
        with self._tenant.metrics.fit_seconds.time():
            fitted = self._fitted = self._tenant.engine.fit(
                self._clients_own() if is_sparing else self._usual(),
                self.session,
                budget=attempt.within or attempt.lessons.budget(self._budget, reply_limit(self._original)),
                fold=attempt.fold,
                format=self.codec.format,
                scale=attempt.calibration.scale,
                record=record,
                plain=attempt.plain or "plain" in form,
                compress=not is_sparing,
                trial=bool(attempt.why),
            )
        is_own = is_sparing and fitted.digest is None and fitted.tokens_before <= fitted.budget
        tokens = fitted.tokens_before if is_own else fitted.tokens_after
        self._size = Size(tokens, 0, fitted.attachments, fitted.budget, fitted.digest is not None)
        if record and not attempt.why:
            # Without the proxy there would have been one request, whatever the rounds and retries.
            self._tenant.metrics.tokens_before.inc(0 if self.replies else fitted.tokens_before)
            self._count(fitted)
        return self._clients_own() if is_own else dict(fitted.request)

    def _count(self, fitted: Fitted) -> None:
        metrics = self._tenant.metrics
        metrics.tokens_after.inc(self._size.tokens)
        if fitted.folded:
            metrics.count_fold()
        metrics.repairs.inc(fitted.repairs)
        sizes = f"{fitted.tokens_before:,} -> {self._size.tokens:,} tokens"
        log.info("%a %.60a: %s%s", self.session, self.model, sizes, ", folded" if fitted.folded else "")

    def _keep_sent(self) -> None:
        if self._fitted and not self._rounds:
            self._tenant.keep_sent(self._name, Sent(len(self._history), self._chain.tip, self._body))

    def _fit_or_refuse(self, record: bool) -> Json:
        try:
            return self._fit(self._attempt, record=record)
        except InvalidRequest as error:
            if self._tenant.last_sent(self._name):
                raise
            self._tenant.report("fitting", str(error), self.session)
            return self._clients_own()  # nothing of it was ever cut, so there is nothing to recall
        except BudgetError as error:
            calibration = self._attempt.calibration
            if calibration.scale == 1 and not calibration.lessons.ceiling:
                # Only a budget that the user has set is a reason to refuse what the provider might take.
                if self._budget is None or isinstance(error, Unfoldable):
                    raise
                raise Refusal(400, str(error)) from None
        # What was learnt may be wrong, and with no request sent it could never be corrected.
        self._attempt = Attempt(Calibration(lessons=replace(calibration.lessons, ceiling=None)))
        return self._fit_or_refuse(record)

    def _best_without_engine(self) -> Json:
        """The last request and what has been added since: near the budget, and with the same prefix."""
        self._fitted, self._size = None, Size()
        request = self._usual() if self._attempt.lessons.form in ("usual", "plain") else self._clients_own()
        sent = self._tenant.last_sent(self._name)
        if sent is None or chain_of(self._keys[: sent.covers]).tip != sent.chain:
            return request
        earlier = self.codec.history(parse_object(sent.body) or {})
        messages = [*map(without_marks, earlier), *self._history[sent.covers :], *self._rounds]
        return request | {self.codec.key: messages}

    def _encode(self, request: Json, attempt: Attempt) -> bytes:
        stale = self._stale | self._all_signatures() if attempt.drops_thinking else self._stale
        if stale:
            request[self.codec.key] = self.codec.remove(self.codec.history(request), signatures=stale)
        if len(self.replies) >= MOST_ROUNDS - 1:
            request["tool_choice"] = self.codec.no_calls
        body = self._body = self._reading.serialize(request)
        self._sent, self._size = request, self._size._replace(bytes=len(body))
        return body

    def _all_signatures(self) -> set[str]:
        return self._signatures([*self._restored.messages, *self._rounds])

    def next_request(self, *, record: bool = True) -> bytes:
        self._net, self._tried, request = SafetyNet(reply_limit(self._original)), set(), None
        self._was_refused = False
        if self._whole:
            with self._tenant.surviving("fitting", self.session):
                request = self._fit_or_refuse(record)
        body = self._encode(request or self._best_without_engine(), self._attempt)
        if record:
            self._keep_sent()
        if record and (problem := self._attempt.lessons.foreseen(self._size)):
            return self._first_new(self._net.mends(problem, self._attempt, self._size)) or body
        return body

    def problem_of(self, status: int, body: bytes) -> Problem | None:
        return problem_of(status, body, self._original.keys() - {self.codec.key, "model", "tools", "user"})

    def mended_request(self, problem: Problem, said: str) -> bytes | None:
        """The request to send after this refusal, or None if it stands."""
        self._was_refused = True
        return self._first_new(self._net.attempts(problem, self._attempt, self._size, said))

    def _first_new(self, attempts: Iterable[Attempt]) -> bytes | None:
        """Take up the first attempt whose body has not been tried."""
        self._tried.add(hash(self._body))
        for attempt in attempts:
            before = self._rounds, self._fitted, self._sent, self._body, self._size
            if attempt.lessons.form != self._attempt.lessons.form:
                self._rounds = []  # they may be what was refused
            with (
                self._tenant.surviving("mending a refused request", self.session),
                suppress(BudgetError, InvalidRequest),
            ):
                body = self._encode(self._fit(attempt), attempt)
                if hash(body) not in self._tried:
                    self._attempt = attempt
                    return body
            self._rounds, self._fitted, self._sent, self._body, self._size = before
        return None

    @property
    def sent_clients_own(self) -> bool:
        return self._sent == self._original

    @property
    def is_on_trial(self) -> bool:
        return bool(self._attempt.why)

    def accept(self) -> None:
        """Upstream has taken a mended request, so its view and its lessons are kept."""
        attempt, before = self._attempt, self._saved.lessons
        until = time.time() + LESSON_SECONDS if self._was_refused else attempt.lessons.until
        lessons = replace(attempt.lessons, upstream=self._upstream, until=until)
        self._attempt = Attempt(replace(attempt.calibration, lessons=lessons))
        with self._tenant.surviving("keeping a mended request", self.session):
            if self._fitted and self._fitted.keep:
                self._fitted.keep()
                self._count(self._fitted)
                self._keep_sent()
            if attempt.drops_thinking:
                self._stale |= self._all_signatures()
                if sealed := [turn for turn in self._chain.turns if turn.signatures]:
                    self._records.keep_stale(sealed[-1])
            if lessons.form != before.form and self._suits_others(lessons.form):
                self._records.share_lessons(self._route, lessons)
            self._keep_calibration()
        if self._was_refused:
            self._tenant.report("mending a refused request", "; ".join(attempt.why), self.session)

    def _suits_others(self, form: Form) -> bool:
        """Whether other conversations with this model should start in this form."""
        took_tools_so_far = self._is_under_way and not self.replies
        return form != "unchanged" and not (form == "sparing" and took_tools_so_far)

    def _keep_calibration(self) -> None:
        if self._attempt.calibration != self._saved:
            self._records.keep_calibration(self._name, self._attempt.calibration)
            self._saved = self._attempt.calibration

    def take(self, reply: Reply, shown_id: str | None) -> bool:
        """Answer the proxy's own calls in a reply. Returns whether another round follows.

        `shown_id` is the id under which the client's stream was opened.
        """
        if self.is_on_trial:
            self.accept()
        self.replies.append(reply)
        self._calibrate(reply)
        self._original = self.codec.next_round(self._original, reply)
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
        calibration = self._attempt.calibration
        if reply.usage and reply.single_pass:
            calibration = calibration.after_usage(self._size.tokens, reply.usage.prompt)
        if self._fitted and self._fitted.folded and not self._was_refused:
            calibration = replace(calibration, lessons=calibration.lessons.after_fold())
        self._attempt = Attempt(calibration)
        if self._whole:
            with self._tenant.surviving("keeping the estimate's correction", self.session):
                self._keep_calibration()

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
        if (
            due
            and self.replies
            and not self.codec.repeats_earlier(self._sent)
            and is_cached(self.codec, self._sent, self.replies[-1])
        ):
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
