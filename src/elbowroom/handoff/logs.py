"""Which logs belong to a folder, and to one piece of work."""

from __future__ import annotations

import json
import mmap
import os
from contextlib import suppress

from elbowroom._base.fields import table_at, text_at, texts_at
from elbowroom._base.home import session_path
from elbowroom.errors import StoreError
from elbowroom.handoff.withheld import withheld_from
from elbowroom.transcripts import Transcript, find_transcripts, project_of
from elbowroom.transcripts.locations import CLIENTS
from elbowroom.transcripts.rows import parse_row

_RELOCATED = b'\n{"type":"relocated",'


def _is_root(folder: str) -> bool:
    """Of a working tree. Each worktree has a `.git` of its own."""
    return os.path.exists(os.path.join(folder, ".git"))


def _upwards(folder: str) -> list[str]:
    """The folder and those above it, up to the root of its working tree, and never the home folder."""
    folders = [os.path.realpath(folder)]
    while not _is_root(folders[-1]):
        above = os.path.dirname(folders[-1])
        if above in (folders[-1], os.path.expanduser("~")):
            break
        folders.append(above)
    return folders


def _folders(folder: str) -> list[str]:
    """Outside a repository, nothing says that the folder above belongs to the same project."""
    folders = _upwards(folder)
    return folders if _is_root(folders[-1]) else folders[:1]


def _moved_to(path: str) -> str:
    """Where a session of Claude Code has gone by entering or leaving a worktree, or "" if it has stayed."""
    with (
        suppress(OSError, ValueError),
        open(path, "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        if (at := data.rfind(_RELOCATED)) >= 0:
            data.seek(at + 1)
            return text_at(parse_row(data.readline()), "relocatedCwd")
    return ""


def folder_of(path: str, project: str) -> str:
    """Where a session works. One that /clear has begun in a worktree keeps the project of the one before."""
    began = project_of(path)
    return _moved_to(path) or (os.path.realpath(began) if began and _is_root(began) else project)


def _is_in(folder: str, places: list[str]) -> bool:
    return bool(folder) and os.path.realpath(folder) in places


def _is_codex_subagent(transcript: Transcript) -> bool:
    """Codex files a subagent's log like any other."""
    if transcript.client == "codex":
        with suppress(OSError), open(transcript.path, "rb") as file:
            return "subagent" in table_at(table_at(parse_row(file.readline()), "payload"), "source")
    return False


def _not_forgotten(transcripts: list[Transcript]) -> list[Transcript]:
    try:
        forgotten = withheld_from(one.id for one in transcripts).sessions
    except StoreError:
        return transcripts  # `Work` asks again, and its callers decide whether to go on without knowing
    return [one for one in transcripts if one.id not in forgotten]


def sessions_in(folder: str, *, since: float = 0.0) -> list[Transcript]:
    """Of every host, newest first: those of the folder, and of the folders above it in its working tree."""
    places = _folders(folder)
    found = {
        one
        for place in places
        for one in find_transcripts("claude-code", project=place, subagents=False, since=since)
        # Claude Code files `a-b` and `a/b` under one name.
        if _is_in(project_of(one.path) or place, places) or _is_in(_moved_to(one.path), places)
    }
    found |= {
        one
        for client in CLIENTS
        if client != "claude-code"
        for one in find_transcripts(client, subagents=False, since=since)
        if _is_in(project_of(one.path), places) and not _is_codex_subagent(one)
    }
    return _not_forgotten(sorted(found, key=lambda one: (-one.modified, one.path)))


def newest_session(folder: str) -> Transcript | None:
    """Outside a repository, that of the nearest folder that has one."""
    folders = _upwards(folder)
    places = folders[:1] if _is_root(folders[-1]) else folders
    return next((one for place in places for one in sessions_in(place)), None)


def sessions_named(ending: str, folder: str) -> list[Transcript]:
    """Those whose id ends so, and that began in the folder or have moved there. No other log is opened."""
    places = _folders(folder)
    named = (one for one in find_transcripts(subagents=False) if ending and one.id.endswith(ending))
    projects = {one: logs_behind(one)[1] for one in named if project_of(one.path)}
    return _not_forgotten(
        [one for one, its in projects.items() if its in places or _is_in(folder_of(one.path, its), places)]
    )


def logs_behind(transcript: Transcript) -> tuple[list[str], str]:
    """The logs of a session and of those that it continues after /clear, oldest first; and its project."""
    state = None
    with suppress(OSError, ValueError), open(session_path(transcript.id), "rb") as file:
        state = json.load(file)
    project = text_at(state, "project") or os.path.realpath(project_of(transcript.path) or ".")
    return [*texts_at(state, "earlier"), transcript.path], project
