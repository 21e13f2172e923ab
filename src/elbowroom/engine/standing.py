"""System messages from the middle of a history stop applying once they are folded, so they are said again."""

from __future__ import annotations

import re

from elbowroom._base.references import ref_of
from elbowroom.conversation import Opaque, Text
from elbowroom.digest.planner import SHORTEST_CUT
from elbowroom.digest.sizing import fair_cap, shortened_to
from elbowroom.digest.steps import is_typed_meanwhile
from elbowroom.engine.history import History
from elbowroom.engine.view import Entry, verbatim, written

_PLAIN_KEYS = frozenset(["role", "content", "type", "id", "name", "cache_control"])
_NUMBER = re.compile(r"\d+")
_LONGEST_COUNTER = 500
_CUT_SHARE = 0.8  # of what is left, so that shorter messages still fit behind a long one


def _has_settings(history: History, position: int) -> bool:
    """Whether it carries more than text, such as an effort level or a tool."""
    parts = history.messages[position].parts
    return not _PLAIN_KEYS.issuperset(history.raws[position]) or any(
        isinstance(part, Opaque) for part in parts
    )


def _identity(history: History, position: int) -> str:
    """Short messages that differ only in their numbers are one running count, of which the last stands."""
    text = history.messages[position].text
    if _has_settings(history, position):
        return str(position)
    return "=" + (_NUMBER.sub("0", text) if len(text) <= _LONGEST_COUNTER else text)


def _shortened(history: History, position: int, entry: Entry, allowance: int) -> Entry:
    count = history.meter.count
    texts = {at: part.text for at, part in enumerate(entry.message.parts) if isinstance(part, Text)}
    sizes = [count(text) for text in texts.values()]
    cap = fair_cap(sizes, allowance - (entry.tokens - sum(sizes)))
    short = {at: shortened_to(text, cap, ref_of(text), count) for at, text in texts.items()}
    return written(history, position, history.codec.rewrite(history.raws[position], short))


def standing_messages(history: History, cut: int, before: int, allowance: int) -> list[Entry]:
    """Where room is short, settings come first, then the opening message, then the rest from new to old.

    The user's words before `cut` are in the digest, and would read as new if they were said again.
    """
    candidates = [
        at
        for at in history.system
        if at < before and not (at < cut and is_typed_meanwhile(history.messages[at]))
    ]
    positions = sorted({_identity(history, at): at for at in candidates}.values())
    kept = {}
    for at in sorted(positions, key=lambda at: (not _has_settings(history, at), at != positions[0], -at)):
        entry = verbatim(history, at)
        if entry.tokens > allowance > 4 * SHORTEST_CUT:
            entry = _shortened(history, at, entry, int(_CUT_SHARE * allowance))
        if entry.tokens <= allowance:
            kept[at] = entry
            allowance -= entry.tokens
    return [kept[at] for at in sorted(kept)]
