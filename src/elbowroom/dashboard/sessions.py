"""A conversation's window request by request, from the archive's events or from a client's transcript."""

from __future__ import annotations

import heapq
from collections import Counter, deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct

from elbowroom._base.references import REFERENCE, ref_of
from elbowroom.conversation.actions import one_line
from elbowroom.errors import BadInput, UnknownReference
from elbowroom.models import ModelTable
from elbowroom.replay.playback import Replayed
from elbowroom.replay.scores import Report, Turn
from elbowroom.replay.timeline import ShownOutput, Timeline
from elbowroom.store import Event, Store
from elbowroom.transcripts import Recording

# A browser slows down on more, and `elbowroom recall` has no such limit.
MOST_SHOWN_CHARS = 2_000_000


class Shown(Struct, frozen=True):
    text: str
    chars: int  # of the whole original
    whole: bool
    kind: str = ""
    label: str = ""
    session: str = ""


def shown(text: str, kind: str = "", label: str = "", session: str = "") -> Shown:
    return Shown(text[:MOST_SHOWN_CHARS], len(text), len(text) <= MOST_SHOWN_CHARS, kind, label, session)


class Bundle:
    """Texts that travel with an answer because the archive does not hold them. The first to come get room."""

    def __init__(self, most_chars: int) -> None:
        self.texts: dict[str, Shown] = {}
        self.left_out: set[str] = set()
        self._room = most_chars

    def add(self, text: str, kind: str, label: str = "", session: str = "") -> bool:
        """Whether the text is new and had room."""
        ref, item = ref_of(text), shown(text, kind, label, session)
        if ref in self.texts:
            return False
        if len(item.text) > self._room:
            self.left_out.add(ref)
            return False
        self._room -= len(item.text)
        self.texts[ref] = item
        return True


_LABEL_CHARS = 140
_LARGEST_OUTPUTS = 100
_MOST_TEXT_CHARS = 8_000_000


class SessionView(Struct):
    id: str
    title: str
    source: str
    model: str
    project: str
    turns: list[Turn]
    compressed: list[ShownOutput]
    recalls: list[int]  # the tokens that each brought back
    warnings: list[str]
    largest_outputs: list[ShownOutput] = []
    texts: dict[str, Shown] = {}


def compressed_outputs(events: Iterable[Event]) -> list[ShownOutput]:
    outputs = {}
    for data in (event.data for event in events if event.kind == "compress"):
        label = one_line(": ".join(filter(None, (data.get("tool"), data.get("command")))), _LABEL_CHARS)
        ref, shown = data["ref"], data.get("shown") or data["ref"]
        sizes = data["tokens_before"], data["tokens_after"]
        outputs[ref, shown] = ShownOutput(ref, shown, label or ref, data.get("kind", ""), *sizes)
    return list(outputs.values())


def _recalls(events: Iterable[Event]) -> list[int]:
    return [event.data.get("tokens", 0) for event in events if event.kind == "recall"]


def _faults(events: Iterable[Event]) -> list[str]:
    faults = Counter(f"{e.data.get('where')}: {e.data.get('error')}" for e in events if e.kind == "fault")
    return [f"Fault in {text}" + (f" ({count} times)" if count > 1 else "") for text, count in faults.items()]


def _fitted_turn(event: Event) -> Turn:
    data = event.data
    return Turn(
        data["tokens_after"],
        data["kinds"],
        data["tokens_before"],
        event.time,
        budget=data.get("budget"),
        cached=data.get("cached_tokens"),
        cut="fold" if data.get("folded") else None,
        digest=data.get("digest"),
    )


def archived_session(store: Store, session: str) -> SessionView:
    found = next((each for each in store.sessions() if each.id == session), None)
    if found is None:
        raise BadInput(f"the archive has no session {session!r}")
    events = store.events(session=session)
    fits = [event for event in events if event.kind == "fit"]
    return SessionView(
        session,
        session,
        "store",
        fits[-1].data.get("model", "") if fits else "",
        found.project,
        [_fitted_turn(event) for event in fits],
        compressed_outputs(events),
        _recalls(events),
        _faults(events),
    )


