"""Build the view that a fold leaves: the digest, standing system messages and the newest turns."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Mapping, Sequence
from contextvars import copy_context
from enum import Enum, auto
from functools import partial
from itertools import groupby, takewhile
from typing import Any, TypeVar

from msgspec import Struct, structs

from elbowroom._base.faults import Guard
from elbowroom._base.references import MARK, ref_of
from elbowroom.conversation import Json, Media, Opaque, Text
from elbowroom.conversation.messages import copy_json
from elbowroom.digest import planner
from elbowroom.digest.digest import Written, write_digest
from elbowroom.digest.latest import quote_turns
from elbowroom.digest.notes import (
    QUESTION_TOKENS,
    Notes,
    allows_prose,
    focus_note,
    request_for,
    without_thinking,
)
from elbowroom.digest.planner import SHORTEST_CUT
from elbowroom.digest.sizing import fair_cap, shortened_to
from elbowroom.digest.voices import CLOSING, is_typed_meanwhile, typed_text
from elbowroom.engine.conversation import Conversation, origin_record
from elbowroom.engine.extend import Extended, Extension
from elbowroom.engine.history import History
from elbowroom.engine.journal import Previous, notes_asked_at, notes_key, saved_notes
from elbowroom.engine.results import AskInText, FitOptions
from elbowroom.engine.view import Draft, Entry, Fold, View, raw_of, request_of, tokens_in, written
from elbowroom.errors import BudgetError, Unfoldable
from elbowroom.formats.carry import Piece, State, still_applying
from elbowroom.formats.marks import add_mark, cache_seconds, marks_of
from elbowroom.store.batch import WriteBatch

T = TypeVar("T")

SUMMARY_SECONDS = 300.0
_MESSAGE_TOKENS = 8
# A fold that the host asks for is sized as if the window were nearly full, but has a least size.
_ASKED_ROOM = 1.1
_LEAST_ASKED_ROOM = 4_000
_PLAIN_KEYS = frozenset(["role", "content", "type", "id", "name", "cache_control"])
_NUMBER = re.compile(r"\d+")
_LONGEST_COUNTER = 500
_PROGRAM_SHARE = 0.5  # a running program that takes no more of the room is kept whole
_CARRIED_SHARE = 0.25  # for loaded tools and open calls
_CARRIED = f"{MARK}: the calls above are repeated from folded turns, because they are still running.]"
_CUT_SHARE = 0.8  # of what is left, so that shorter messages still fit behind a long one


class Reason(Enum):
    FULL = auto()  # the request does not fit
    ASKED = auto()  # the host wants a fold now
    GOOD_MOMENT = auto()  # it nearly fills the room, and a new turn begins or the cache has expired


def fold_reason(
    conversation: Conversation, extended: Draft | None, previous: Previous, room: int, options: FitOptions
) -> Reason | None:
    history = conversation.history
    if extended is None or (tokens := tokens_in(extended.view.entries)) > room:
        return Reason.FULL
    if options.pinned:
        return None
    if options.fold:
        return Reason.ASKED if planner.newest_exchange(history.messages) > 0 else None
    if previous.view is None or previous.is_of(history):
        return None
    if callable(options.ask) and tokens > room - QUESTION_TOKENS:
        return Reason.GOOD_MOMENT  # so that the call for notes fits the budget too
    is_cold = _is_cache_cold(history, previous.view, options.now)
    if not planner.is_due(tokens, room, new_turn=planner.is_new_turn(history.messages), cold_cache=is_cold):
        return None
    if history.state.positions and _state_of(history).waits_since is not None:
        return None  # the provider is in the middle of a program or a tool of its own
    # Notes that are on their way are worth more than a good moment.
    asked_at = notes_asked_at(conversation.store, notes_key(options.session, history, previous.view.fold))
    return None if asked_at is not None and options.now - asked_at < SUMMARY_SECONDS else Reason.GOOD_MOMENT


def _state_of(history: History) -> State:
    return State(history.codec, history.raws, history.messages, history.state)


def _is_cache_cold(history: History, last: View, now: float) -> bool:
    return now - last.time > cache_seconds(history.raws[max(history.marked)] if history.marked else None)


def fold(
    reason: Reason,
    conversation: Conversation,
    request: Mapping[str, Any],
    extended: Draft | None,
    previous: Previous,
    room: int,
    options: FitOptions,
) -> Draft:
    """A fold by choice is given up if it gains nothing. Callbacks hear only of one that is made."""
    if options.pinned:
        raise Unfoldable("the request resumes an earlier one, and so cannot be folded")
    asked_on = previous.view if previous.view and not previous.view.is_base else extended and extended.view
    question = (
        _question(conversation, request, asked_on, room) if callable(options.ask) and asked_on else None
    )
    if reason is Reason.FULL or extended is None or (reason is Reason.ASKED and options.plain):
        return _Folding(conversation, request, previous, room, options, question).draft()
    tokens = tokens_in(extended.view.entries)
    if reason is Reason.ASKED:
        room = min(room, max(int(_ASKED_ROOM * tokens), _LEAST_ASKED_ROOM))
    silent = structs.replace(options, summarizer=None, before_fold=None, ask=None)
    try:
        trial = _Folding(conversation, request, previous, room, silent).draft()
    except BudgetError:
        return extended
    if tokens_in(trial.view.entries) >= tokens:
        return extended
    return (
        trial
        if silent == options
        else _Folding(conversation, request, previous, room, options, question).draft()
    )


class _Question(Struct, frozen=True):
    body: dict[str, Any]
    length: int  # of the history that it shows
    tokens: int


def _question(
    conversation: Conversation, request: Mapping[str, Any], view: View, room: int
) -> _Question | None:
    """The request that was sent last, with one more user text. All else is the same, so the cache is hit."""
    history, lead = conversation.history, len(conversation.fixed.messages)
    if tokens_in(view.entries) > room - QUESTION_TOKENS or not allows_prose(request):
        return None
    codec, body = history.codec, request_of(view, history, request, lead)
    sent = copy_json(codec.history(body))
    # The client has moved its mark to a newer message, and a provider finds its cache only by a mark.
    if sent and not marks_of(sent[-1]) and (newest := max(history.marked, default=-1)) >= view.length:
        add_mark(sent[-1], copy_json(marks_of(history.raws[newest])[-1]), codec.text_type)
    body[codec.key] = [*sent, codec.user_message(request_for(room, request))]
    return _Question(body, view.length, conversation.fixed.tokens + tokens_in(view.entries))


def compact(
    conversation: Conversation,
    batch: WriteBatch,
    tokens: int,
    *,
    notes: str,
    focus: str,
    with_rules: bool,
    with_latest: bool,
) -> str:
    """The digest of a whole history, newest turns included, for a host that compacts by itself."""
    history, count = conversation.history, conversation.history.counter.count
    length, room = len(history), int(tokens / planner.FOLDED_SHARE)
    cut = planner.choose_cut(history.messages, lambda start: history.tokens_between(start, length), room)
    if history.messages[cut].role != "assistant" or not with_latest:
        cut = length
    # The user's words are in no danger in the digest, but would be cut with a long tail.
    if any(map(typed_text, history.messages[cut:])) and history.tokens_between(cut, length) > tokens // 3:
        cut = length
    latest, cut_texts = quote_turns(history.messages[cut:], tokens // 3, count)
    digest = write_digest(
        conversation.digest_state(),
        cut=cut,
        told=length,
        allowance=tokens - count(latest + CLOSING) - _MESSAGE_TOKENS,
        measure=count,
        written=Written(notes=Notes(without_thinking(notes), length), memory=focus_note(focus)),
        with_rules=with_rules,
    )
    text = digest.text + latest + CLOSING
    for page in (*digest.pages, *cut_texts):
        batch.keep(page, "summary")
    batch.keep(text, "shown")
    batch.note("compact", digest=ref_of(text), tokens=count(text))
    batch.records.update(origin_record(digest.root, history, length))
    return text


class _Carried(Struct, frozen=True):
    """What a fold sends again of the folded turns, apart from system messages."""

    first: list[Entry]
    attached: list[Json]
    settings: dict[int, Entry]  # by position
    turns: list[Entry]


class _Folding:
    """One fold. `room` is what may follow the fixed part."""

    def __init__(
        self,
        conversation: Conversation,
        request: Mapping[str, Any],
        previous: Previous,
        room: int,
        options: FitOptions,
        question: _Question | None = None,
    ) -> None:
        self.store = conversation.store
        self.request = request
        self.question = question
        self.history = conversation.history
        self.state = conversation.digest_state()
        self.held = _state_of(conversation.history)
        self.previous = previous
        self.room = room
        self.options = options
        self.batch = WriteBatch(options.now)
        self.extension = Extension(conversation, previous.start, self.batch, room, compress=options.compress)

    def draft(self) -> Draft:
        history, last = self.history, self.previous.view
        cut, carried, tail = self._tail()
        try:
            entries, made = self._entries(self._gathered(cut), carried, tail)
        except BudgetError:
            if self.held.waits_since is None:
                raise
            raise Unfoldable("the provider waits for results that are larger than the budget") from None
        made = structs.replace(
            made, loaded=tuple(name for name, at in history.state.loaded.items() if at < made.told)
        )
        is_first = last is None or (self.previous.is_of(history) and last.first_budget)
        view = View(
            length=len(history),
            entries=entries,
            fold=made,
            time=self.options.now,
            ends_open=tail.ends_open,
            first_budget=self.options.budget if is_first else 0,
        )
        base = None if carried.turns else self._base(view, made)
        return Draft(view=view, writes=self.batch, base=base, folded=True, repairs=tail.repairs)

    def _tail(self) -> tuple[int, _Carried, Extended]:
        """Where the newest turns begin, what is carried from before, and those turns without thinking."""
        newest = planner.newest_exchange(self.history.messages)
        for cut in (newest if self.options.plain else self._cut(), newest):
            carried = self._carried(cut)
            if tail := self.extension.extend(cut, carried.turns, len(self.history)):
                return cut, carried, tail
        raise AssertionError("the newest exchange is always taken")

    def _cut(self) -> int:
        history, messages = self.history, self.history.messages
        tokens_from = partial(history.tokens_between, stop=len(history))
        cut, start = planner.choose_cut(messages, tokens_from, self.room), self.held.waits_since
        while start and messages[start - 1].role == "assistant":
            start -= 1
        return min(cut, start) if start and tokens_from(start) <= _PROGRAM_SHARE * self.room else cut

    def _carried(self, cut: int) -> _Carried:
        history, found = self.history, self.held.in_force(cut)

        def entries(pieces: Sequence[Piece]) -> list[Entry]:
            ordered = sorted({piece[:2]: (piece.role, piece.value) for piece in pieces}.items())
            return [
                written(history, None, raw) for raw in history.codec.messages_of([one for _, one in ordered])
            ]

        pieces, left = list(found.needed), _CARRIED_SHARE * self.room
        for group in found.wanted:
            if (tokens := tokens_in(entries(group))) <= left:
                pieces += group
                left -= tokens
        settings = {
            position: entries([piece._replace(role="system") for piece in together])[0]
            for position, together in groupby(found.settings, key=lambda piece: piece.position)
        }
        return _Carried(entries(found.first), found.attached, settings, entries(pieces))

    def _entries(self, plan: Fold, carried: _Carried, tail: Extended) -> tuple[tuple[Entry, ...], Fold]:
        cut = plan.cut
        standing = list(self._standing(carried, cut, cut).values())
        room = self.room - tokens_in([*carried.first, *standing])
        turns = self._joined(carried.turns, tail.entries)
        if not self._keeps_turns(cut, tokens_in(turns), room):
            return self._without_turns(plan, [one for one in tail.entries if one.message.role != "system"])
        digest, made = self._digest(plan, cut, turns, room, attachments=carried.attached)
        return (*carried.first, digest, *standing, *turns), made

    def _keeps_turns(self, cut: int, tokens: int, room: int) -> bool:
        """Whether the newest turns are sent as turns. Otherwise they are quoted."""
        history, messages = self.history, self.history.messages
        if messages[cut].role != "assistant":
            return False
        if self.held.waits_since is not None:
            return True  # a quotation would not reach the program that waits for it
        # A provider wants an open tool round back with its thinking, which a changed prefix would void.
        bound = planner.is_mid_round(messages) and (
            self.options.thinking or planner.open_turn_thinks(messages)
        )
        if bound or self.options.plain or history.codec.needs_thinking(self.request, history.raws[cut:]):
            return False
        return tokens <= planner.WHOLE_TAIL_SHARE * room - 2 * planner.SHORTEST_CUT

    def _joined(self, carried: list[Entry], tail: list[Entry]) -> list[Entry]:
        history = self.history
        if carried and tail:
            joined = history.codec.join([raw_of(history, carried[-1])], [raw_of(history, tail[0])])
            if len(joined) == 1:
                return [*carried[:-1], written(history, tail[0].source, joined[0]), *tail[1:]]
        return [*carried, *tail]

    def _without_turns(self, plan: Fold, turns: Sequence[Entry]) -> tuple[tuple[Entry, ...], Fold]:
        """One message holds the digest and quotes the newest turns. It is split where turns are carried."""
        history, length = self.history, len(self.history)
        carried = self._carried(length)
        standing, between = self._standing(carried, plan.cut, length), list(carried.turns)
        if between and between[-1].message.role == "user":
            # This ends the round, which would otherwise have to come with its thinking.
            between.append(written(history, None, {"role": "assistant", "content": _CARRIED}))
        room = self.room - tokens_in([*carried.first, *standing.values(), *between])
        quoted, attachments = self._quoted(turns, room)
        attachments += carried.attached
        if not between:
            latest = written(history, None, history.codec.user_message(quoted, attachments))
            digest, made = self._digest(plan, length, [latest], room, quoted, attachments, is_joined=True)
            return (*carried.first, digest, *standing.values()), made
        latest = written(history, None, history.codec.user_message(quoted.strip() or CLOSING, attachments))
        digest, made = self._digest(plan, length, [latest], room)
        newest = planner.newest_input(history.messages)
        earlier = (entry for position, entry in standing.items() if position < newest)
        later = (entry for position, entry in standing.items() if position >= newest)
        return (*carried.first, digest, *earlier, *between, latest, *later), made

    def _base(self, view: View, made: Fold) -> View | None:
        """The fold without its last exchange. The journal says why it is kept."""
        messages = self.history.messages
        reply, replied = planner.newest_exchange(messages), planner.newest_input(messages)
        if made.told == len(messages) or replied == len(messages):
            return None
        older = takewhile(lambda entry: (entry.source or 0) < reply, view.entries)
        return View(
            length=reply, entries=tuple(older), fold=made, time=view.time, stale_before=replied, is_base=True
        )

    def _standing(self, carried: _Carried, cut: int, before: int) -> dict[int, Entry]:
        return dict(
            sorted((_standing_messages(self.history, cut, before, self.room) | carried.settings).items())
        )

    def _gathered(self, cut: int) -> Fold:
        """What the host and the models have to say of the turns that are about to go."""
        messages, options = self.history.messages, self.options
        old = self.previous.start.fold or Fold(0, 0)
        plan = structs.replace(old, cut=cut, told=cut, notes=self._own_notes(old.notes))
        if (before_fold := options.before_fold) and cut > old.cut:
            kept = self._guarded("before_fold", lambda: before_fold(options.session, messages[old.cut : cut]))
            if kept not in old.memory:
                plan = structs.replace(plan, memory=f"{old.memory}\n\n{kept}".strip())
        if (summarize := options.summarizer) and cut > old.summary_cut:
            work = partial(summarize, messages[old.summary_cut : cut], old.summary)
            if summary := self._guarded("summarizer", lambda: _in_time(work, SUMMARY_SECONDS)):
                plan = structs.replace(plan, summary=summary, summary_cut=cut)
        return plan

    def _own_notes(self, old: Notes) -> Notes:
        """Those written ahead of this fold, or else new ones. The old ones stay if there are neither."""
        key = notes_key(self.options.session, self.history, self.previous.start.fold)
        if ahead := saved_notes(self.store, key, self.history):
            return ahead
        ask, question, history, last = self.options.ask, self.question, self.history, self.previous.view
        if isinstance(ask, AskInText) and len(history) > old.length:
            prompt = self._prompt()
            text = self._asked(partial(ask.complete, prompt), input=history.counter.count(prompt))
            return Notes(text, len(history)) if text else old
        if callable(ask) and question and question.length > old.length:
            cached = question.tokens if last and not _is_cache_cold(history, last, self.options.now) else 0
            fresh = question.tokens - cached + QUESTION_TOKENS
            text = self._asked(partial(ask, question.body), input=fresh, cache_read=cached)
            return Notes(text, question.length) if text else old
        return old

    def _prompt(self) -> str:
        """The last digest and the turns since, as one text."""
        history, last = self.history, self.previous.start
        digest = last.digest
        allowance = self.room - history.counter.count(digest) - QUESTION_TOKENS
        turns = history.messages[last.fold.cut if last.fold else 0 :]
        quoted = quote_turns(turns, allowance, history.counter.count)[0].rpartition("\n")[0]
        return (
            f"You are the assistant in this conversation.\n\n{digest}{quoted}\n\n{request_for(self.room, {})}"
        )

    def _asked(self, ask: Callable[[], str | None], **prompt_tokens: int) -> str:
        """Only the host sees the provider's usage, so `cost` is given an estimate."""
        answer = self._guarded("notes", lambda: _in_time(ask, SUMMARY_SECONDS))
        counts = {**prompt_tokens, "output": self.history.counter.count(answer)}
        scaled = {name: self.options.scaled(tokens) for name, tokens in counts.items()}
        self.batch.note("notes", model=self.options.model, **scaled)
        return without_thinking(answer)

    def _guarded(self, where: str, callback: Callable[[], str | None]) -> str:
        with Guard(where, self.batch.note_fault):  # the host's code; the fold must go on without it
            text = callback()
            return text.strip() if isinstance(text, str) else ""
        return ""

    def _quoted(self, turns: Sequence[Entry], room: int) -> tuple[str, list[Json]]:
        """The turns as text, and those of their attachments that fit."""
        history = self.history
        whole = tokens_in(turns) <= planner.WHOLE_TAIL_SHARE * room
        left = int((planner.WHOLE_TAIL_SHARE if whole else planner.CUT_INPUT_SHARE) * room)
        left = min(left, room - 2 * planner.SHORTEST_CUT)
        attachments: list[Json] = []
        attached: list[Media] = []
        media_tokens = 0
        for entry in reversed(turns):
            for part, block in reversed(history.codec.attachments(raw_of(history, entry))):
                if isinstance(part, Media) and media_tokens + part.tokens < 0.8 * left:
                    attachments.insert(0, block)
                    attached.append(part)
                    media_tokens += part.tokens + _MESSAGE_TOKENS
        messages = [entry.message for entry in turns]
        quoted, cut_texts = quote_turns(messages, left - media_tokens, history.counter.count, attached)
        for text in cut_texts:
            self.batch.keep(text, "shown")
        return quoted, attachments

    def _digest(
        self,
        plan: Fold,
        told: int,
        following: Sequence[Entry],
        room: int,
        ending: str = "",
        attachments: Sequence[Json] = (),
        *,
        is_joined: bool = False,
    ) -> tuple[Entry, Fold]:
        """The digest's reference leads to every message before `told`.

        `is_joined` says that `following` stands for the `ending` and the attachments of its own message.
        """
        history = self.history
        allowance = planner.digest_allowance(room, tokens_in(following)) - 2 * _MESSAGE_TOKENS
        most = planner.largest_digest(room, tokens_in(following))
        available = room - (0 if is_joined else tokens_in(following))
        while True:
            digest = write_digest(
                self.state,
                cut=plan.cut,
                told=told,
                allowance=allowance,
                measure=history.counter.count,
                most=most,
                written=Written(notes=plan.notes, summary=plan.summary, memory=plan.memory),
            )
            for page in digest.pages:
                self.batch.keep(page, "summary")
            entry = written(
                history, None, history.codec.user_message(digest.text + ending + CLOSING, attachments)
            )
            if entry.tokens <= available:
                self.batch.records.update(origin_record(digest.root, history, told))
                return entry, structs.replace(plan, told=told)
            if allowance <= 0:
                raise BudgetError(
                    f"the fixed part leaves {self.room:,} tokens of the budget, too few for any digest"
                )
            excess = entry.tokens - available + _MESSAGE_TOKENS
            allowance, most = allowance - excess, most - excess


