"""Ask git how a working tree stands, and what has happened to it since some work ended.

Git's reflog says where HEAD was at any time. So nothing has to be saved when a session ends, and a session
that crashed, or ran before Elbowroom was installed, is checked like any other.
"""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

_WAIT_SECONDS = 10
_MOVES_READ = 2_000
# A file is written a moment before its tool's result is logged, and some file systems round times up.
_SLACK_SECONDS = 2
# Variables that a git hook inherits would point git at another tree.
_POINTERS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
_OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply/applying": "am",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "BISECT_LOG": "bisect",
}
_STATES = {"?": "untracked", "A": "added", "D": "deleted", "R": "renamed", "C": "added"}
_CONFLICTS = ("DD", "AU", "UD", "UA", "DU", "AA", "UU")
_CHECKOUT = "checkout: moving from "


class Move(NamedTuple):
    """One entry of the reflog."""

    time: int
    commit: str
    action: str


def _git(folder: str, *words: str) -> str | None:
    """`None` if git is missing, refuses or is too slow. It takes no lock and starts no file monitor."""
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", "-C", folder, *words],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env={name: value for name, value in os.environ.items() if name not in _POINTERS},
            timeout=_WAIT_SECONDS,
            check=True,
        )
    except (OSError, ValueError, subprocess.SubprocessError):
        return None
    return os.fsdecode(done.stdout)


class Repository:
    """One working tree at one moment. Paths are relative to its root."""

    def __init__(self, root: str, git_folder: str, status: str) -> None:
        self.root = root
        self._git_folder = git_folder
        self._status = status

    @classmethod
    def at(cls, folder: str) -> Repository | None:
        """`None` where git cannot tell, so that no silence is taken for a clean tree."""
        places = (_git(folder, "rev-parse", "--show-toplevel", "--absolute-git-dir") or "").splitlines()
        status = _git(places[0], "status", "--porcelain", "-z", "-uall") if len(places) == 2 else None
        return None if status is None else cls(places[0], places[1], status)

    def _ask(self, *words: str) -> str:
        return (_git(self.root, *words) or "").removesuffix("\n")

    @cached_property
    def branch(self) -> str:
        """Empty if HEAD is detached."""
        return self._ask("symbolic-ref", "--quiet", "--short", "HEAD")

    @cached_property
    def head(self) -> str:
        return next(iter(self.commits("-1", "HEAD")), "")

    @property
    def operation(self) -> str:
        """A rebase, merge or the like that is not finished."""
        marks = (mark for mark in _OPERATIONS if os.path.exists(os.path.join(self._git_folder, mark)))
        return _OPERATIONS.get(next(marks, ""), "")

    @property
    def rebased_branch(self) -> str:
        """HEAD is detached from it until the rebase ends."""
        for folder in ("rebase-merge", "rebase-apply"):
            with suppress(OSError), open(os.path.join(self._git_folder, folder, "head-name"), "rb") as file:
                return os.fsdecode(file.read()).strip().partition("refs/heads/")[2]
        return ""

    @cached_property
    def uncommitted(self) -> dict[str, str]:
        """How each file differs from HEAD."""
        found, fields = {}, iter(self._status.split("\0")[:-1])
        for field in fields:
            code, path = field[:2], field[3:]
            state = _STATES.get("D" if "D" in code else code.strip()[0], "modified")
            if "R" in code or "C" in code:
                state += f" from {next(fields)}"
            found[path] = "IN CONFLICT" if code in _CONFLICTS else state
        return found

    def commits(self, *selection: str) -> list[str]:
        """The short hash and subject of each, newest first."""
        log = self._ask("log", "--no-show-signature", "--format=%h %s", *selection, "--")
        return [line for line in log.split("\n") if line]

    @cached_property
    def _moves(self) -> list[Move]:
        """Newest first."""
        form = "--format=%gd %H %gs"
        log = self._ask(
            "log", "-g", "--no-show-signature", "--date=unix", form, f"-{_MOVES_READ}", "HEAD", "--"
        )
        rows = (f"{line} ".split(" ", 2) for line in log.split("\n") if line)
        return [Move(int(time.partition("{")[2][:-1]), commit, action) for time, commit, action in rows]

    def commit_at(self, time: float) -> str:
        """Empty if the reflog does not reach back so far."""
        return next((move.commit for move in self._moves if move.time <= time), "")

    def was_committed_to_after(self, time: float) -> bool:
        """By a commit made here, which a pull or a checkout is not."""
        return any(move.time > time and move.action.startswith("commit") for move in self._moves)

    def branch_at(self, time: float) -> str:
        """As the first later checkout names it. Empty if there was none."""
        later = [move for move in self._moves if move.time > time and move.action.startswith(_CHECKOUT)]
        return later[-1].action.removeprefix(_CHECKOUT).partition(" ")[0] if later else ""

    def differing(self, *commits: str) -> list[str]:
        """The tracked files that differ between two commits, or between one and the working tree."""
        return self._ask("diff", "--name-only", "--no-renames", "-z", *commits, "--").split("\0")[:-1]

    def written_after(self, time: float, paths: Iterable[str]) -> list[str]:
        return [path for path in paths if self._modified(path) > time + _SLACK_SECONDS]

    def _modified(self, path: str) -> float:
        try:
            return os.lstat(os.path.join(self.root, path)).st_mtime
        except OSError:
            return 0.0

    def tracked(self, paths: Iterable[str]) -> set[str]:
        wanted = [f":(literal){path}" for path in paths]
        return set(self._ask("ls-files", "-z", "--", *wanted).split("\0")[:-1]) if wanted else set()

    def whereabouts(self, commits: Iterable[str]) -> dict[str, str]:
        """For each hash that this repository knows and HEAD does not hold, a branch that does, or ""."""
        known = [one for one in commits if _git(self.root, "cat-file", "-e", f"{one}^{{commit}}") is not None]
        return {
            commit: self._ask("for-each-ref", "--count=1", "--format=%(refname:short)", "--contains", commit)
            for commit in known
            if _git(self.root, "merge-base", "--is-ancestor", commit, "HEAD") is None
        }

    def inside(self, path: str, folder: str) -> str:
        """A path that an agent in `folder` wrote, from the root. Empty if it leads out of the tree."""
        whole = os.path.realpath(os.path.join(folder, os.path.expanduser(path.replace("\0", ""))))
        root = os.path.join(os.path.realpath(self.root), "")
        return whole.removeprefix(root).replace(os.sep, "/") if whole.startswith(root) else ""
