"""Every host's logs in one shape: a file, or a session in a host's database."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from glob import escape, glob
from typing import NamedTuple

from elbowroom._base.fields import table_at, text_at
from elbowroom._base.home import hermes_root, openclaw_home
from elbowroom.errors import BadInput
from elbowroom.transcripts import hermes_database, openclaw_database
from elbowroom.transcripts.databases import BYTES_A_MESSAGE
from elbowroom.transcripts.locations import CLIENTS, Transcript, log_folders, parent_of, project_of, walk_logs
from elbowroom.transcripts.paths import DATABASE as OPENCODE_DATABASE
from elbowroom.transcripts.paths import in_database
from elbowroom.transcripts.reading import detect_client, read_recording
from elbowroom.transcripts.rows import Lines, Recording, open_log, parse_row

HOSTS = (*CLIENTS, "openclaw", "hermes")

_DATABASES = {
    hermes_database.DATABASE: hermes_database.sessions_in,
    openclaw_database.DATABASE: openclaw_database.sessions_in,
}


class Origin(NamedTuple):
    """The session has the name that the host's hooks or plug-in give it, so nothing is archived twice."""

    session: str
    project: str
    is_subagent: bool = False
    parent: str = ""  # if the subagent has a session of its own

    @property
    def folder(self) -> str:
        """The project as the hooks record it, with its links resolved."""
        return os.path.realpath(self.project) if os.path.isabs(self.project) else self.project


class Log(NamedTuple):
    path: str
    stamp: str  # differs once the log has changed
    size: int
    modified: float
    origin: Callable[[], Origin]
    read: Callable[[], Recording | None]  # None if it holds no conversation


def _origin_of(path: str) -> Origin:
    transcript, project = Transcript(path, "", 0, 0), project_of(path)
    root = parent_of(path)
    if in_database(path):
        return Origin(transcript.id.removeprefix("agent-"), project, bool(root), root)
    with open_log(path) as file:
        first = parse_row(next(iter(Lines(file)), b""))
    if transcript.is_subagent:  # Claude Code's hooks keep a subagent's work in its parent's session
        return Origin(root or text_at(first, "sessionId") or transcript.id, project, True)
    subagent = table_at(table_at(table_at(first, "payload"), "source"), "subagent")
    parent = text_at(subagent.get("thread_spawn"), "parent_thread_id")
    return Origin(transcript.id, project, bool(parent), parent)


def _read(path: str) -> Recording | None:
    return read_recording(path) if detect_client(path) else None


def _log(path: str, size: int, modified: float) -> Log:
    return Log(path, f"{size} {modified!r}", size, modified, partial(_origin_of, path), partial(_read, path))


def _logs_at(place: str, unreadable: list[str]) -> Iterator[Log]:
    name = os.path.basename(place)
    if not os.path.isfile(place) or name == OPENCODE_DATABASE:
        for path, stat in walk_logs(place, unreadable):
            yield _log(path, stat.st_size, stat.st_mtime)
    elif name not in _DATABASES:
        yield _log(place, os.path.getsize(place), os.path.getmtime(place))
    else:
        try:
            sessions = list(_DATABASES[name](place))
        except (OSError, LookupError, TypeError):  # also a layout that is not the known one
            unreadable.append(place)
            return
        for one in sessions:
            origin = partial(Origin, one.id, one.project, bool(one.parent), one.parent)
            stamp, size = f"{one.messages} {one.last} {one.modified!r}", one.messages * BYTES_A_MESSAGE
            yield Log(os.path.join(place, one.id), stamp, size, one.modified, origin, one.read)


def _places_of(host: str) -> list[str]:
    if host == "hermes":
        root = escape(hermes_root())
        patterns = [(root,), (root, "profiles", "*")]
        return [one for parts in patterns for one in glob(os.path.join(*parts, hermes_database.DATABASE))]
    if host == "openclaw":
        agents = os.path.join(escape(openclaw_home()), "agents", "*")
        # Earlier releases kept logs like pi's in `sessions`.
        return [
            *glob(os.path.join(agents, "agent", openclaw_database.DATABASE)),
            *glob(os.path.join(agents, "sessions")),
        ]
    return log_folders(host)


def _places_in(path: str) -> list[str]:
    place = os.path.realpath(os.path.expanduser(path))
    if not os.path.exists(place):
        raise BadInput(f"there is no file or folder {path}")
    databases = (*_DATABASES, OPENCODE_DATABASE)
    if os.path.isfile(place) and os.path.basename(place) not in databases and not detect_client(place):
        raise BadInput(f"{path} is not a log of any host that Elbowroom knows")
    below = (
        os.path.join(top, name) for top, _, names in os.walk(place) for name in names if name in databases
    )
    return [place, *below]


def find_logs(paths: Sequence[str] = (), hosts: Iterable[str] = HOSTS) -> tuple[list[Log], list[str]]:
    """Those at these paths, or else wherever these hosts keep them; and what could not be opened.

    The oldest come first, because a search takes what was archived last to be the newest.
    """
    places = [place for path in paths for place in _places_in(path)]
    places = places or [os.path.realpath(place) for host in hosts for place in _places_of(host)]
    unreadable: list[str] = []
    logs = {log.path: log for place in places for log in _logs_at(place, unreadable)}
    return sorted(logs.values(), key=lambda log: (log.modified, log.path)), unreadable


def origins() -> list[Origin]:
    """Of every host's logs."""
    found = []
    for log in find_logs()[0]:
        with suppress(OSError):
            found.append(log.origin())
    return found


def subagents_of(sessions: Iterable[str], known: Iterable[Origin]) -> set[str]:
    """The sessions that these started, at any depth. The proxy and the plug-ins are not told of that link."""
    parents = {origin.session: origin.parent for origin in known}
    found: set[str] = set()
    newest = set(filter(None, sessions))
    while newest := {child for child, parent in parents.items() if parent in newest} - found:
        found |= newest
    return found
