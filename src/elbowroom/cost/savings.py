"""What Elbowroom saved, net of recalls, cache rewrites, notes and summaries.

Each doubt is settled against Elbowroom: text that was left out is valued as if the cache had always served
it, and none is counted past the model's window or the host's own cap.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from elbowroom.cost.events import Events, Fit, Note, Recall, Reply, root_of
from elbowroom.cost.index import Session
from elbowroom.cost.pricing import Json, PriceList, dollars
from elbowroom.cost.summary import conversation_of, fresh_price, tariff_at
from elbowroom.transcripts.ledger import Ledger

# Where the engine records what its model-written summaries used.
SUMMARIES_SESSION = "elbowroom-summaries"

# A tool's result is sent at once, unless a slower call runs beside it.
_SENT_WITHIN_SECONDS = 1800
_CONVERSATIONS_FOLLOWED = 16


class _Send(NamedTuple):
    time: float
    model: str
    prompt: int
    fresh_price: str
    carried: int  # this request and those after it in the same window
    session: str


class _Conversation(Struct):
    """One session's fits can interleave several: the main one, titles, subagents, rewinds."""

    last: Fit
    removed: int  # the most so far, because a corrected estimate can make it dip
    window: list[Fit]


class _Line(Struct):
    count: int = 0
    tokens: int = 0
    costs: list[float | None] = []


def _previous(conversations: list[_Conversation], fit: Fit) -> _Conversation | None:
    shorter = [each for each in conversations if each.last.tokens_before <= 1.1 * fit.tokens_before]
    closest = min(shorter, key=lambda each: abs(fit.tokens_before - each.last.tokens_before), default=None)
    # More in the cache than that one sent: this goes on from some other request.
    return closest if closest and fit.cached_tokens <= 1.25 * closest.last.tokens_after else None


def _next_send(sends: list[_Send], time: float) -> _Send | None:
    index = bisect_left(sends, (time,))
    return sends[index] if index < len(sends) and sends[index].time - time < _SENT_WITHIN_SECONDS else None


class _Savings:
    def __init__(self, sessions: Sequence[Session], prices: PriceList, events: Events) -> None:
        self._prices = prices
        self._window = cache(prices.table.window)
        self._long_lived = {reply.session for reply in events.usage if reply.cache_write_1h}
        self._logs: dict[str, list[Ledger]] = defaultdict(list)
        for session in sessions:
            self._logs[session.summary.session] += session.ledgers
        self._fitted_windows: dict[str, list[list[Fit]]] = defaultdict(list)
        self._sends = cache(self._list_sends)
        self.removed, self.recalled, self.rewritten, self.noted = _Line(), _Line(), _Line(), _Line()

    def _write_price(self, session: str) -> str:
        return "cache_write_1h" if session in self._long_lived else "cache_write_5m"

    def _cost(self, send: _Send, *, written: int = 0, read: int = 0) -> float | None:
        prices = self._prices[tariff_at(send.time, send.model, send.prompt)]
        return prices and (written * getattr(prices, send.fresh_price) + read * prices.cache_read) / 1e6

    def add_fits(self, fits: Sequence[Fit], is_chosen: Callable[[Note], bool]) -> None:
        followed: dict[str, list[_Conversation]] = defaultdict(list)
        for fit in fits:
            conversations, removed = followed[fit.session], max(0, fit.tokens_before - fit.tokens_after)
            conversation = _previous(conversations, fit)
            if conversation is None:
                is_new = not fit.cached_tokens or fit.folded
                conversation = _Conversation(fit, 0 if is_new else removed, [])
                conversations[:] = [*conversations[1 - _CONVERSATIONS_FOLLOWED :], conversation]
            elif fit.chain and fit.chain == conversation.last.chain and not fit.folded:
                continue  # a retry
            if is_chosen(fit):
                self._add_fit(fit, conversation.last, max(0, removed - conversation.removed))
            if fit.folded or not conversation.window:
                conversation.window = []
                self._fitted_windows[root_of(fit.session)].append(conversation.window)
            conversation.window.append(fit)
            conversation.last, conversation.removed = fit, max(removed, conversation.removed)

    def _add_fit(self, fit: Fit, previous: Fit, newly_removed: int) -> None:
        send = _Send(fit.time, fit.model, fit.tokens_after, self._write_price(fit.session), 0, fit.session)
        untrimmed = min(fit.tokens_before, self._window(fit.model) or fit.tokens_before)
        unsent = max(0, untrimmed - fit.tokens_after)
        # What a fold removes was written to the cache already; a compressed result never was.
        unwritten = 0 if fit.folded else min(newly_removed, unsent)
        self.removed.tokens += newly_removed
        self.removed.costs.append(self._cost(send, written=unwritten, read=unsent - unwritten))
        if fit.folded:
            growth = max(0, fit.tokens_before - previous.tokens_before)
            again = max(0, fit.tokens_after - fit.cached_tokens - growth)
            self.rewritten.count += 1
            self.rewritten.tokens += again
            self.rewritten.costs.append(self._cost(send, written=again, read=-again))

    def _list_sends(self, session: str) -> list[_Send]:
        """A session's requests by time. The engine's windows end at folds, which logs do not show."""
        sends = [
            _Send(
                fit.time,
                fit.model,
                fit.tokens_after,
                self._write_price(fit.session),
                len(window) - index,
                session,
            )
            for window in self._fitted_windows.get(session, ())
            for index, fit in enumerate(window)
        ]
        for ledger in () if sends else self._logs.get(session, ()):
            requests = conversation_of(ledger)
            ends = {request.window: index + 1 for index, request in enumerate(requests)}
            sends += [
                _Send(
                    each.time, each.model, each.prompt, fresh_price(each), ends[each.window] - index, session
                )
                for index, each in enumerate(requests)
            ]
        return sorted(sends)

    @cached_property
    def _all_sends(self) -> list[_Send]:
        return sorted(send for name in {*self._logs, *self._fitted_windows} for send in self._sends(name))

    def add_compression(self, note: Note, tokens: int) -> None:
        send = _next_send(self._sends(root_of(note.session)), note.time)
        self.removed.tokens += tokens
        self.removed.costs.append(send and self._cost(send, written=tokens, read=tokens * (send.carried - 1)))

    def add_notes(self, call: Reply) -> None:
        prompt = call.input + call.cache_read + call.cache_write
        prices = self._prices[tariff_at(call.time, call.model, prompt)]
        self.noted.count += 1
        self.noted.tokens += prompt + call.output
        self.noted.costs.append(
            prices
            and (
                call.input * prices.input
                + call.output * prices.output
                + call.cache_read * prices.cache_read
                + (call.cache_write - call.cache_write_1h) * prices.cache_write_5m
                + call.cache_write_1h * prices.cache_write_1h
            )
            / 1e6
        )

    def placed(self, recall: Recall) -> Recall:
        """A server that answers recalls may not know the session. It is the one that sends a request next."""
        if not self._sends(root_of(recall.session)) and (send := _next_send(self._all_sends, recall.time)):
            return replace(recall, session=send.session)
        return recall

    def add_recall(self, note: Note, tokens: int) -> None:
        """The text is carried like any result, and asking for it took a request of its own."""
        self.recalled.count += 1
        self.recalled.tokens += tokens
        # A cost is not dropped because the session is unknown, or its next request is not logged yet.
        sends = self._sends(root_of(note.session)) or self._all_sends
        if not sends:
            self.recalled.costs.append(None)
            return
        latest = sends[max(0, bisect_left(sends, (note.time,)) - 1)]
        send = _next_send(sends, note.time) or latest._replace(carried=1)
        read = tokens * (send.carried - 1) + max(0, send.prompt - tokens)
        self.recalled.costs.append(self._cost(send, written=tokens, read=read))


