"""Originals, in the form in which the page shows them."""

from __future__ import annotations

from msgspec import Struct

from elbowroom._base.references import ref_of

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
