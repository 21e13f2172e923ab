"""The way of a request: decode, archive, compress what is new, fold if due, encode."""

from __future__ import annotations

import math
import threading
from collections import Counter, OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct, structs

from elbowroom._base.references import ref_of
from elbowroom.conversation import Json
from elbowroom.digest import planner
from elbowroom.digest.state import DigestState
from elbowroom.engine.conversation import catch_up
from elbowroom.engine.extend import Extension, paths_returned_to, with_reminder
from elbowroom.engine.fold import Folded, Folding, Remember, Summarizer
from elbowroom.engine.history import KINDS, FixedPart, History, TokenCounter
from elbowroom.engine.journal import Journal
from elbowroom.engine.results import Fitted
from elbowroom.engine.view import Entry, View, render, tokens_in
from elbowroom.errors import BudgetError
from elbowroom.formats import Codec, decode_at
from elbowroom.formats.marks import cache_seconds
from elbowroom.store.batch import WriteBatch
from elbowroom.store.contract import Store

# A fold that the host asks for is sized as if the window were full, but never smaller than this.
_LEAST_FORCED_ROOM = 4_000


class FitOptions(Struct, frozen=True, kw_only=True):
    """One call of `fit`, with every default settled."""

    request: Mapping[str, Any]
    store: Store
    session: str
    project: str
    now: float
    budget: int
    reserve: int
    scale: float
    fold: bool
    record: bool
    compress: bool
    summarizer: Summarizer | None
    remember: Remember | None

    def scaled(self, tokens: int) -> int:
        return math.ceil(tokens * self.scale)


class _Outcome(Struct, frozen=True):
    view: View
    parent: View | None = None  # the view that it extends
    base: View | None = None
    folded: bool = False
    repairs: int = 0


class Conversation:
    """Fits one conversation. It is only a cache: the store and the request are enough to rebuild it."""

    def __init__(self, codec: Codec, tokenizer: str) -> None:
        counter = TokenCounter(codec, tokenizer)
        self.history = History(codec, counter)
        self._fixed = FixedPart(codec, counter)
        self._lock = threading.Lock()
        self._notebook = DigestState()
        self._view: View | None = None

    def fit(self, order: FitOptions) -> Fitted:
        with self._lock:
            # Taken out while they may be ahead of the store, so that an error leaves nothing stale behind.
            cached, state = self._view, self._notebook
            self._view, self._notebook = None, DigestState()
            self._fixed.follow(order.request)
            lead = len(self._fixed.messages)
            raws = self.history.codec.history(order.request)[lead:]
            known = self.history.follow(raws, lead)
            cached = cached if cached and cached.length <= known else None
            state = state if state.read_up_to <= known else DigestState()
            while not (done := _Fit(self._fixed, self.history, state, order, known).run(cached)):
                # Another process fitted the same history first, and its view is the one that stands.
                order, state = structs.replace(order, fold=False), DigestState()
            fitted, self._view, self._notebook = done
            self.history.settle(raws, self._view.fold.cut if self._view.fold else 0)
            return fitted


