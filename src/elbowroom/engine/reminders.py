"""Bring folded lines back into view when the work returns to their file.

They are added to the newest result before it is first sent, so the request still only grows.
"""

from __future__ import annotations

from collections.abc import Sequence

from elbowroom.conversation import Message, Result
from elbowroom.conversation.actions import action_of
from elbowroom.digest.notebook import Notebook
from elbowroom.digest.working_set import render_reminder
from elbowroom.engine.history import History
from elbowroom.engine.view import Entry, Fold, raw_of, written

_LATELY_MESSAGES = 12


def _touches(messages: Sequence[Message]) -> list[tuple[str, str]]:
    actions = [
        action_of(call) for message in messages if message.role == "assistant" for call in message.calls
    ]
    return [
        (action.kind, path) for action in actions if action.kind in ("edit", "read") for path in action.paths
    ]


def paths_returned_to(messages: Sequence[Message], newest: int, fold: Fold) -> list[str]:
    """The files that the exchange from `newest` on is the first to read, or to edit, in some time."""
    touches = _touches(messages[newest:])
    lately = set(_touches(messages[max(fold.cut, newest - _LATELY_MESSAGES) : newest])) if touches else set()
    return [path for kind, path in touches if (kind, path) not in lately]


def with_reminder(
    history: History,
    notebook: Notebook,
    entries: tuple[Entry, ...],
    paths: Sequence[str],
    cut: int,
    allowance: int,
) -> tuple[Entry, ...]:
    """`entries` open with the digest, and end with the results of calls that touched `paths`."""
    files = list({file.path: file for path in paths if (file := notebook.files.find(path))}.values())
    at = next((at for at in reversed(range(len(entries))) if entries[at].message.results), 0)
    entry = entries[at]
    results = [(index, part) for index, part in enumerate(entry.message.parts) if isinstance(part, Result)]
    # A result with no text may be a structured one, which has no place for any.
    if not files or not results or not results[-1][1].text:
        return entries
    earlier = (result.text for other in entries if other.written for result in other.message.results)
    in_view = {line for text in (entries[0].message.text, *earlier) for line in text.split("\n")}
    reminder = render_reminder(notebook, files, cut, in_view, allowance, history.meter.count)
    if not reminder:
        return entries
    index, result = results[-1]
    raw = history.codec.rewrite(raw_of(history, entry), {index: f"{result.text}\n\n{reminder}"})
    return (*entries[:at], written(history, entry.source, raw), *entries[at + 1 :])
