"""What a hand-off must leave out. It is made from the host's own log, which `forget` does not touch."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing

from msgspec import Struct
from msgspec.structs import replace

from elbowroom._base.home import default_store, store_exists
from elbowroom._base.references import FORGOTTEN, MARK, citations, ref_of
from elbowroom.conversation import Call, Message, Result, Text
from elbowroom.conversation.messages import Part
from elbowroom.store import open_store


class Withheld(Struct, frozen=True):
    sessions: frozenset[str] = frozenset()
    refs: frozenset[str] = frozenset()

    def covers(self, text: str) -> bool:
        """What Elbowroom wrote, such as an earlier hand-off or a search hit, cites what it quotes."""
        if not self.refs:
            return False
        return ref_of(text) in self.refs or (MARK in text and not self.refs.isdisjoint(citations(text)))

    def _part(self, part: Part, prompts: set[str]) -> Part:
        if not isinstance(part, Text | Call | Result) or not (part.text in prompts or self.covers(part.text)):
            return part
        return (
            replace(part, arguments={}, text="{}")
            if isinstance(part, Call)
            else replace(part, text=FORGOTTEN)
        )

    def blanked(self, messages: Sequence[Message], typed: Mapping[str, str]) -> list[Message]:
        """`typed` has the user's own words in each text that the host wrapped around them."""
        prompts = {sent for sent, words in typed.items() if words and self.covers(words)}
        return [
            replace(one, parts=tuple(self._part(part, prompts) for part in one.parts)) for one in messages
        ]


def withheld_from(sessions: Iterable[str], messages: Sequence[Message] = ()) -> Withheld:
    """Raises `StoreError` if there is an archive that cannot say."""
    if not store_exists(default_store()):
        return Withheld()
    texts = (part.text for one in messages for part in one.parts if isinstance(part, Text | Result))
    cited = {ref for text in texts if MARK in text for ref in citations(text)}
    with closing(open_store()) as store:
        # Not every text of a forgotten session: its owner may well have begun again with the same prompt.
        refs = store.forgotten_singly() | store.forgotten(cited)
        return Withheld(frozenset(filter(store.was_forgotten, sessions)), frozenset(refs))
