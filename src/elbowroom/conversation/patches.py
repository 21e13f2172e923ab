"""The changes in a patch, either a unified diff or the `*** Begin Patch` form."""

from __future__ import annotations

import re

from msgspec import Struct

_PATCH_FILE = re.compile(r"\*\*\* (Add|Update|Delete) File: (.+)")
_DIFF_FILE = re.compile(r"\+\+\+ (?:b/)?([^\t]+)")
_DIFF_HUNK = re.compile(r"@@ -\d+(?:,\d+)? \+(\d{1,9})(?:,(\d{1,9}))? @@")


class Change(Struct, frozen=True):
    """`old` became `new` in a file. No `old` means the whole file; no `new` means that it was deleted."""

    path: str
    old: str | None
    new: str | None
    everywhere: bool = False
    whole_lines: bool = False  # `old` cannot be part of a line


class Hunk(Struct, frozen=True):
    """Lines of a file as they are after a diff."""

    path: str
    first_line: int
    lines: list[str]


def patch_changes(patch: str) -> list[Change]:
    changes: list[Change] = []
    verb = path = ""
    old: list[str] = []
    new: list[str] = []

    def close() -> None:
        if verb == "Add":
            changes.append(Change(path, None, "\n".join(new)))
        elif verb == "Update" and (old or new):
            changes.append(Change(path, "\n".join(old), "\n".join(new), whole_lines=True))
        old.clear()
        new.clear()

    for line in patch.split("\n"):
        if header := _PATCH_FILE.match(line):
            close()
            verb, path = header[1], header[2].strip()
            if verb == "Delete":
                changes.append(Change(path, None, None))
        elif line.startswith("*** Move to: "):
            changes.append(Change(path, None, None))
            path = line.removeprefix("*** Move to: ").strip()
        elif line.startswith("*** End Patch"):
            break
        elif line.startswith("@@"):
            close()
        elif not line.startswith("*** "):
            if not line.startswith("+"):
                old.append(line[1:])
            if not line.startswith("-"):
                new.append(line[1:])
    close()
    return changes


def diff_hunks(diff: str) -> list[Hunk]:
    hunks: list[Hunk] = []
    path = ""
    remaining = 0
    for line in diff.split("\n"):
        if remaining and line[:1] in " +":
            hunks[-1].lines.append(line[1:])
            remaining -= 1
        elif remaining and line[0] in "-\\":
            continue
        elif header := _DIFF_FILE.match(line):
            path, remaining = header[1].strip(), 0
        elif path and (start := _DIFF_HUNK.match(line)):
            hunks.append(Hunk(path, int(start[1]), []))
            remaining = int(start[2] or 1)
        else:
            remaining = 0
    return [hunk for hunk in hunks if hunk.lines]