class _Fit:
    def __init__(
        self, fixed: FixedPart, history: History, state: DigestState, order: FitOptions, known: int
    ) -> None:
        self.fixed = fixed
        self.history = history
        self.state = state
        self.order = order
        self.known = known
        self.batch = WriteBatch(order.now)
        self.journal = Journal.of_session(order.store, history, order.session)
        self.room = int((order.budget - order.reserve) / order.scale) - fixed.tokens

    def run(self, cached: View | None) -> tuple[Fitted, View, DigestState] | None:
        order, batch = self.order, self.batch
        self._check_fixed_part()
        own = self.journal.latest(cached)
        if own is None:
            # The session is new or was forgotten, so no page of the story may be taken as archived.
            self.state = DigestState()
        previous = own or self._inherit()
        outcome = self._advance(previous, is_own=own is not None)
        view = outcome.view
        fitted = self._fitted(outcome)
        if fitted.digest and not outcome.parent:
            batch.keep(fitted.digest, "shown")
        if order.record:
            self._note_fit(outcome, fitted, previous)
        if view is not own:
            opening = self.fixed.documents() if self.fixed.changed or not own else []
            batch.documents[:0] = [*opening, *self.history.documents(own.length if own else 0)]
            batch.records.update(self.journal.records(view, outcome.parent, outcome.base, order.budget))
        if view is not own or batch.events:
            conflicts = batch.commit(order.store, order.session, order.project)
            if self.journal.key_of(view) in conflicts:
                return None
        return fitted, view, self.state

    def _check_fixed_part(self) -> None:
        if self.room < min(len(self.history), 1):
            order = self.order
            system, tools = order.scaled(self.fixed.system_tokens), order.scaled(self.fixed.tool_tokens)
            reserved = f", {order.reserve:,} reserved" if order.reserve else ""
            raise BudgetError(
                f"the fixed part of the request ({system:,} tokens of system prompt, {tools:,} of tools"
                f"{reserved}) leaves no room in the budget of {order.budget:,}"
            )

    def _inherit(self) -> View | None:
        view = self.journal.inherited(self.order.budget)
        if view and view.fold:
            # This session must hold the digest's pages too, or they would go when the other is forgotten.
            catch_up(self.state, self.history, self.order.store)
            for page in (
                *self.state.story.tell(view.fold.told).pages,
                view.fold.summary,
                view.fold.memory,
            ):
                self.batch.keep(page, "summary")
        return view

    def _advance(self, previous: View | None, *, is_own: bool) -> _Outcome:
        order, length = self.order, len(self.history)
        if previous and previous.length == length and 0 < previous.first_budget < order.budget:
            previous = None
        is_repeat = previous is not None and previous.length == length
        start = previous or View()
        revision = self.journal.next_revision(length)
        made = View(length, revision, time=order.now, first_budget=0 if previous else order.budget)
        grown, tokens = None, self.room + 1
        if extended := self._extension(start, self.room).extend(
            start.length, start.entries, start.stale_before
        ):
            entries = self._with_reminder(start, (*start.entries, *extended.entries))
            tokens = tokens_in(entries)
            view = structs.replace(made, entries=entries, fold=start.fold, ends_open=extended.ends_open)
            parent = previous if is_own and start.revision >= 0 else None
            grown = _Outcome(start if is_own and is_repeat else view, parent, repairs=extended.repairs)
        if grown and tokens <= self.room and not self._wants_fold(tokens, None if is_repeat else previous):
            return grown

        events, self.batch.events = self.batch.events, []
        room = min(self.room, max(tokens, _LEAST_FORCED_ROOM)) if order.fold else self.room
        try:
            folded = self._fold(start, room)
        except BudgetError:
            if not grown or tokens > self.room:
                raise
            folded = None
        if not folded or (grown and tokens <= tokens_in(folded.entries)):
            # The fold was by choice, and gains nothing.
            assert grown
            self.batch.events = events
            return grown
        if previous and is_repeat and previous.first_budget:
            made = structs.replace(made, first_budget=order.budget)
        view = structs.replace(
            made, entries=folded.entries, fold=folded.fold, ends_open=folded.tail.ends_open
        )
        return _Outcome(view, None, self._base(view, folded), True, folded.tail.repairs)

    def _with_reminder(self, start: View, entries: tuple[Entry, ...]) -> tuple[Entry, ...]:
        history = self.history
        if not start.fold or start.length != planner.newest_exchange(history.messages):
            return entries
        if not (paths := paths_returned_to(history.messages, start.length, start.fold)):
            return entries
        catch_up(self.state, history, self.order.store)
        allowance = planner.reminder_allowance(self.room, tokens_in(entries))
        return with_reminder(history, self.state, entries, paths, start.fold.cut, allowance)

    def _extension(self, start: View, room: int) -> Extension:
        first_new = max(start.length, self.known)
        return Extension(self.history, self.batch, room, compress=self.order.compress, first_new=first_new)

    def _wants_fold(self, tokens: int, previous: View | None) -> bool:
        history = self.history
        if self.order.fold:
            return planner.newest_exchange(history.messages) > 0
        if previous is None:
            return False
        marked = history.raws[max(history.marked)] if history.marked else None
        cold_cache = self.order.now - previous.time > cache_seconds(marked)
        return planner.is_due(
            tokens, self.room, new_turn=planner.is_new_turn(history.messages), cold_cache=cold_cache
        )

    def _fold(self, start: View, room: int) -> Folded:
        order, history = self.order, self.history
        catch_up(self.state, history, order.store)
        return Folding(
            history,
            self.state,
            self._extension(start, room),
            self.batch,
            room,
            start.fold,
            history.codec.thinks(order.request),
            order.summarizer,
            order.remember,
        ).run()

    def _base(self, view: View, folded: Folded) -> View | None:
        messages = self.history.messages
        reply, replied = planner.newest_exchange(messages), planner.newest_input(messages)
        if folded.fold.told == len(messages) or replied == len(messages):
            return None
        newest = next(
            (at for at, e in enumerate(view.entries) if (e.source or 0) >= reply), len(view.entries)
        )
        return View(reply, -1, view.entries[:newest], view.fold, view.time, stale_before=replied)

    def _fitted(self, outcome: _Outcome) -> Fitted:
        order, history, view = self.order, self.history, outcome.view
        codec, lead = history.codec, len(self.fixed.messages)
        raws = codec.history(order.request)
        request = dict(order.request)
        # A Responses request may give its one message as a bare string.
        if isinstance(request[codec.key], list) or any(entry.written for entry in view.entries):
            request[codec.key] = [*raws[:lead], *render(view, history, raws[lead:])]
        return Fitted(
            request=request,
            tokens_before=order.scaled(self.fixed.tokens + history.tokens),
            tokens_after=order.scaled(self.fixed.tokens + tokens_in(view.entries)),
            folded=outcome.folded,
            budget=order.budget,
            repairs=outcome.repairs,
            digest=view.entries[0].message.text if view.fold else None,
            format=codec.format,
            chain=history.chain_of(len(history)),
        )

    def _note_fit(self, outcome: _Outcome, fitted: Fitted, previous: View | None) -> None:
        kinds = Counter(system=self.fixed.system_tokens, tools=self.fixed.tool_tokens)
        for entry in outcome.view.entries:
            for kind, tokens in entry.weight.items():
                kinds[kind] += tokens
        cached = self.fixed.tokens + (0 if outcome.folded else tokens_in(previous.entries)) if previous else 0
        self.batch.note(
            "fit",
            model=str(self.order.request.get("model") or "")[:200],
            budget=fitted.budget,
            messages=len(self.fixed.messages) + len(self.history),
            tokens_before=fitted.tokens_before,
            tokens_after=fitted.tokens_after,
            folded=fitted.folded,
            repairs=fitted.repairs,
            cached_tokens=min(self.order.scaled(cached), fitted.tokens_after),
            digest=fitted.digest and ref_of(fitted.digest),
            chain=fitted.chain,
            kinds={kind: self.order.scaled(kinds[kind]) for kind in KINDS},
        )


_MOST_CONVERSATIONS = 256
_MOST_TOKENS = 20_000_000


def _opening(codec: Codec, raws: Sequence[Json]) -> int:
    """A session may hold many conversations, such as subagents. Their first messages tell them apart."""
    for position, raw in enumerate(raws):
        message = decode_at(codec, raw, position)[1]
        if message.role != "system":
            return hash(message.text)
    return 0


class ConversationCache:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._recent: OrderedDict[tuple[str, str, str, int], Conversation] = OrderedDict()

    def find(self, session: str, codec: Codec, tokenizer: str, raws: Sequence[Json]) -> Conversation:
        key = session, codec.format, tokenizer, _opening(codec, raws)
        with self._lock:
            fitter = self._recent.pop(key, None) or Conversation(codec, tokenizer)
            held = sum(other.history.tokens for other in self._recent.values())
            while len(self._recent) >= _MOST_CONVERSATIONS or (self._recent and held > _MOST_TOKENS):
                held -= self._recent.popitem(last=False)[1].history.tokens
            self._recent[key] = fitter
            return fitter