def _has_settings(history: History, position: int) -> bool:
    """Whether it carries more than text, such as an effort level or a tool."""
    parts = history.messages[position].parts
    return not _PLAIN_KEYS.issuperset(history.raws[position]) or any(
        isinstance(part, Opaque) for part in parts
    )


def _identity(history: History, position: int) -> str:
    """Short messages that differ only in their numbers are one running count, of which the last stands."""
    text = history.messages[position].text
    if _has_settings(history, position):
        return str(position)
    return "=" + (_NUMBER.sub("0", text) if len(text) <= _LONGEST_COUNTER else text)


def _shortened(history: History, position: int, entry: Entry, allowance: int) -> Entry:
    count = history.counter.count
    texts = {at: part.text for at, part in enumerate(entry.message.parts) if isinstance(part, Text)}
    sizes = [count(text) for text in texts.values()]
    cap = fair_cap(sizes, allowance - (entry.tokens - sum(sizes)))
    short = {at: shortened_to(text, cap, ref_of(text), count) for at, text in texts.items()}
    return written(history, position, history.codec.rewrite(raw_of(history, entry), short))


def _standing_messages(history: History, cut: int, before: int, room: int) -> dict[int, Entry]:
    """System messages from the middle of a history stop applying once they are folded, so they are repeated.

    Where room is short, settings come first, then the opening message, then the rest from new to old.

    The user's words before `cut` are in the digest, and would read as new if they were said again.
    """
    candidates = [
        at
        for at in history.system
        if at < before and not (at < cut and is_typed_meanwhile(history.messages[at]))
    ]
    last_user = next((at for at in reversed(range(len(history))) if history.messages[at].role == "user"), 0)
    applying = still_applying(history.raws, candidates, last_user)
    positions = sorted({_identity(history, at): at for at in applying}.values())
    entries = {at: written(history, at, applying[at]) for at in positions}
    kept = {}
    settings = sum(entries[at].tokens for at in positions if _has_settings(history, at))
    allowance = int(min(max(planner.SYSTEM_SHARE * room, settings), planner.MOST_SYSTEM_SHARE * room))
    for at in sorted(positions, key=lambda at: (not _has_settings(history, at), at != positions[0], -at)):
        entry = entries[at]
        if entry.tokens > allowance > 4 * SHORTEST_CUT:
            entry = _shortened(history, at, entry, int(_CUT_SHARE * allowance))
        if entry.tokens <= allowance:
            kept[at] = entry
            allowance -= entry.tokens
    return kept


def _in_time(work: Callable[[], str | None], seconds: float) -> str | None:
    """A daemon thread, so that a summariser that hangs holds up neither the fold nor the exit."""
    outcome: list[str | BaseException | None] = []

    def run() -> None:
        try:
            outcome.append(work())
        except Exception as error:
            outcome.append(error)

    thread = threading.Thread(target=copy_context().run, args=(run,), name="elbowroom-summary", daemon=True)
    thread.start()
    thread.join(seconds)
    if not outcome:
        raise TimeoutError(f"no answer after {seconds:g} s")
    if isinstance(outcome[0], BaseException):
        raise outcome[0]
    return outcome[0]


def from_thread(ask: Callable[[T], Any]) -> Callable[[T], Any]:
    """For a worker thread to call. If `ask` is a coroutine function, it runs on the caller's event loop."""
    import asyncio
    import inspect

    loop = asyncio.get_running_loop()

    def ask_and_wait(question: T) -> Any:
        if not inspect.isawaitable(answer := ask(question)):
            return answer
        return asyncio.run_coroutine_threadsafe(asyncio.wait_for(answer, SUMMARY_SECONDS), loop).result()

    return ask_and_wait
