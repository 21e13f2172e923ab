"""What is sent in place of a history.

A client sends its whole history with every request. The provider gets a *view* of it: a list of entries, each
either one of the client's messages or a message that Elbowroom wrote, such as a shortened result or a digest.
The next view is the last one with entries added at its end, so the provider's cache keeps matching. Only a
fold starts a view afresh.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct

from elbowroom.conversation import Json, Media, Message
from elbowroom.conversation.messages import copy_json
from elbowroom.digest.notes import Notes
from elbowroom.engine.history import History, Weight
from elbowroom.formats.carry import with_loaded
from elbowroom.formats.marks import add_mark, copy_marks, marks_of, without_marks
from elbowroom.recall.definitions import NEWEST, at_version
from elbowroom.store.batch import WriteBatch


class Entry(Struct, frozen=True):
    source: int | None  # the position of the message that it stands for
    written: Json | None  # None where that message is sent as it is
    message: Message
    weight: Weight
    tokens: int


class Fold(Struct, frozen=True):
    """What the next fold builds on."""

    cut: int  # the digest stands for the messages before this position
    told: int  # its reference leads to the messages before this one
    summary: str = ""
    summary_cut: int = 0
    memory: str = ""
    notes: Notes = Notes()
    loaded: Sequence[str] = ()  # the deferred tools that folded turns had loaded


class View(Struct, frozen=True):
    length: int = 0  # of the history that it stands for
    revision: int = 0  # rises when the same history is fitted anew
    entries: tuple[Entry, ...] = ()
    fold: Fold | None = None
    time: float = 0.0
    ends_open: bool = False  # it makes up results that may yet arrive
    stale_before: int = 0  # thinking before this position is bound to an older view
    # Set only on a conversation's first view. No reply depends on it yet, so a larger budget may discard it.
    first_budget: int = 0
    is_base: bool = False  # a fold without its last exchange, which was never sent as it stands
    tools_version: int = NEWEST  # of the recall tools' definitions, which change only at a fold

    @property
    def digest(self) -> str:
        """The text that stands for the folded turns. Only a provider's own compaction may come before it."""
        return next(filter(None, (entry.message.text for entry in self.entries[:2]))) if self.fold else ""


class Draft(Struct, frozen=True, kw_only=True):
    """A view that is not saved yet. It carries its own writes, so one that is given up leaves no trace."""

    view: View
    writes: WriteBatch
    parent: View | None = None  # the saved view that it extends
    base: View | None = None
    folded: bool = False
    repairs: int = 0


def verbatim(history: History, position: int) -> Entry:
    weight = history.items[position].weight
    return Entry(position, None, history.messages[position], weight, sum(weight.values()))


def written(history: History, source: int | None, raw: Json) -> Entry:
    if source is not None and raw is history.raws[source]:
        return verbatim(history, source)
    bare = without_marks(raw)
    message = history.codec.decode(bare)
    weight = history.counter.weigh(message)
    return Entry(source, bare, message, weight, sum(weight.values()))


def raw_of(history: History, entry: Entry) -> Json:
    if entry.written is not None:
        return entry.written
    assert entry.source is not None
    return history.raws[entry.source]


def tokens_in(entries: Iterable[Entry]) -> int:
    return sum([entry.tokens for entry in entries])


def attachments_in(entries: Iterable[Entry]) -> int:
    with_media = (entry.message for entry in entries if "media" in entry.weight)
    return sum(isinstance(part, Media) for message in with_media for part in message.parts)


def request_of(view: View, history: History, request: Mapping[str, Any], lead: int) -> dict[str, Any]:
    """The request with this view in place of its history, which starts after `lead` messages."""
    codec, body = history.codec, dict(request)
    raws = codec.history(request)
    if "tools" in body:
        body["tools"] = with_loaded(
            at_version(body["tools"], view.tools_version), view.fold.loaded if view.fold else ()
        )
    # A Responses request may give its one message as a bare string.
    if isinstance(body[codec.key], list) or any(entry.written for entry in view.entries):
        body[codec.key] = [*at_version(raws[:lead], view.tools_version), *_render(view, history, raws[lead:])]
    return body


def _render(view: View, history: History, raws: Sequence[Json]) -> list[Json]:
    """The messages to send, with the cache marks that the client has set today."""
    sent = []
    for entry in view.entries:
        if entry.written is None and entry.source is not None:
            sent.append(raws[entry.source])
            continue
        sent.append(copy_json(entry.written))
        if entry.source in history.marked:
            copy_marks(history.raws[entry.source], sent[-1], history.codec.text_type)
    marked = {at for at in history.marked if at < view.length}
    if view.fold and (lost := marked.difference(entry.source for entry in view.entries)):
        digest = sent[0 if view.entries[0].message.text else 1]
        add_mark(digest, copy_json(marks_of(history.raws[max(lost)])[-1]), history.codec.text_type)
    return sent
