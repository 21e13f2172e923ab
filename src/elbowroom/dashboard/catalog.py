"""Which transcripts and which of the archive's records belong to one session.

A session is what `elbowroom cost` counts as one. It has conversations: the main one, and one for each
subagent. A conversation is known from its transcript, from the archive, or from both. The page names a
transcript by a key, so it can never ask for another file.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice

from msgspec import Struct

from elbowroom._base.fields import table_at, tables_at, text_at
from elbowroom._base.masking import masked
from elbowroom.conversation.actions import one_line
from elbowroom.cost import index
from elbowroom.cost.events import root_of
from elbowroom.digest.voices import voices_in
from elbowroom.errors import BadInput, ElbowroomError
from elbowroom.store import Session as Archived
from elbowroom.store import Store
from elbowroom.transcripts import Transcript, find_transcripts, project_of
from elbowroom.transcripts.locations import CLIENTS, log_folders
from elbowroom.transcripts.rows import Lines, open_log, parse_row

ARCHIVED = "store:"

_ROWS_TO_FIND_TITLE = 60
_NAMELESS = "Outside any session"
_TITLE_CHARS = 90
_CHARS_TO_MASK = 2_000
_REMEMBERED_TRANSCRIPTS = 50_000
_COMMAND = re.compile(
    r"<command-name>([^<]*)</command-name>\s*(?:<command-message>[^<]*<[^<]*)?<command-args>([^<]+)"
)
# What a client puts first in the user's name.
_NOT_TYPED = ("<", "[", "# AGENTS.md", "Caveat:")


def key_of(transcript: Transcript) -> str:
    return f"{transcript.client}:{hashlib.sha256(os.fsencode(transcript.path)).hexdigest()[:16]}"


def transcript_at(key: str) -> Transcript:
    found = next((transcript for transcript in find_transcripts() if key_of(transcript) == key), None)
    if found is None:
        raise BadInput("this transcript is no longer there")
    return found


def _user_texts(path: str) -> Iterator[str]:
    with suppress(OSError), open_log(path) as file:
        for line in islice(Lines(file), _ROWS_TO_FIND_TITLE):
            row = parse_row(line) if b'"user"' in line else None
            message = table_at(row, "message") or table_at(row, "payload") or table_at(row, "info")
            if row and message.get("role") == "user" and not row.get("isMeta"):
                yield text_at(message, "content")
                blocks = [*tables_at(message, "content"), *tables_at(row, "parts")]
                yield from (text_at(block, "text") for block in blocks if not block.get("synthetic"))


def _first_prompt(path: str) -> str:
    for said in _user_texts(path):
        if command := _COMMAND.search(said[:2_000]):
            return " ".join(command.groups())
        for speaker, text, _ in voices_in(said):
            if speaker == "user" and not text.startswith(_NOT_TYPED):
                return text
    return ""


def _as_title(prompt: str) -> str:
    return one_line(masked(prompt[:_CHARS_TO_MASK]), _TITLE_CHARS)


@lru_cache(maxsize=_REMEMBERED_TRANSCRIPTS)
def title_and_project(transcript: Transcript) -> tuple[str, str]:
    return _as_title(_first_prompt(transcript.path)), project_of(transcript.path)


class Conversation(Struct):
    id: str
    transcript: Transcript | None = None
    archived: list[Archived] = []

    @property
    def keys(self) -> list[str]:
        logged = [key_of(self.transcript)] if self.transcript else []
        return [*logged, *(ARCHIVED + each.id for each in self.archived)]

    @property
    def source(self) -> str:
        return self.transcript.client if self.transcript else "store"

    @property
    def project(self) -> str:
        logged = title_and_project(self.transcript)[1] if self.transcript else ""
        return logged or next((each.project for each in self.archived), "")

    @property
    def time(self) -> float:
        """An import touches the archive long after the work, so a transcript's own time comes first."""
        return self.transcript.modified if self.transcript else max(each.last_used for each in self.archived)

    def title(self, store: Store) -> str:
        """The first prompt, if one is known."""
        if self.transcript:
            return title_and_project(self.transcript)[0]
        with suppress(ElbowroomError):  # a damaged text must not hide its session
            if ref := store.first_prompt(self.archived[0].id):
                return _as_title(store.read(ref))
        return ""

    def listed_title(self, store: Store) -> str:
        title = self.title(store) or self.id
        return f"Subagent: {title}" if self.transcript and self.transcript.is_subagent else title


class Session(Struct):
    id: str
    conversations: list[Conversation] = []  # the main one first

    @property
    def archived_names(self) -> list[str]:
        return [each.id for conversation in self.conversations for each in conversation.archived]

    def title(self, store: Store) -> str:
        return next((each.title(store) for each in self.conversations), "") or self.id or _NAMELESS


class Catalog:
    """`counted` are the sessions of the cost report, so that both agree on what one session is."""

    def __init__(self, counted: Sequence[index.Session], store: Store) -> None:
        self.sessions: dict[str, Session] = {}
        # The session of each name in the archive that is not a session's own.
        self.owners = {name: each.summary.session for each in counted for name in each.proxied_as}
        self._by_name: dict[str, Conversation] = {}
        self._add_transcripts({each.key: each.summary.session for each in counted})
        for archived in sorted(store.sessions(), key=lambda each: each.first_used):
            self.add_archived(archived)
        for session in self.sessions.values():
            session.conversations.sort(key=lambda each: each.id != session.id)

    def _session(self, name: str) -> Session:
        return self.sessions.setdefault(name, Session(name))

    def _add_transcripts(self, names: dict[bytes, str]) -> None:
        folders = {client: [*map(os.path.abspath, log_folders(client))] for client in CLIENTS}
        for transcript in reversed(find_transcripts()):
            path = os.path.abspath(transcript.path)
            folder = next((each for each in folders[transcript.client] if path.startswith(each)), "")
            key = index.session_key(path, folder)
            name = names.get(key) or transcript._replace(path=os.fsdecode(key)).id
            conversation = Conversation(transcript.id, transcript)
            self._session(name).conversations.append(conversation)
            # Claude Code's subagents are archived under their parent's id, and other hosts' under their own.
            if transcript.is_subagent:
                self._by_name[f"{name}/{transcript.id.removeprefix('agent-')}"] = conversation
            self._by_name[transcript.id] = conversation
            if transcript.id != name:
                self.owners[transcript.id] = name

    def owner_of(self, archived_name: str) -> Session:
        root = root_of(archived_name)
        name = self.owners.get(root, root)
        return self.sessions.get(name) or Session(name)

    def add_archived(self, archived: Archived) -> None:
        name = self.owner_of(archived.id).id
        conversation = self._by_name.get(archived.id)
        if conversation is None and archived.id == root_of(archived.id):
            conversation = self._by_name.get(name)
        if conversation is None:
            conversation = Conversation(archived.id)
            self._session(name).conversations.append(conversation)
        conversation.archived.append(archived)

    def newest_first(self) -> list[Conversation]:
        conversations = (each for session in self.sessions.values() for each in session.conversations)
        return sorted(conversations, key=lambda each: -each.time)

    def find(self, key: str) -> tuple[Session, Conversation]:
        for session in self.sessions.values():
            for conversation in session.conversations:
                if key in conversation.keys:
                    return session, conversation
        if key.startswith(ARCHIVED):
            raise BadInput(f"the archive has no session {key.removeprefix(ARCHIVED)!r}")
        raise BadInput("this transcript is no longer there")
