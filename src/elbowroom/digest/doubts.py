"""Which files a shell command may have changed in a way that cannot be followed."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from elbowroom.conversation import shell
from elbowroom.digest.files import File, Files

_PATH = re.compile(r"(?<![\w./-])[\w./-]{1,300}\.\w{1,8}(?![\w/])")
_GIT = r"^git (?:-[Cc] \S+ )*"
_MOVES_TREE = re.compile(
    rf"{_GIT}(?:switch (?!-c)|reset --hard|merge |rebase|pull|apply|am |cherry-pick|revert)|^patch\b"
)
_CHECKS_OUT = re.compile(rf"{_GIT}checkout (?!-b)")
_UNDOES = re.compile(rf"{_GIT}(?:stash(?! list| show)|restore(?! --staged))")
_FORMATS = re.compile(r"\b(?:fmt|gofmt -\w*w|prettier|black|rustfmt|format)\b(?!.*--check)|--fix\b|--write\b")
_REMOVES = re.compile(rf"(?:{_GIT}|^)(?:rm|mv|truncate) ")
_REDIRECT = re.compile(r">>? ?([^\s>&]+)")
_INTERPRETER = re.compile(r"(?:python[\d.]*|node|ruby|perl|bun|deno)$")
_SCANNED_CHARS = 8_000
_MOST_NAMES = 200


def paths_in(text: str) -> list[str]:
    return _PATH.findall(text[:_SCANNED_CHARS])


def _named(files: Files, words: Iterable[str]) -> list[File]:
    return [file for word in list(words)[:_MOST_NAMES] for file in files.named(word)]


def _changed_by(files: Files, stage: list[str], command: str) -> Iterator[File]:
    line, *outputs = _REDIRECT.split(" ".join(stage))
    yield from _named(files, outputs[::2])
    operands = [word for word in stage[1:] if not word.startswith("-")]
    everything = files.by_path.values()
    if _MOVES_TREE.match(line):
        yield from everything
    elif shell.edits_in_place(stage):
        is_indirect = stage[0] in ("xargs", "find") or "$" in stage[-1]
        yield from everything if is_indirect else _named(files, operands)
    elif _CHECKS_OUT.match(line):
        # A branch may be named like a folder or a file, so only `--` is sure to bring paths.
        is_of_paths = "--" in stage and "." not in stage
        named = [file for word in paths_in(line) if (file := files.find(word))]
        yield from _named(files, operands[1:]) if is_of_paths else named or everything
    elif _UNDOES.match(line) or (
        _FORMATS.search(line) and stage[0] != "git" and not shell.only_looks([stage])
    ):
        yield from _named(files, operands)
        if not paths_in(line):
            yield from (file for file in everything if file.edits)
    elif _REMOVES.match(line) or stage[0] == "tee":
        yield from _named(files, operands)
    elif stage[0] == "cp":
        yield from _named(files, paths_in(line)[-1:])
    elif _INTERPRETER.match(stage[0]) and stage[1:2] != ["-m"]:
        # A script may write any file that it is given or that it names, but hardly itself.
        yield from _named(files, (path for path in paths_in(command) if [path] != stage[1:2]))


def doubt_changed_files(files: Files, command: str, *, followed: int = 0) -> None:
    """The first `followed` pipelines have been applied as edits."""
    for stages in shell.pipelines(command)[followed:]:
        for stage in stages:
            for file in _changed_by(files, stage, command):
                file.doubt()
