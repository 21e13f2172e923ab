"""Delete the hooks' files, which quote the user's prompts: those of one session, or those that are old."""

from __future__ import annotations

import os

from elbowroom.hosts.claude_code.faults import Guard
from elbowroom.hosts.claude_code.files import files_in, handoff_path, remove, safe_name, state_path
from elbowroom.hosts.claude_code.session import Editing


def _files() -> list[os.DirEntry[str]]:
    return [entry for folder in ("sessions", "handoffs", "cleared") for entry in files_in(state_path(folder))]


def remove_unused(since: float, *, dry_run: bool = False) -> int:
    """Returns the number of files."""
    count = 0
    for entry in _files():
        with Guard(None):
            if entry.stat().st_mtime < since:
                count += dry_run or remove(entry.path)
    return count


def _owner(entry: os.DirEntry[str]) -> str:
    """A marker of /clear ends with its session's name. The other files start with it."""
    is_marker = os.path.basename(os.path.dirname(entry.path)) == "cleared"
    return entry.name.split(".")[-1 if is_marker else 0]


def _detach(successor: str, session: str) -> bool:
    """Else a session that went on after /clear would archive and quote the forgotten one again."""
    with Editing(successor) as state:
        before = state.earlier
        state.earlier = [path for path in before if os.path.basename(path) != f"{session}.jsonl"]
    return state.earlier != before and remove(handoff_path(successor))


def remove_session(session: str) -> int:
    """Its state and hand-offs, its subagents', and the hand-offs that continue it. Returns their number."""
    count = sum(remove(entry.path) for entry in _files() if _owner(entry) == safe_name(session))
    others = (entry.name.removesuffix(".json") for entry in files_in(state_path("sessions")))
    return count + sum(_detach(name, session) for name in others if name == safe_name(name))
