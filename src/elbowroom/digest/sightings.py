"""Follow what each step shows of, or does to, the files."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise, takewhile
from typing import Literal, NamedTuple

from elbowroom._base.references import MARK
from elbowroom.conversation import shell
from elbowroom.conversation.actions import diff_hunks, within, workdir_of
from elbowroom.conversation.outcomes import is_stub, output_of
from elbowroom.digest.files import File, Files, Line
from elbowroom.digest.steps import ToolStep

_PATH = re.compile(r"(?<![\w./-])[\w./-]{1,300}\.\w{1,8}(?![\w/])")
_GIT = r"^git (?:-[Cc] \S+ |--\S+ )*"
_MOVES_TREE = re.compile(
    rf"{_GIT}(?:switch (?!-c)|reset .*--(?:hard|keep|merge)|(?:merge|rebase|pull|apply|am|bisect)(?: |$)"
    r"|cherry-pick|revert|restore(?! --staged \.).* (?:\.|:/)$|(?:checkout -[bB]|switch -[cC]) \S+ \S)"
    r"|^(?:apply_)?patch\b|^gh pr checkout|^find .* -delete|^(?:hg|jj|svn) (?!st|log|diff|show|info)"
)
_CHECKS_OUT = re.compile(rf"{_GIT}checkout (?!-b)")
_UNDOES = re.compile(rf"{_GIT}(?:stash(?! list| show)|restore(?! --staged(?! --worktree))|clean(?! -\w*n))")
_FORMATS = re.compile(
    r"\b(?:fmt|gofmt .*-\w*w|prettier|black|rustfmt|format)\b(?!.*--check)|--fix\b|--write\b"
)
_MOVED_IN_PATCH = re.compile(r"^\*\*\* Update File: (.+)\n\*\*\* Move to: (.+)", re.MULTILINE)
_WRITES_OPERANDS = re.compile(
    rf"(?:{_GIT}|^)(?:rm|mv|tee|truncate|unlink|trash|ln|rsync|sd|ed|del|ren|move"
    r"|(?:Remove|Move|Rename|Copy)-Item|(?:Set|Add)-Content|Out-File) "
)
_REDIRECT = re.compile(r">>? ?([^\s>&]+)")
_INTERPRETER = re.compile(r"(?:python[\d.]*|node|ruby|perl|bun|deno)$")
_PLAIN_PATH = re.compile(r"[\w./*~@+-]*[\w*]")
# Before a `;`, a program can fail without failing the command.
_COMPLAINT = re.compile(r"^(mv|cp|rm|sed|tee): ", re.MULTILINE)
_SCANNED_CHARS = 8_000
_MOST_NAMES = 200


class Effect(NamedTuple):
    verb: Literal["changed", "moved", "deleted"]
    path: str
    target: str = ""  # where it was moved


def _stage_effects(stage: list[str]) -> Iterator[Effect]:
    # A search's first word is its pattern, even if that is `>`.
    for word, following in pairwise([*stage[2 if stage[0] in shell.SEARCHERS else 0 :], ""]):
        if redirected := re.fullmatch(r">>?([\w./~-]*)", word):
            yield Effect("changed", redirected[1] or following)
    program, *words = stage[1:] if stage[0] == "git" and stage[1:2] in (["mv"], ["rm"]) else stage
    operands = [word for word in takewhile(lambda word: word[:1] != ">", words) if word[:1] != "-"]
    if stage[0] == "git" and {"-n", "--dry-run"}.intersection(words):
        return
    if program == "rm" and "--cached" not in words:
        yield from (Effect("deleted", path) for path in operands)
    elif program in ("mv", "cp") and len(operands) > 1 and "-t" not in words:
        *sources, target = operands
        for source in sources:
            loses_suffix = posixpath.splitext(source)[1] and "." not in posixpath.basename(target)
            is_folder = len(sources) > 1 or target.endswith(("/", ".")) or loses_suffix
            path = posixpath.join(target, posixpath.basename(source)) if is_folder else target
            yield Effect("moved", source, path) if program == "mv" else Effect("changed", path)
    elif program == "tee":
        yield from (Effect("changed", path) for path in operands)
    elif shell.edits_in_place(stage) and program not in ("xargs", "find"):
        scripts = {0, *(at for at, word in enumerate(operands) if not _PLAIN_PATH.fullmatch(word))}
        yield from (Effect("changed", path) for at, path in enumerate(operands) if at not in scripts)


def effects_of(step: ToolStep) -> Iterator[Effect]:
    """What a call is known to have done to files. A failed one may have done any part of it."""
    action = step.action
    if step.outcome.running or (step.outcome.failed and not step.outcome.is_check):
        return
    if not action.command:
        moves = dict(_MOVED_IN_PATCH.findall(step.call.text)) if action.changes else {}
        deleted = {change.path for change in action.changes if change.old is None and change.new is None}
        for path in action.paths if action.kind in ("edit", "write") else ():
            if path in moves:
                yield Effect("moved", path, moves[path])
            elif path not in moves.values():
                is_deleted = path in deleted or re.search(r"delete|remove_?file", step.call.name)
                yield Effect("deleted" if is_deleted else "changed", path)
        return
    complained = _COMPLAINT.findall(step.result.text[:_SCANNED_CHARS])
    for one in shell.steps(action.command):
        # What follows a condition or a failed check may not have run.
        is_check = shell.pipeline_kind(one.pipeline) in shell.CHECKS
        if (one.pipeline[0][0] in ("test", "[", "if") and not one.sets_status) or (
            is_check and step.outcome.failed
        ):
            return
        start = workdir_of(step.call) or step.folder
        folder = within(start, one.folder) if one.folder else start
        for stage in (stage for stage in one.pipeline if stage[0] not in complained):
            for verb, path, target in _stage_effects(stage):
                if path and not path.startswith("/dev/") and not re.search(r"[$`{]", path + target):
                    yield Effect(verb, within(folder, path), target and within(folder, target))


def paths_in(text: str) -> list[str]:
    return _PATH.findall(text[:_SCANNED_CHARS])


def _named(files: Files, words: Iterable[str]) -> list[File]:
    return [file for word in list(words)[:_MOST_NAMES] for file in files.named(word)]


def _named_or_edited(files: Files, stage: list[str]) -> Iterator[File]:
    yield from _named(files, (word for word in stage[1:] if not word.startswith("-")))
    if not paths_in(" ".join(stage)):
        yield from (file for file in files.by_path.values() if file.edits)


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
    elif _UNDOES.match(line):
        # What an earlier command has stashed may be in any file.
        brings_back = {"pop", "apply"}.intersection(stage) and command.count("git stash") == 1
        yield from everything if brings_back else _named_or_edited(files, stage)
    elif {"rm", "mv"}.intersection(stage) and (stage[0] in ("xargs", "find") or "$" in line):
        # The files are named elsewhere in the command, as in `for f in *.py; do rm $f; done`.
        words = (word for pipeline in shell.pipelines(command) for one in pipeline for word in one[1:])
        yield from _named(files, (word for word in words if word not in (".", "*")))
    elif _WRITES_OPERANDS.match(line):
        yield from _named(files, operands)
    elif stage[0] == "cp":
        targets = [effect.path for effect in _stage_effects(stage)] or operands
        yield from everything if "./." in targets else _named(files, targets)
    elif _INTERPRETER.match(stage[0]) and stage[1:2] != ["-m"]:
        # A script may write any file that it is given or that it names, but hardly itself.
        yield from _named(files, (path for path in paths_in(command) if [path] != stage[1:2]))


def _mark_changed_files(files: Files, command: str, *, followed: bool, moves_followed: bool) -> None:
    """If `followed`, the first pipeline has been applied as an edit."""
    for stages in shell.pipelines(command)[int(followed) :]:
        for stage in stages:
            if moves_followed and "mv" in stage[:2]:
                continue
            for file in _changed_by(files, stage, command):
                file.mark_stale()
            if stage[0] != "git" and _FORMATS.search(" ".join(stage)) and not shell.only_looks([stage]):
                for file in _named_or_edited(files, stage):
                    file.is_reformatted = True


_NUMBERED = re.compile(r" {0,8}(\d{1,9})(?:[\t→]|( ?\||:)|$)(.*)", re.DOTALL)
_GREP_NUMBERED = re.compile(r"(\d{1,9})[:-](.*)", re.DOTALL)
_GREP_HIT = re.compile(r"([^\s:]{1,300}?\.\w{1,8})([:-])(\d{1,9})\2(.*)", re.DOTALL)
_TRUNCATED = re.compile(
    r"…\d+ (?:tokens|chars) truncated…|\[\.\.\. ?omitted|\[Showing lines |more lines in file"
)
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


def _search_runs(step: ToolStep, output: str) -> Iterator[tuple[str, Run]]:
    texts = output.split("\n")[:2_000]
    hits: dict[str, list[tuple[int, str]]] = {}
    for found in filter(None, map(_GREP_HIT.fullmatch, texts)):
        hits.setdefault(found[1], []).append((int(found[3]), found[4]))
    named = {*step.action.paths, *paths_in(re.sub(r"\"[^\"]*\"|'[^']*'", "", step.action.command))}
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


def _lines(step: ToolStep, texts: list[str]) -> list[Line]:
    return [Line(text, step.position, step.turn) for text in texts]


def _follow_edit(files: Files, step: ToolStep) -> None:
    action, failed = step.action, step.outcome.failed
    moves = {} if action.command else {one.path: one.target for one in effects_of(step) if one.target}
    for old, new in moves.items():
        files.move(old, new)
    for path in (path for path in action.paths if path not in moves):
        file = files.touch(path, step.turn)
        file.visits, file.edits = file.visits + 1, file.edits + 1
        if not action.changes or (failed and action.kind != "edit"):
            file.mark_stale()
        for namesake in () if failed else files.named(path):
            if namesake is not file:
                namesake.mark_stale()
    for change in () if failed else action.changes:
        if change.path not in moves:
            files.touch(change.path, step.turn).apply(change, step.position, step.turn)


def _follow_read(files: Files, step: ToolStep, output: str) -> None:
    if step.outcome.failed or not output.strip() or is_stub(output):
        return
    file = files.touch(step.action.paths[0], step.turn)
    file.read_ref, file.read_position, file.visits = step.ref, step.position, file.visits + 1
    if step.action.is_whole:
        file.mark_stale()
    for first, texts in _read_runs(output, step.action.first_line)[:_RUNS_PER_FILE]:
        file.show(first, _lines(step, texts))
    if step.action.is_whole:
        file.regions = [region for region in file.regions if not region.stale]
        file.is_reformatted = False


def _follow_output(files: Files, step: ToolStep, output: str) -> None:
    action, turn = step.action, step.turn
    if hunks := diff_hunks(output):
        for hunk in hunks[:200] if _diffs_working_tree(action.command) else ():
            files.touch(hunk.path, turn).show(hunk.first_line, _lines(step, hunk.lines))
    elif action.kind != "search":
        return
    elif hits := list(_search_runs(step, output)):
        for path, (first, texts) in hits[:200]:
            files.touch(path, turn).show(first, _lines(step, texts))
    elif _PRINTS_FILES.search(action.command) and not step.result.failed:
        file = files.touch(action.label, turn, is_output=True)
        file.regions, file.sources = [], tuple(paths_in(action.command))
        file.show(None, _lines(step, output.split("\n")))


def _follow_command(files: Files, step: ToolStep, *, followed: bool) -> None:
    effects = list(effects_of(step)) if step.action.command else []
    moved = [files.move(effect.path, effect.target) for effect in effects if effect.verb == "moved"]
    # The rule for commands that cannot be followed would take a move for a change of its target.
    is_followed = bool(moved) and all(moved)
    _mark_changed_files(files, step.action.command, followed=followed, moves_followed=is_followed)
    for effect in effects:
        if effect.verb == "deleted":
            files.delete(effect.path)


def follow(files: Files, step: ToolStep) -> None:
    action = step.action
    files.start_in(workdir_of(step.call))
    # A host may have kept Elbowroom's short form of an output, which is no file's text.
    output = ("\n" + output_of(step.result.text)[:_LONGEST_FOLLOWED]).partition(f"\n{MARK}")[0][1:]
    is_edit = bool(action.changes) or action.kind in ("edit", "write")
    if is_edit:
        _follow_edit(files, step)
    elif action.kind == "read":
        _follow_read(files, step, output)
    elif action.kind == "other" and isinstance(step.call.arguments, dict):
        for file in _named(files, paths_in(str(step.call.arguments.get("code", "")))):
            file.mark_stale()  # as after a script in the shell
    _follow_command(files, step, followed=is_edit)
    if not is_edit and action.kind in ("search", "run"):
        _follow_output(files, step, output)
