"""Which logs belong to a folder, and to one piece of work."""

from __future__ import annotations

import json
import os
from contextlib import suppress

from elbowroom._base.fields import text_at, texts_at
from elbowroom._base.home import session_path
from elbowroom.errors import StoreError
from elbowroom.handoff.withheld import withheld_from
from elbowroom.transcripts import Transcript, find_transcripts, project_of


def _folders(folder: str) -> list[str]:
    """The folder, and those above it in the same working tree. Another worktree has a `.git` of its own."""
    folders = [os.path.realpath(folder)]
    while not os.path.exists(os.path.join(folders[-1], ".git")):
        above = os.path.dirname(folders[-1])
        if above in (folders[-1], os.path.expanduser("~")):
            break
        folders.append(above)
    return folders


def _not_forgotten(transcripts: list[Transcript]) -> list[Transcript]:
    try:
        forgotten = withheld_from(one.id for one in transcripts).sessions
    except StoreError:
        return transcripts  # `Work` asks again, and its callers decide whether to go on without knowing
    return [one for one in transcripts if one.id not in forgotten]


def sessions_in(folder: str, *, since: float = 0.0) -> list[Transcript]:
    """Of every host, newest first: those that began in the folder, or else in the nearest one above."""
    for place in _folders(folder):
        found = find_transcripts(project=place, subagents=False, since=since)
        # Claude Code files `a-b` and `a/b` under one name.
        here = [one for one in found if os.path.realpath(project_of(one.path) or place) == place]
        if here:
            return _not_forgotten(here)
    return []


def logs_behind(transcript: Transcript) -> tuple[list[str], str]:
    """The logs of a session and of those that it continues after /clear, oldest first; and its project."""
    state = None
    with suppress(OSError, ValueError), open(session_path(transcript.id), "rb") as file:
        state = json.load(file)
    project = text_at(state, "project") or os.path.realpath(project_of(transcript.path) or ".")
    return [*texts_at(state, "earlier"), transcript.path], project
