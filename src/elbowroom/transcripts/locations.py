"""Where the clients keep their transcripts."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from elbowroom._base.fields import table_at, text_at
from elbowroom._base.home import claude_home, codex_home, opencode_data, pi_home
from elbowroom.transcripts.paths import DATABASE, in_database

if TYPE_CHECKING:
    from elbowroom.transcripts.opencode_database import SessionStat

TITLES = {"claude-code": "Claude Code", "codex": "Codex", "pi": "pi", "opencode": "OpenCode"}
CLIENTS = tuple(TITLES)

_PACKED = (".jsonl.zst", ".jsonl.gz")
_LONGEST_SLUG = 200
_ROWS_TO_FIND_PROJECT = 200


class Transcript(NamedTuple):
    path: str
    client: str
    modified: float
    size: int

    @property
    def is_subagent(self) -> bool:
        return os.path.basename(self.path).startswith("agent-")

    @property
    def id(self) -> str:
        name = os.path.basename(self.path).removesuffix(".jsonl")
        return re.sub(r"^(?:rollout-)?\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d-(?:\d{3}Z_)?", "", name)


def log_folders(client: str) -> list[str]:
    if client == "codex":
        return [os.path.join(codex_home(), name) for name in ("sessions", "archived_sessions")]
    if client == "pi":
        moved = os.environ.get("PI_CODING_AGENT_SESSION_DIR")
        return [os.path.expanduser(moved) if moved else os.path.join(pi_home(), "sessions")]
    if client == "opencode":
        return [os.path.join(opencode_data(), DATABASE)]
    homes = [claude_home()]
    if not os.environ.get("CLAUDE_CONFIG_DIR"):
        # Some 1.0 releases kept their logs here.
        config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser(os.path.join("~", ".config"))
        homes.append(os.path.join(config, "claude"))
    return [os.path.join(home, "projects") for home in homes]


def walk_logs(
    folder: str, unreadable: list[str] | None = None
) -> Iterator[tuple[str, os.stat_result | SessionStat]]:
    """Every `.jsonl` file below a folder, or every session in OpenCode's database."""
    if os.path.basename(folder) != DATABASE:
        yield from _walk_files(folder, unreadable)
    elif os.path.isfile(folder):
        from elbowroom.transcripts.opencode_database import sessions_in

        try:
            yield from sessions_in(folder)
        except OSError:
            if unreadable is not None:
                unreadable.append(folder)


def _walk_files(folder: str, unreadable: list[str] | None) -> Iterator[tuple[str, os.stat_result]]:
    """Links are followed, each folder once."""
    pending, linked = [folder], {os.path.realpath(folder)}
    while pending:
        current = pending.pop()
        try:
            entries = list(os.scandir(current))
        except OSError as error:
            if unreadable is not None and not isinstance(error, FileNotFoundError | NotADirectoryError):
                unreadable.append(current)
            continue
        for entry in entries:
            try:
                if entry.name.endswith(".jsonl") and entry.is_file():
                    yield entry.path, entry.stat()
                elif entry.name.endswith(_PACKED) and unreadable is not None:
                    if not os.path.exists(os.path.splitext(entry.path)[0]):
                        unreadable.append(entry.path)
                elif entry.is_dir() and entry.name != "tool-results":
                    if entry.is_symlink():
                        target = os.path.realpath(entry.path)
                        if any(os.path.join(target, "").startswith(os.path.join(x, "")) for x in linked):
                            continue
                        linked.add(target)
                    pending.append(entry.path)
            except OSError:
                continue  # deleted since the listing, or a link that leads in a circle


def _project_folders(root: str, project: str) -> list[str]:
    """Claude Code names the folder after the path, and ends a long name with a hash."""
    spellings = {os.path.abspath(project), os.path.realpath(project)}
    # The client replaces UTF-16 units, so a character beyond the basic plane becomes two dashes.
    slugs = {re.sub(r"[^A-Za-z0-9]", "-", re.sub(r"[^\0-\uffff]", "--", path)) for path in spellings}
    stems = tuple(slug[:_LONGEST_SLUG] for slug in slugs if len(slug) > _LONGEST_SLUG)
    try:
        names = os.listdir(root)
    except OSError:
        return []
    return [os.path.join(root, name) for name in names if name in slugs or name.startswith(stems)]


def project_of(path: str | os.PathLike[str]) -> str:
    """The directory that a session started in, or "" if its first rows do not say."""
    from elbowroom.transcripts.rows import Lines, open_log, parse_row

    try:
        if within := in_database(path):
            from elbowroom.transcripts.opencode_database import lines_of

            return text_at(parse_row(next(lines_of(*within))), "cwd")  # without reading its messages
        with open_log(path) as file:
            for line in islice(Lines(file), _ROWS_TO_FIND_PROJECT):
                row = parse_row(line) if b'"cwd"' in line else None
                if directory := text_at(row, "cwd") or text_at(table_at(row, "payload"), "cwd"):
                    return directory
    except OSError:
        return ""
    return ""


def parent_of(path: str) -> str:
    """The session in whose folder a subagent's log lies, or "" for any other log."""
    before, is_below, _ = path.rpartition(f"{os.sep}subagents{os.sep}")
    return os.path.basename(before) if is_below and Transcript(path, "", 0, 0).is_subagent else ""


def find_transcripts(
    client: str | None = None,
    *,
    project: str | os.PathLike[str] | None = None,
    subagents: bool = True,
    since: float = 0.0,
) -> list[Transcript]:
    """Newest first. `project` keeps the sessions that started in that directory."""
    found = []
    for name in (client,) if client else CLIENTS:
        folders = log_folders(name)
        if project is not None and name == "claude-code":
            folders = [each for root in folders for each in _project_folders(root, os.fspath(project))]
        for path, stat in (log for folder in folders for log in walk_logs(folder)):
            if since and stat.st_mtime < since:
                continue
            if project is not None and name != "claude-code":
                started_in = project_of(path)
                if not started_in or os.path.realpath(started_in) != os.path.realpath(project):
                    continue
            found.append(Transcript(path, name, stat.st_mtime, stat.st_size))
    found.sort(key=lambda transcript: (-transcript.modified, transcript.path))
    return [transcript for transcript in found if subagents or not transcript.is_subagent]