def placed_recalls(events: Events, sessions: Sequence[Session], prices: PriceList) -> list[Recall]:
    """Each recall, under the session that is charged for it."""
    tally = _Savings(sessions, prices, events)
    tally.add_fits(events.fit, lambda fit: False)
    return [*map(tally.placed, events.recall)]


def savings(
    events: Events,
    sessions: Sequence[Session],
    prices: PriceList,
    is_chosen: Callable[[Note], bool],
    summary_cost: float | None,
) -> Json | None:
    """`None` if Elbowroom did nothing in what was chosen."""
    tally = _Savings(sessions, prices, events)
    tally.add_fits(events.fit, is_chosen)
    compressions = list(filter(is_chosen, events.compress))
    for compression in compressions:
        # What `fit` compresses is in its own record already.
        if compression.via != "fit":
            tally.add_compression(compression, compression.tokens_before - compression.tokens_after)
    for recall in filter(is_chosen, map(tally.placed, events.recall)):
        tally.add_recall(recall, recall.tokens)
    for call in filter(is_chosen, events.notes):
        tally.add_notes(call)
    if not (tally.removed.costs or tally.recalled.count):
        return None
    gross, *charges = (
        dollars(line.costs) for line in (tally.removed, tally.recalled, tally.rewritten, tally.noted)
    )
    return {
        "compressions": len(compressions),
        "folds": tally.rewritten.count,
        "recalls": tally.recalled.count,
        "removed_tokens": tally.removed.tokens,
        "recalled_tokens": tally.recalled.tokens,
        "rewritten_tokens": tally.rewritten.tokens,
        "net_tokens": tally.removed.tokens - tally.recalled.tokens,
        "gross_cost": gross,
        "recall_cost": charges[0],
        "rewrite_cost": charges[1],
        "notes": tally.noted.count,
        "notes_tokens": tally.noted.tokens,
        "notes_cost": charges[2],
        "summary_cost": summary_cost,
        "net_cost": None
        if gross is None
        else dollars([gross, *(-each for each in (*charges, summary_cost) if each)]),
    }
