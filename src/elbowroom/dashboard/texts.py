"""Texts as the page gets them."""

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
    first_line: int = 1


def shown(text: str, kind: str = "", label: str = "", session: str = "") -> Shown:
    return Shown(text[:MOST_SHOWN_CHARS], len(text), len(text) <= MOST_SHOWN_CHARS, kind, label, session)


def shown_around(text: str, line: int, words: str) -> Shown:
    """Of a text that is too long, the part around `words` in this line."""
    if len(text) <= MOST_SHOWN_CHARS:
        return shown(text)
    line_start = len(text) - len(text.split("\n", max(line - 1, 0))[-1])
    start = max(max(text.find(words, line_start), line_start) - MOST_SHOWN_CHARS // 2, 0)
    part = text[start : start + MOST_SHOWN_CHARS]
    return Shown(part, len(text), False, first_line=text.count("\n", 0, start) + 1)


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
