"""A conversation's messages as the client holds them, each decoded, counted and hashed once."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from itertools import compress, count

from msgspec import Struct

from elbowroom._base.references import ref_of
from elbowroom.conversation import Json, Message
from elbowroom.digest.steps import typed_text
from elbowroom.engine.metering import Meter, Weight
from elbowroom.engine.originals import skeleton_of, texts_of
from elbowroom.formats import Codec, decode_at
from elbowroom.formats.marks import marks_of, normalised
from elbowroom.store.contract import Document

_ASKED_CHARS = 500
_ALWAYS_COMPARED = 2_000


class Item(Struct, frozen=True):
    chain: str  # the reference of the history up to and with this message
    weight: Weight
    tokens_so_far: int
    asked: str  # the start of the user's latest message


class History:
    """What follows the fixed part. `raws`, `messages` and `items` run in step."""

    def __init__(self, codec: Codec, meter: Meter) -> None:
        self.codec = codec
        self.meter = meter
        self.raws: list[Json] = []  # copies, so that a client's change in place is noticed
        self.messages: list[Message] = []
        self.items: list[Item] = []
        self._settled: Sequence[Json] = ()
        self._skeletons: dict[int, str] = {}  # of the messages that are new in this request
        self.marked: set[int] = set()  # the positions that have a cache mark
        self.system: list[int] = []  # the positions of system messages

    def __len__(self) -> int:
        return len(self.items)

    @property
    def tokens(self) -> int:
        return sum(item.tokens_so_far for item in self.items[-1:])

    def chain_of(self, length: int) -> str:
        return self.items[length - 1].chain if length else ""

    def tokens_between(self, start: int, stop: int) -> int:
        before, after = (self.items[end - 1].tokens_so_far if end else 0 for end in (start, stop))
        return after - before

    def follow(self, raws: Sequence[Json], offset: int) -> int:
        """Become the given history, which starts at `offset` in its request. Returns how much was known."""
        known = self._shared_length(raws, offset)
        self._skeletons = {}
        if known < len(self):
            del self.raws[known:], self.messages[known:], self.items[known:]
            self.marked = {position for position in self.marked if position < known}
            self.system = [position for position in self.system if position < known]
        for position in range(known, len(raws)):
            self._append(*decode_at(self.codec, raws[position], offset + position))
        return known

    def settle(self, raws: Sequence[Json], folded: int) -> None:
        """Take the client's long-folded messages on trust for as long as they are the same objects.

        Otherwise each call would take longer than the last, to notice a change in what is not sent.
        """
        self._settled = raws[: max(min(folded, len(raws) - _ALWAYS_COMPARED), 0)]

    def documents(self, start: int) -> list[Document]:
        skeletons = (
            self._skeletons.pop(position, "")
            or skeleton_of(self.raws[position], self.messages[position], self.chain_of(position))
            for position in range(start, len(self))
        )
        return [
            *texts_of(self.messages[start:]),
            *(Document(text, "message", "", False) for text in skeletons),
        ]

    def _shared_length(self, raws: Sequence[Json], offset: int) -> int:
        settled, self._settled = self._settled, ()
        start = next(compress(count(), map(operator.is_not, settled, raws)), min(len(settled), len(raws)))
        for position in compress(count(start), map(operator.ne, self.raws[start:], raws[start:])):
            copy = decode_at(self.codec, raws[position], offset + position)[0]
            if normalised(copy) != normalised(self.raws[position]):
                return position
            self.raws[position] = copy
            self._note_marks(position)
        return min(len(self), len(raws))

    def _note_marks(self, position: int) -> None:
        if marks_of(self.raws[position]):
            self.marked.add(position)
        else:
            self.marked.discard(position)

    def _append(self, raw: Json, message: Message) -> None:
        position = len(self)
        weight = self.meter.weigh(message)
        self._skeletons[position] = skeleton_of(raw, message, self.chain_of(position))
        chain = ref_of(self._skeletons[position])
        asked = typed_text(message)[:_ASKED_CHARS] or (self.items[-1].asked if self.items else "")
        self.items.append(Item(chain, weight, self.tokens + sum(weight.values()), asked))
        self.raws.append(raw)
        self.messages.append(message)
        self._note_marks(position)
        if message.role == "system":
            self.system.append(position)
