"""Follow what each step shows of, or does to, the files."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from elbowroom._base.references import MARK
from elbowroom.conversation import shell
from elbowroom.conversation.actions import diff_hunks, workdir_of
from elbowroom.conversation.outcomes import output_of
from elbowroom.digest.files import File, Files, Line
from elbowroom.digest.steps import ToolStep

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


def mark_changed_files(files: Files, command: str, *, followed: int = 0) -> None:
    """The first `followed` pipelines have been applied as edits."""
    for stages in shell.pipelines(command)[followed:]:
        for stage in stages:
            for file in _changed_by(files, stage, command):
                file.mark_stale()


_NUMBERED = re.compile(r" {0,8}(\d{1,9})(?:[\t→]|( ?\||:)|$)(.*)", re.DOTALL)
_GREP_NUMBERED = re.compile(r"(\d{1,9})[:-](.*)", re.DOTALL)
_GREP_HIT = re.compile(r"([^\s:]{1,300}?\.\w{1,8})([:-])(\d{1,9})\2(.*)", re.DOTALL)
_TRUNCATED = re.compile(
    r"…\d+ (?:tokens|chars) truncated…|\[\.\.\. ?omitted|\[Showing lines |more lines in file"
)
# Hosts answer so when they do not send a file's text.
_NO_TEXT = re.compile(r"<system-reminder>|File unchanged since|Wasted call")
_OTHER_VERSION = re.compile(r"\.\.|--cached$|--staged$|-R$")
_PRINTS_FILES = re.compile(r"\b(?:cat|sed|nl|awk|head|tail) [^|]{0,300}\.\w|grep")
_LONGEST_FOLLOWED = 600_000
_FILES_PER_SEARCH = 12
_RUNS_PER_FILE = 40

Run = tuple[int | None, list[str]]


def _runs(numbered: Iterable[tuple[int, str]]) -> list[Run]:
    runs: list[Run] = []
    following = None
    for number, text in numbered:
        if number != following:
            runs.append((number, []))
        runs[-1][1].append(text)
        following = number + 1
    return runs


def _padding(texts: list[str]) -> int:
    """1 if a space follows the `:` or `|` of every number. Code is seldom indented by an odd amount."""
    return min((len(text) - len(text.lstrip(" ")) for text in texts if text.strip()), default=0) % 2


def _read_runs(output: str, first_line: int | None) -> list[Run]:
    texts = output.removesuffix("\n").split("\n")
    matches = list(filter(None, map(_NUMBERED.fullmatch, texts)))
    padding = _padding([found[3] for found in matches if found[2]])
    runs = _runs((int(found[1]), found[3][padding:]) for found in matches)
    numbered = sum(len(lines) for _, lines in runs)
    if (
        numbered > 0.6 * sum(map(bool, texts))
        and len(runs) <= max(1, numbered // 4)
        and (numbered > 1 or runs[0][0] == first_line)
    ):
        return runs
    runs = [(first_line, [])]
    for text in texts:
        if _TRUNCATED.search(text):
            runs.append((None, []))
        else:
            runs[-1][1].append(text)
    return [run for run in runs if run[1]]


def _search_runs(did: ToolStep, output: str) -> Iterator[tuple[str, Run]]:
    texts = output.split("\n")[:2_000]
    hits: dict[str, list[tuple[int, str]]] = {}
    for found in filter(None, map(_GREP_HIT.fullmatch, texts)):
        hits.setdefault(found[1], []).append((int(found[3]), found[4]))
    named = {*did.action.paths, *paths_in(re.sub(r"\"[^\"]*\"|'[^']*'", "", did.action.command))}
    if not hits and len(named) == 1:
        hits[named.pop()] = [(int(m[1]), m[2]) for m in map(_GREP_NUMBERED.fullmatch, texts) if m]
    for path in list(hits)[:_FILES_PER_SEARCH]:
        yield from ((path, run) for run in _runs(hits[path])[:_RUNS_PER_FILE])


def _diffs_working_tree(command: str) -> bool:
    """Only such a diff shows files as they are. Any other is of a commit, or of a change not yet made."""
    stages = [pipeline[0] for pipeline in shell.pipelines(command)]
    diffs = [stage[stage.index("diff") + 1 :] for stage in stages if stage[0] == "git" and "diff" in stage]
    revisions = [
        [word for word in words if word[:1] != "-" and not paths_in(word)]
        for words in map(_before_paths, diffs)
    ]
    return (
        bool(diffs)
        and not any("show" in stage or "-p" in stage for stage in stages if stage[0] == "git")
        and not any(_OTHER_VERSION.search(word) for words in diffs for word in words)
        and all(len(words) < 2 for words in revisions)
    )


def _before_paths(words: list[str]) -> list[str]:
    return words[: words.index("--")] if "--" in words else words


def _lines(did: ToolStep, texts: list[str]) -> list[Line]:
    return [Line(text, did.position, did.turn) for text in texts]


def _follow_edit(files: Files, did: ToolStep) -> None:
    action, failed = did.action, did.outcome.failed
    for path in action.paths:
        file = files.touch(path, did.turn)
        file.visits, file.edits = file.visits + 1, file.edits + 1
        if not action.changes or (failed and action.kind != "edit"):
            file.mark_stale()
        for namesake in () if failed else files.named(path):
            if namesake is not file:
                namesake.mark_stale()
    for change in () if failed else action.changes:
        files.touch(change.path, did.turn).apply(change, did.position, did.turn)


def _follow_read(files: Files, did: ToolStep, output: str) -> None:
    if did.outcome.failed or not output.strip() or _NO_TEXT.match(output):
        return
    file = files.touch(did.action.paths[0], did.turn)
    file.read_turn, file.visits = did.turn, file.visits + 1
    if did.action.is_whole:
        # Whatever this look does not show again is gone, unless the host cut it short.
        file.mark_stale()
    for first, texts in _read_runs(output, did.action.first_line)[:_RUNS_PER_FILE]:
        file.show(first, _lines(did, texts))


def _follow_output(files: Files, did: ToolStep, output: str) -> None:
    action, turn = did.action, did.turn
    if hunks := diff_hunks(output):
        take = File.show if _diffs_working_tree(action.command) else File.glimpse
        for hunk in hunks[:200]:
            take(files.touch(hunk.path, turn), hunk.first_line, _lines(did, hunk.lines))
    elif action.kind != "search":
        return
    elif hits := list(_search_runs(did, output)):
        for path, (first, texts) in hits[:200]:
            files.touch(path, turn).show(first, _lines(did, texts))
    elif _PRINTS_FILES.search(action.command) and not did.result.failed:
        file = files.touch(action.label, turn, is_output=True)
        file.regions, file.read_turn, file.sources = [], turn, tuple(paths_in(action.command))
        file.show(None, _lines(did, output.split("\n")))


def follow(files: Files, did: ToolStep) -> None:
    action = did.action
    files.start_in(workdir_of(did.call))
    # A host may have kept Elbowroom's short form of an output, which is no file's text.
    output = ("\n" + output_of(did.result.text)[:_LONGEST_FOLLOWED]).partition(f"\n{MARK}")[0][1:]
    is_edit = bool(action.changes) or action.kind in ("edit", "write")
    if is_edit:
        _follow_edit(files, did)
    elif action.kind == "read":
        _follow_read(files, did, output)
    mark_changed_files(files, action.command, followed=is_edit)
    if not is_edit and action.kind in ("search", "run"):
        _follow_output(files, did, output)
