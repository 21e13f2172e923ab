"""What the page shows of one conversation, as it ran or as it was replayed."""

from __future__ import annotations

import heapq
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct

from elbowroom._base.references import REFERENCE
from elbowroom.conversation.actions import one_line
from elbowroom.dashboard.catalog import Conversation
from elbowroom.dashboard.comparison import Block, aligned
from elbowroom.dashboard.texts import Bundle, Shown
from elbowroom.dashboard.windows import (
    ShownTurn,
    fitted_turns,
    logged_turns,
    merged,
    with_sizes_before,
)
from elbowroom.errors import BadInput, UnknownReference
from elbowroom.models import ModelTable
from elbowroom.replay.playback import Replayed
from elbowroom.replay.scores import Report
from elbowroom.replay.timeline import ShownOutput, Timeline
from elbowroom.store import Event, Store
from elbowroom.transcripts import Recording, read_recording

_LABEL_CHARS = 140
_LARGEST_OUTPUTS = 100
_MOST_TEXT_CHARS = 8_000_000


class ConversationView(Struct):
    id: str
    title: str
    source: str
    model: str
    project: str
    turns: list[ShownTurn]
    compressed: list[ShownOutput]
    recalls: list[int]  # the tokens that each brought back
    warnings: list[str]
    compactions: list[Event]  # the digests for a host's own compactions that no turn shows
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


def conversation_view(conversation: Conversation, store: Store, models: ModelTable) -> ConversationView:
    events = [event for each in conversation.archived for event in store.events(session=each.id)]
    events.sort(key=lambda event: event.time)
    view = ConversationView(
        id=conversation.id,
        title=conversation.title(store) or conversation.id,
        source=conversation.source,
        model=next((event.data.get("model", "") for event in reversed(events) if event.kind == "fit"), ""),
        project=conversation.project,
        turns=fitted_turns(events),
        compressed=compressed_outputs(events),
        recalls=_recalls(events),
        warnings=_faults(events),
        compactions=[event for event in events if event.kind == "compact"],
    )
    if conversation.transcript:
        try:
            _add_recording(view, read_recording(conversation.transcript.path), models)
        except BadInput as error:  # its cost and the archive's records can still be shown
            view.warnings.append(str(error))
    return view


def _add_recording(view: ConversationView, recording: Recording, models: ModelTable) -> None:
    timeline = Timeline(recording, models.tokenizer(recording.model))
    bundle = Bundle(_MOST_TEXT_CHARS)
    for summary in (*recording.summaries, *recording.digests.values()):
        bundle.add(summary, "summary")
    distinct = dict(timeline.outputs()).items()
    largest = heapq.nlargest(_LARGEST_OUTPUTS, distinct, key=lambda pair: pair[0].tokens_before)
    for _, text in largest:
        bundle.add(text, "result")
    view.model = recording.model or view.model
    view.turns = merged(logged_turns(timeline), view.turns, recording.client)
    view.compactions = _unplaced(view.compactions, view.turns)
    view.warnings[:0] = recording.warnings
    view.largest_outputs, view.texts = [output for output, _ in largest], bundle.texts


def _unplaced(compactions: Sequence[Event], turns: Sequence[ShownTurn]) -> list[Event]:
    """Those after the last request. The transcript shows the others, and the subagents' their own."""
    last = max((turn.answered or turn.time or 0.0 for turn in turns), default=0.0)
    return [event for event in compactions if event.time > last]


# Shared between the conversations of one page.
MOST_TEXT_CHARS = 24_000_000


class ReplayView:
    def __init__(self, conversations: int = 1) -> None:
        self._chars_each = MOST_TEXT_CHARS // max(conversations, 1)
        self._details: list[dict[str, Any]] = []
        self._texts: dict[str, Shown] = {}
        self._left_out: set[str] = set()
        self._alignments: dict[str, list[Block]] = {}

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

        windows = {policy: with_sizes_before(turns) for policy, turns in replayed.windows.items()}
        self._details.append({"windows": windows, "outputs": outputs})
        for output in outputs:
            if output.ref in bundle.texts and output.shown in bundle.texts:
                pair = bundle.texts[output.shown].text, bundle.texts[output.ref].text
                self._alignments[f"{output.shown} {output.ref}"] = aligned(*pair)
        self._texts.update(bundle.texts)
        self._left_out |= bundle.left_out

    def answer(self, report: Report) -> dict[str, Any]:
        scope = f"the {len(self._texts):,} texts of this file"
        if left_out := len(self._left_out - self._texts.keys()):
            scope += f"; {left_out:,} more did not fit in it"
        return {
            "report": report,
            "details": self._details,
            "texts": self._texts,
            "alignments": self._alignments,
            "scope": scope,
        }
