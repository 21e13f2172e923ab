"""What a shell command does, as far as its words tell."""

from __future__ import annotations

import re

from msgspec import Struct

_WORD = re.compile(
    r"""(?:'[^']*'|"(?:[^"\\]|\\.)*"|\\.|[^\s;&|'"\\]|(?<=[<>])&)+|&&|\|\||[;|&\n]""", re.DOTALL
)
_HEREDOC = re.compile(r"<<-?\s*(['\"]?)(\w{1,80})\1([^\n]{0,1000})\n")
_ENTERS = re.compile(r"""\s*cd +("[^"$]+"|'[^']+'|[^\s;&|$]+) *(?:&&|;|\n)""")
_ASSIGNMENT = re.compile(r"\w+=")
_SED_RANGE = re.compile(r"(\d{1,9})(?:,(?:\+?\d+|\$))?p")
_IN_PLACE = re.compile(r"-[0-9Eaeglnprsuwz]*i|--in-place")
_LONGEST_PARSED = 8_000
_STREAM_EDITORS = frozenset(["sed", "gsed", "perl", "ruby", "awk", "gawk", "yq"])
_PREAMBLE = frozenset(["cd", "pushd", "export", "set", "source", "."])
_WRAPPERS = frozenset(["sudo", "time", "env", "nice", "command", "do", "then"])
_READERS = frozenset(["cat", "nl", "sed", "head", "tail", "bat", "less", "more", "type"])
_SEARCHERS = frozenset(["grep", "egrep", "rg", "ag", "ack", "find", "fd", "ls", "tree", "wc"])

Pipeline = list[list[str]]


class FileRead(Struct, frozen=True):
    path: str
    first_line: int | None
    is_whole: bool


def _unquoted(word: str) -> str:
    return word[1:-1] if len(word) > 1 and word[0] == word[-1] and word[0] in "'\"" else word


def split_heredoc(command: str) -> tuple[str, str | None]:
    """The command without its first here-document, and that document."""
    start = _HEREDOC.search(command, 0, _LONGEST_PARSED)
    if not start:
        return command, None
    end = re.compile(rf"^\s?{start[2]}[ \t]*$", re.MULTILINE).search(command, start.end())
    body = command[start.end() : end.start() if end else len(command)]
    return command[: start.start()] + start[3] + (command[end.end() :] if end else ""), body


def expands_heredoc(command: str) -> bool:
    """Whether the shell rewrites the first here-document, so that it is not what the program is given."""
    start = _HEREDOC.search(command, 0, _LONGEST_PARSED)
    return bool(start and not start[1] and re.search(r"[$`]|\\\\", split_heredoc(command)[1] or ""))


def folder_of(command: str) -> str:
    """Where a command goes before it does its work; empty if it stays."""
    found = _ENTERS.match(command)
    return _unquoted(found[1]) if found else ""


def pipelines(command: str) -> list[Pipeline]:
    """The pipelines that do the work, each a list of stages, each a list of words."""
    found: list[Pipeline] = [[[]]]
    for word in _WORD.findall(split_heredoc(command)[0][:_LONGEST_PARSED]):
        stage = found[-1][-1]
        if word == "|":
            found[-1].append([])
        elif word in ("&&", "||", ";", "&", "\n"):
            found.append([[]])
        elif word.startswith("2>") or word == "\\\n":
            continue
        elif stage or not (word in _WRAPPERS or _ASSIGNMENT.match(word)):
            stage.append(_unquoted(word) if stage else word.rpartition("/")[2])
    return [stages for stages in found if all(stages) and stages[0][0] not in _PREAMBLE]


def _operands(stage: list[str]) -> list[str]:
    words = [word for word in stage[1:] if not word.startswith("-") and not word.lstrip("+").isdigit()]
    return words[1:] if stage[0] == "sed" else words


def written_path(pipeline: Pipeline) -> str | None:
    """The file that a pipeline overwrites with what it is given."""
    stage = pipeline[-1]
    if stage[0] == "tee" and len(stage) == 2:
        return stage[1]
    for word, following in zip(stage, [*stage[1:], ""], strict=True):
        if word.startswith(">") and word[1:2] not in (">", "&"):
            return word[1:] or following
    return None


def file_read(pipeline: Pipeline) -> FileRead | None:
    """The one file of which a pipeline prints one stretch."""
    if any(stage[0] not in _READERS or any(">" in word for word in stage) for stage in pipeline):
        return None
    paths = _operands(pipeline[0])
    if len(paths) != 1 or any(mark in paths[0] for mark in "*?$"):
        return None
    first_line: int | None = 1
    for stage in pipeline:
        if stage[0] == "sed":
            stretch = _SED_RANGE.fullmatch(stage[2]) if len(stage) > 2 and stage[1] == "-n" else None
            if not stretch:
                return None
            first_line = first_line and first_line + int(stretch[1]) - 1
        elif stage[0] == "tail":
            first_line = None
    return FileRead(paths[0], first_line, all(stage[0] in ("cat", "nl") for stage in pipeline))


def edits_in_place(stage: list[str]) -> bool:
    """Also where `xargs` or `find` runs the editor."""
    editor = next((at for at, word in enumerate(stage) if word in _STREAM_EDITORS), len(stage))
    return any(map(_IN_PLACE.match, stage[editor + 1 :]))


def only_looks(pipeline: Pipeline) -> bool:
    stage = pipeline[0]
    appends = any(word.startswith(">>") for word in pipeline[-1])
    if appends or written_path(pipeline) or any(map(edits_in_place, pipeline)):
        return False
    if stage[0] == "git":
        return len(stage) > 1 and stage[1] in ("grep", "ls-files")
    return stage[0] in _READERS | _SEARCHERS or stage[0] in ("echo", "printf", "awk", "true", "pwd")
