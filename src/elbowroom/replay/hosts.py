"""The policies of a host: the compactions that its log shows, and those that `install` would bring."""

from __future__ import annotations

from collections.abc import Sequence

from elbowroom.budgets import USUAL_SUMMARY_TOKENS, digest_tokens
from elbowroom.conversation import Message, Text
from elbowroom.digest.voices import typed_text
from elbowroom.engine.conversation import Conversation
from elbowroom.engine.fold import compact
from elbowroom.replay.policies import Update, without_thinking
from elbowroom.replay.timeline import Timeline, WeighedMessage, weigh
from elbowroom.replay.unlogged import Unlogged
from elbowroom.store import Store
from elbowroom.store.batch import WriteBatch

# Codex keeps this much of the user's newest messages beside its summary.
_CODEX_KEEPS_TOKENS = 20_000


def _said(timeline: Timeline, text: str) -> WeighedMessage:
    return weigh(timeline.counter, Message("user", (Text(text),)))


def _kept_by_codex(history: Sequence[WeighedMessage], room: int) -> list[WeighedMessage]:
    kept: list[WeighedMessage] = []
    for entry in reversed(history):
        if entry.message.role == "user" and typed_text(entry.message) and (room := room - entry.tokens) >= 0:
            kept.insert(0, entry)
    return kept


class Digests:
    """Writes what an installed Elbowroom adds to a compaction.

    `Engine.compact` would read and archive the whole history each time, so this keeps one conversation open.
    """

    def __init__(self, timeline: Timeline, store: Store, tokenizer: str, unlogged: Unlogged) -> None:
        self._timeline = timeline
        self._conversation = Conversation(store, timeline.codec, tokenizer, timeline.recording.typed)
        self.ratio, self.fixed = unlogged.ratio, unlogged.fixed + sum(timeline.fixed.values())

    def of(self, end: int, before: int, free: int) -> WeighedMessage:
        """`before` is the size of the history that is compacted, in the log's own tokens like `free`."""
        timeline, request = self._timeline, self._timeline.recording.request
        tokens = digest_tokens(int(self.fixed + self.ratio * before), int(self.ratio * free))
        so_far = {**request, timeline.codec.key: timeline.codec.history(request)[:end]}
        with self._conversation.decoded(so_far):
            text = compact(
                self._conversation,
                WriteBatch(0),
                int(tokens / self.ratio),
                notes="",
                focus="",
                with_rules=False,
                with_latest=False,
            )
        return _said(timeline, text)


class Recorded:
    """What the client sent: the history since its last compaction, behind that compaction's summary.

    With `digests` it is the same session after an `install` without a budget.
    """

    def __init__(self, timeline: Timeline, digests: Digests | None = None) -> None:
        self.added_tokens = 0  # in the window, beyond what the client really sent
        self._timeline, self._digests = timeline, digests
        self._compacted_at = 0
        self._end = self._length = 0

    def advance(self, new: Sequence[WeighedMessage], time: float | None) -> Update:
        timeline, recording = self._timeline, self._timeline.recording
        start, self._end = self._end, self._end + len(new)
        if not (
            due := [number for number, at in enumerate(recording.compactions) if start < at <= self._end]
        ):
            self._length += len(new)
            return Update(self._length - len(new), new)
        at, text = recording.compactions[due[-1]], recording.summaries[due[-1]]
        is_codex = recording.client == "codex"
        view = _kept_by_codex(timeline.entries[:at], _CODEX_KEEPS_TOKENS) if is_codex else []
        summary, self.added_tokens = _said(timeline, timeline.left_by(due[-1])), 0
        if self._digests and at not in recording.digests:
            before = sum(entry.tokens for entry in timeline.entries[self._compacted_at : at])
            view.append(digest := self._digests.of(at, before, before - summary.tokens))
            self.added_tokens = int(self._digests.ratio * digest.tokens)
        view += [summary, *timeline.entries[at : self._end]]
        self._length, self._compacted_at = len(view), at
        is_logged = text and text != recording.digests.get(at)
        written = timeline.counter.count(text) if is_logged else USUAL_SUMMARY_TOKENS
        return Update(0, view, folded=True, summary_tokens=written)


class Compacting:
    """The host compacts at the budget, and the model goes on with the digest beside the host's summary.

    No model writes that summary here. It takes its room and has its cost, but holds nothing in view.
    """

    def __init__(self, timeline: Timeline, digests: Digests, host: str, room: int) -> None:
        """`room` is what the budget leaves for the history, in the log's own tokens."""
        self._timeline, self._digests, self._host, self._room = timeline, digests, host, room
        self._end = self._length = self._tokens = 0

    def advance(self, new: Sequence[WeighedMessage], time: float | None) -> Update:
        is_first, self._end = not self._end, self._end + len(new)
        self._tokens += sum(entry.tokens for entry in new)
        if self._tokens <= self._room or is_first:
            self._length += len(new)
            return Update(self._length - len(new), new)

        size = int(USUAL_SUMMARY_TOKENS / self._digests.ratio)
        summary = WeighedMessage(Message("user", ()), {"user": size}, size, "", False)
        opening, newest = self._kept_by_host(new)
        free = self._room - sum(entry.tokens for entry in (*opening, summary, *newest))
        view = [*opening, self._digests.of(self._end, self._tokens, free), summary, *newest]
        self._length, self._tokens = len(view), sum(entry.tokens for entry in view)
        return Update(0, view, folded=True, summary_tokens=USUAL_SUMMARY_TOKENS)

    def _kept_by_host(
        self, new: Sequence[WeighedMessage]
    ) -> tuple[list[WeighedMessage], list[WeighedMessage]]:
        """The first request stands in for the rules files and lists that a host sends again."""
        timeline, share = self._timeline, self._room // 4
        first = timeline.ends[0]
        opening = timeline.entries[:first]
        if sum(entry.tokens for entry in opening) > share:
            opening = []
        if self._host == "codex":
            said = timeline.entries[first : self._end]
            return [*opening, *_kept_by_codex(said, min(share, _CODEX_KEEPS_TOKENS))], []
        newest = without_thinking(timeline.counter, new)
        return opening, newest if sum(entry.tokens for entry in newest) <= 2 * share else []
