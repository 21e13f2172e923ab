"""The path of a log, which is a file or a session inside OpenCode's database."""

from __future__ import annotations

import os

DATABASE = "opencode.db"


def in_database(path: str | os.PathLike[str]) -> tuple[str, list[str]] | None:
    """The database that a path leads into, and the names below it."""
    before, found, rest = os.fspath(path).partition(DATABASE + os.sep)
    return (before + DATABASE, rest.split(os.sep)) if found and os.path.isfile(before + DATABASE) else None


def is_log(path: str | os.PathLike[str]) -> bool:
    return os.path.isfile(path) or in_database(path) is not None