def _as_reported(kinds: Mapping[str, int], reported: int | None) -> dict[str, int]:
    """The provider's count is the truth. What it has over the log's is system prompt, tools and thinking."""
    logged = sum(kinds.values())
    if reported and reported < logged:
        kinds = {kind: tokens * reported // logged for kind, tokens in kinds.items()}
        return {
            **kinds,
            max(kinds, key=kinds.__getitem__): max(kinds.values()) + reported - sum(kinds.values()),
        }
    return {**kinds, "unlogged": reported - logged} if reported else dict(kinds)


def _logged_turns(timeline: Timeline) -> list[Turn]:
    recording = timeline.recording
    summaries = dict(zip(recording.compactions, recording.summaries, strict=True))
    counts = dict(enumerate(recording.prompt_tokens))
    kinds, turns = Counter(timeline.fixed), []
    start, digest, unlogged = 0, None, 0
    for end in timeline.ends:
        compacted = False
        for position in range(start, end + 1):
            # A compaction at `end` came before this request's answer, and so before the request.
            if (summary := summaries.pop(position, None)) is not None:
                kinds = Counter({**timeline.fixed, "digest": timeline.counter.count(summary)})
                digest, compacted = ref_of(summary) if summary else None, True
            if position < end:
                kinds.update(timeline.entries[position].kinds)
        # A request without a count of its own is taken to hide as much as the one before.
        sized = _as_reported(+kinds, counts.get(end) or kinds.total() + unlogged)
        unlogged, tokens, start = sized.get("unlogged", 0), sum(sized.values()), end
        turn = Turn(tokens, sized, tokens, timeline.time_at(end), timeline.label_at(end), digest=digest)
        turn.cut = "compaction" if compacted else None
        turns.append(turn)
    return turns


def logged_session(
    recording: Recording, title: str, events: Sequence[Event], models: ModelTable
) -> SessionView:
    """`events` are what Elbowroom's hooks recorded in the same session."""
    timeline = Timeline(recording, models.tokenizer(recording.model))
    bundle = Bundle(_MOST_TEXT_CHARS)
    for summary in recording.summaries:
        bundle.add(summary, "summary")
    largest = heapq.nlargest(_LARGEST_OUTPUTS, timeline.outputs(), key=lambda pair: pair[0].tokens_before)
    for _, text in largest:
        bundle.add(text, "result")
    return SessionView(
        recording.id,
        title,
        recording.client,
        recording.model,
        recording.project,
        _logged_turns(timeline),
        compressed_outputs(events),
        _recalls(events),
        [*recording.warnings, *_faults(events)],
        [output for output, _ in largest],
        bundle.texts,
    )


# Shared between the conversations of one page.
MOST_TEXT_CHARS = 24_000_000


class ReplayView:
    def __init__(self, conversations: int = 1) -> None:
        self._chars_each = MOST_TEXT_CHARS // max(conversations, 1)
        self._details: list[dict[str, Any]] = []
        self._texts: dict[str, Shown] = {}
        self._left_out: set[str] = set()

    def add(self, replayed: Replayed, store: Store) -> None:
        bundle, name = Bundle(self._chars_each), replayed.summary.id
        outputs = compressed_outputs(store.events(kinds=["compress"]))
        unread: deque[str] = deque()

        def fetch(ref: str, kind: str, label: str = "") -> None:
            if ref not in bundle.texts and ref not in bundle.left_out:
                # A tool's output can mention a reference to some other archive.
                with suppress(UnknownReference):
                    if bundle.add(text := store.read(ref), kind, label, name):
                        unread.append(text)

        for turn in replayed.windows["elbowroom"]:
            if turn.digest:
                fetch(turn.digest, "shown")
        for output in sorted(outputs, key=lambda output: output.tokens_after - output.tokens_before):
            fetch(output.ref, "result", output.label)
            fetch(output.shown, "shown")
        for output, text in replayed.timeline.outputs():
            bundle.add(text, "result", output.label, name)
        for entry in replayed.timeline.entries:
            message = entry.message
            bundle.add(message.text, message.role, f"Message {(entry.position or 0) + 1}", name)
            for call in message.calls:
                bundle.add(call.text, "call", call.name, name)
        while unread:
            for ref in REFERENCE.findall(unread.popleft()):
                fetch(ref, "shown")

        self._details.append({"windows": replayed.windows, "outputs": outputs})
        self._texts.update(bundle.texts)
        self._left_out |= bundle.left_out

    def answer(self, report: Report) -> dict[str, Any]:
        scope = f"the {len(self._texts):,} texts of this file"
        if left_out := len(self._left_out - self._texts.keys()):
            scope += f"; {left_out:,} more did not fit in it"
        return {"report": report, "details": self._details, "texts": self._texts, "scope": scope}
