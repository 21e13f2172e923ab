"""The list of conversations. The page names a transcript by a key, so it can never ask for another file."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice

from msgspec import Struct

from elbowroom._base.fields import table_at, tables_at, text_at
from elbowroom.conversation.actions import one_line
from elbowroom.digest.voices import voices_in
from elbowroom.errors import BadInput
from elbowroom.store import Store
from elbowroom.transcripts import Transcript, find_transcripts, project_of
from elbowroom.transcripts.rows import Lines, parse_row

ARCHIVED = "store:"
MOST_LISTED = 5_000

_ROWS_TO_FIND_TITLE = 60
_TITLE_CHARS = 90
_COMMAND = re.compile(
    r"<command-name>([^<]*)</command-name>\s*(?:<command-message>[^<]*<[^<]*)?<command-args>([^<]+)"
)
# What a client puts first in the user's name.
_NOT_TYPED = ("<", "[", "# AGENTS.md", "Caveat:")


class Listed(Struct, frozen=True):
    key: str
    id: str
    title: str
    source: str
    project: str
    time: float


def _key(transcript: Transcript) -> str:
    return f"{transcript.client}:{hashlib.sha256(os.fsencode(transcript.path)).hexdigest()[:16]}"


def _user_texts(path: str) -> Iterator[str]:
    with suppress(OSError), open(path, "rb") as file:
        for line in islice(Lines(file), _ROWS_TO_FIND_TITLE):
            row = parse_row(line) if b'"user"' in line else None
            message = table_at(row, "message") or table_at(row, "payload")
            if row and message.get("role") == "user" and not row.get("isMeta"):
                yield text_at(message, "content")
                yield from (text_at(block, "text") for block in tables_at(message, "content"))


def _first_prompt(path: str) -> str:
    for said in _user_texts(path):
        if command := _COMMAND.search(said[:2_000]):
            return " ".join(command.groups())
        for speaker, text, _ in voices_in(said):
            if speaker == "user" and not text.startswith(_NOT_TYPED):
                return text
    return ""


@lru_cache(maxsize=2 * MOST_LISTED)
def listed(transcript: Transcript) -> Listed:
    title = one_line(_first_prompt(transcript.path), _TITLE_CHARS) or transcript.id
    title = f"Subagent: {title}" if transcript.is_subagent else title
    project = project_of(transcript.path)
    return Listed(_key(transcript), transcript.id, title, transcript.client, project, transcript.modified)


def transcripts_listed() -> tuple[list[Listed], list[str]]:
    """The newest transcripts, and a warning if there are more."""
    found = find_transcripts()
    warning = f"Only the newest {MOST_LISTED:,} of {len(found):,} transcripts are listed."
    return [*map(listed, found[:MOST_LISTED])], [warning] if len(found) > MOST_LISTED else []


def sessions_listed(store: Store) -> list[Listed]:
    return [Listed(ARCHIVED + s.id, s.id, s.id, "store", s.project, s.last_used) for s in store.sessions()]


def transcript_at(key: str) -> Transcript:
    found = next((transcript for transcript in find_transcripts() if _key(transcript) == key), None)
    if found is None:
        raise BadInput("this transcript is no longer there")
    return found
