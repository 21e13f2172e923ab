"""What the page needs to show replays without the store that they ran on."""

from __future__ import annotations

from collections import deque
from contextlib import suppress
from typing import Any

from elbowroom._base.references import REFERENCE
from elbowroom.dashboard.sessions import Bundle, Shown, compressed_outputs
from elbowroom.errors import UnknownReference
from elbowroom.replay.playback import Replayed
from elbowroom.replay.scores import Report
from elbowroom.store import Store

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
