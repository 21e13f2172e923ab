"""How a piece of work stands in its folder now. The log says what was done; this says what is there."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from functools import cached_property

from elbowroom._base.plurals import counted
from elbowroom.conversation.actions import one_line
from elbowroom.digest.state import DigestState
from elbowroom.handoff.repository import Repository

_COMMITS_CHECKED = 8
_EDITS_CHECKED = 200
_DOCUMENTS = (".md", ".mdx", ".rst", ".org", ".adoc")
_LINE_CHARS = 200


class Standing:
    def __init__(self, state: DigestState, folder: str, times: Sequence[float]) -> None:
        """`times` are those at which the work began and ended."""
        self._state, self._folder = state, folder
        self._began, self._ended = times

    @cached_property
    def repository(self) -> Repository | None:
        return Repository.at(self._folder)

    def edited(self, repository: Repository) -> list[str]:
        """The files in the tree that the work has changed."""
        paths = (repository.inside(path, self._folder) for path in self._state.facts.files)
        return list(filter(None, dict.fromkeys(paths)))

    def left_uncommitted(self, repository: Repository) -> set[str]:
        """Not a file that was committed and has been changed again, as that change is some later work's."""
        files = repository.uncommitted.keys() & self.edited(repository)
        later = repository.written_after(self._ended, files)
        if later and (first := repository.commit_at(self._began)):
            files -= set(later).intersection(repository.differing(first, "HEAD"))
        return files

    def lines(self, most: int) -> list[str]:
        """`most` limits each list."""
        found = []
        for heading, items in self._checked:
            shown = [f"- {one_line(item, _LINE_CHARS)}" for item in items[:most]]
            more = [f"- and {len(items) - most:,} more"] if len(items) > most else []
            found += [one_line(heading, 2 * _LINE_CHARS), *shown, *more]
        return found

    @cached_property
    def _checked(self) -> list[tuple[str, list[str]]]:
        return list(self._sections())

    def _sections(self) -> Iterator[tuple[str, list[str]]]:
        if not os.path.isdir(self._folder):
            yield "The folder of this work does not exist here.", []
        if self.repository:
            yield from self._now(self.repository)
            yield from self._since(self.repository)
            # In these two, HEAD is somewhere else for a while, and nothing is lost.
            if self.repository.operation not in ("rebase", "bisect"):
                yield from self._undone(self.repository)
        if documents := self._documents():
            yield "Documents that this work read or wrote, newest first:", documents

    def _now(self, repository: Repository) -> Iterator[tuple[str, list[str]]]:
        branch = f"On branch {repository.branch}" if repository.branch else "On no branch"
        if rebased := repository.rebased_branch:
            branch = f"Rebasing branch {rebased}"
        yield f"{branch}, at {repository.head}" if repository.head else f"{branch}, with no commit yet", []
        if repository.operation:
            yield f"IN PROGRESS: git {repository.operation}", []
        own = set(self.edited(repository))
        files = sorted(
            repository.uncommitted.items(), key=lambda pair: (pair[1].islower(), pair[0] not in own)
        )
        listed = [f"{path}: {state}" for path, state in files]
        yield "Not committed:" if listed else "Everything is committed.", listed

    def _since(self, repository: Repository) -> Iterator[tuple[str, list[str]]]:
        then, branch = repository.commit_at(self._ended), repository.branch_at(self._ended)
        if branch and branch != (repository.branch or repository.rebased_branch):
            yield f"THE BRANCH HAS CHANGED: this work ended on {branch}.", []
        if commits := repository.commits(f"{then}..HEAD") if then else []:
            yield f"{counted(len(commits), 'commit')} came after this work ended:", commits[:_COMMITS_CHECKED]
        committed = repository.differing(then, "HEAD") if then else []
        written = repository.written_after(self._ended, repository.uncommitted)
        if files := list(dict.fromkeys([*written, *committed])):
            yield "Written or committed after this work ended, so read them again:", files

    def _undone(self, repository: Repository) -> Iterator[tuple[str, list[str]]]:
        made = dict(list(self._state.facts.git.commits.items())[-_COMMITS_CHECKED:])
        if away := repository.whereabouts(made):
            places = {
                commit: f"on {branch}" if branch else "on no branch: amended, rebased or reset"
                for commit, branch in away.items()
            }
            listed = [f"{commit} ({place}) {made[commit]}" for commit, place in places.items()]
            yield "Commits of this work that HEAD does not hold:", listed
        if first := repository.commit_at(self._began):
            # After a `cd`, a path in the log may mean another file of the same name, which was never written.
            edited = repository.written_after(self._began, self.edited(repository)[-_EDITS_CHECKED:])
            differing = set(repository.differing(first))
            if same := sorted(repository.tracked(edited).intersection(edited) - differing):
                yield f"Edited in this work, but now as in commit {first[:7]}, where it began:", same

    def _documents(self) -> list[str]:
        """A plan is mostly kept in one of these. Which one is for the reader to see."""
        paths = [
            *reversed(self._state.facts.files),
            *(one.path for one in reversed(self._state.files.by_path.values()) if one.visits),
        ]
        places = {
            os.path.normpath(os.path.join(self._folder, os.path.expanduser(path))): None
            for path in paths
            if path.lower().endswith(_DOCUMENTS)
        }
        inside = os.path.join(self._folder, "")
        return [place.removeprefix(inside) for place in places if os.path.isfile(place)]
