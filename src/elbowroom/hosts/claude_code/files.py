"""Small private files in Elbowroom's home."""

from __future__ import annotations

import os
import zlib

from elbowroom._base.home import elbowroom_home

_LONGEST_NAME = 100


def checksum(text: str) -> int:
    return zlib.crc32(text.encode("utf-8", "surrogatepass"))


def safe_name(name: str) -> str:
    """A file name for an id that comes from outside."""
    kept = "".join(c for c in name[:_LONGEST_NAME] if c.isascii() and (c.isalnum() or c in "-_"))
    return name if kept == name and name else f"{kept}+{checksum(name):08x}"


def state_path(*parts: str) -> str:
    return os.path.join(elbowroom_home(), "claude-code", *parts)


def _stem(session: str, agent: str) -> str:
    return ".".join(map(safe_name, [session, agent] if agent else [session]))


def session_path(session: str, agent: str = "") -> str:
    return state_path("sessions", f"{_stem(session, agent)}.json")


def handoff_path(session: str, agent: str = "") -> str:
    return state_path("handoffs", f"{_stem(session, agent)}.md")


def open_private(path: str, flags: int) -> int:
    """Create the file and its folders for their owner alone."""
    flags |= os.O_CREAT | getattr(os, "O_BINARY", 0) | getattr(os, "O_NOFOLLOW", 0)
    try:
        return os.open(path, flags, 0o600)
    except FileNotFoundError:
        for folder in (elbowroom_home(), state_path(), os.path.dirname(path)):
            os.makedirs(folder, 0o700, exist_ok=True)
        return os.open(path, flags, 0o600)


def write_private(path: str, text: str) -> None:
    """A reader sees the old text or the new, never a part."""
    draft = f"{path}.{os.getpid()}.tmp"
    with open(open_private(draft, os.O_WRONLY | os.O_TRUNC), "wb") as file:
        file.write(text.encode("utf-8", "backslashreplace"))
    os.replace(draft, path)


def remove(path: str) -> bool:
    """False if it was not there, which settles a race between two processes."""
    try:
        os.remove(path)
    except FileNotFoundError:
        return False
    return True


def files_in(folder: str) -> list[os.DirEntry[str]]:
    try:
        return [entry for entry in os.scandir(folder) if entry.is_file()]
    except (FileNotFoundError, NotADirectoryError):
        return []
