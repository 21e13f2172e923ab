"""Text to index terms, the same way for documents and for queries, and for either database.

`getUserName`, `get_user_name` and `Get user name` all give `get user name`. Scripts that are written without
spaces give a term for each character, and are searched as phrases.

An entry is removed from SQLite's index by giving its terms again, so a change here needs a migration.
"""

from __future__ import annotations

import re
import unicodedata
from functools import cache
from operator import itemgetter

from elbowroom._base.references import from_bytes, to_bytes

# A longer word is encoded data, not a name. Its start is enough to find it by.
_LONGEST_WORD = 80
_WORDS_REMEMBERED = 30_000

_SEPARATORS = re.sub(rb"[^\w\x80-\xff]", b" ", bytes(range(256)))
_HUMP = re.compile("(?<=[a-z0-9])(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3041-\u3096\u30a1-\u30fa\u30fc"
    "\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
)


@cache
def _patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Compiled on first use, since wide character classes take milliseconds."""
    word = f"[{_UNSPACED}\U0001f300-\U0001faff]|[^\\W{_UNSPACED}]+"
    return re.compile(word), re.compile("[\u0300-\u036f\u0591-\u05bd\u064b-\u065f]")


def is_unspaced(term: str) -> bool:
    return len(term) == 1 and not term.isascii() and len(_patterns()[0].findall(term * 2)) == 2


def plain(text: str) -> str:
    """Without accents and compatibility forms, such as full-width letters."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _patterns()[1].sub("", unicodedata.normalize("NFKD", text)))


def _analyse(run: bytes) -> tuple[bytes, bytes]:
    text = from_bytes(run)
    parts: list[str] = []
    wholes: list[str] = []
    for name in [text] if run.isascii() else _patterns()[0].findall(plain(text)):
        words = [word for word in name.split("_") if word]
        for word in words:
            humps = _HUMP.split(word) if 1 < len(word) <= _LONGEST_WORD else [word[:_LONGEST_WORD]]
            parts += humps
            if len(humps) > 1:
                wholes.append(word)
        if len(words) > 1 and len(name) <= _LONGEST_WORD:
            wholes.append("".join(words))
    return " ".join(parts).casefold().encode(), " ".join(wholes).casefold().encode()


class _Analyses(dict[bytes, tuple[bytes, bytes]]):
    """Most words have been seen before, and a dictionary's lookups need no Python frame."""

    def __missing__(self, run: bytes) -> tuple[bytes, bytes]:
        if len(run) > _LONGEST_WORD:
            return _analyse(run)
        if len(self) > _WORDS_REMEMBERED:
            self.clear()
        is_plain = run.isdigit() or (run.islower() and run.isalnum())
        analysis = self[run] = (run, b"") if is_plain else _analyse(run)
        return analysis


_analyses = _Analyses()


def analyse(text: str) -> tuple[bytes, bytes]:
    """The terms in order; and each compound name as one term, so that `javascript` finds `JavaScript`."""
    found = list(map(_analyses.__getitem__, to_bytes(text).translate(_SEPARATORS).split()))
    compounds = set(filter(None, map(itemgetter(1), found)))
    return b" ".join(map(itemgetter(0), found)), b" ".join(sorted(compounds))


def index_terms(text: str) -> bytes:
    return b" ".join(analyse(text))
