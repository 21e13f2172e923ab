"""What a tool call does, whatever the agent names its tools, and the changes in its patch or diff."""

from __future__ import annotations

import json
import posixpath
import re
import shlex
from contextlib import suppress
from typing import Any, Literal

from msgspec import Struct

from elbowroom._base.references import is_own_tool
from elbowroom.conversation import shell
from elbowroom.conversation.messages import Call

_SCRIPT_TOOL = re.compile(r"""\btools(?:\.|\[["'])(\w+)""")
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


Kind = Literal["read", "edit", "write", "run", "search", "plan", "web", "other"]

_PATH_KEYS = (
    "file_path",
    "filePath",
    "path",
    "filename",
    "file",
    "target_file",
    "absolute_path",
    "notebook_path",
    "relative_path",
    "file_name",
)
_EDIT_KEYS = (
    ("old_string", "new_string"),
    ("oldText", "newText"),
    ("old_str", "new_str"),
    ("oldString", "newString"),
    ("old_text", "new_text"),
    ("search", "replace"),
)
_MOVE_KEYS = ("source", "source_path", "old_path"), ("destination", "destination_path", "new_path")
_CONTENT_KEYS = ("content", "file_text", "contents", "text")
_SUBJECT_KEYS = ("pattern", "query", "url", "description", "subject", "skill")
_EVERYWHERE_KEYS = ("replace_all", "replaceAll", "allow_multiple")
_PATTERN_KEYS = ("use_regex", "regex", "ignore_case")
_FOLDER_KEYS = ("workdir", "cwd", "directory", "dir_path")
_READ_NAME = re.compile(r"(?<![a-z])(?:read|view|open|cat\b|get_?file)|file_?(?:read|view)")
_CHANGE_NAME = re.compile(r"edit|patch|replace|insert|append|apply|delete|remove|move|rename|write|modify")
_WRITE_NAME = re.compile(r"write|create|save")
_KIND_BY_NAME: tuple[tuple[re.Pattern[str], Kind], ...] = (
    (re.compile(r"todo|plan|^task_?(?:create|update|list|get)$"), "plan"),
    (re.compile(r"web|fetch|brows"), "web"),
    (
        re.compile(r"grep|glob|^find|^ls$|list_?(?:dir|files)|(?:file|code\w*)_?search|search_?files"),
        "search",
    ),
)
_SCRIPT_STRING = re.compile(r'(?:\b(cmd|workdir)"?: ?|apply_patch\()("(?:[^"\\]|\\.)*")(?=\s*[,})])')
_LABEL_CHARS = 140


class Action(Struct, frozen=True):
    kind: Kind
    paths: tuple[str, ...] = ()
    command: str = ""
    label: str = ""  # one line that names the call
    changes: tuple[Change, ...] = ()
    first_line: int | None = None  # where a read starts, if that is known
    is_whole: bool = False  # a read that asks for all of its file

    @property
    def subject(self) -> str:
        """What was run or, failing that, read: the hint that compression takes."""
        return self.command or " ".join(self.paths)


def one_line(text: str, limit: int) -> str:
    line = " ".join(text[: 4 * limit].split())
    return line if len(line) <= limit and len(text) <= 4 * limit else line[: limit - 1] + "…"


def _string(arguments: dict[str, Any], keys: tuple[str, ...]) -> str:
    return next((arguments[key] for key in keys if isinstance(arguments.get(key), str)), "")


def _command(arguments: dict[str, Any]) -> str:
    command = arguments.get("command") or arguments.get("cmd") or arguments.get("commands")
    if isinstance(command, list) and all(isinstance(word, str) for word in command):
        if len(command) == 3 and command[1] in ("-c", "-lc"):
            return str(command[2])
        return ("\n" if "commands" in arguments else " ").join(command)
    return command if isinstance(command, str) else ""


def _changing(changes: list[Change], command: str = "") -> Action:
    paths = tuple(dict.fromkeys(change.path for change in changes))
    kind: Kind = "write" if all(change.old is None for change in changes) else "edit"
    label = one_line(f"{kind} {', '.join(paths)}", 2 * _LABEL_CHARS)
    return Action(kind, paths, command, label, tuple(changes))


def _is_everywhere(edit: dict[str, Any]) -> bool:
    is_counted = edit.get("expected_replacements") not in (None, 1)
    return is_counted or any(edit.get(key) is True for key in _EVERYWHERE_KEYS)


def _replacements(path: str, arguments: dict[str, Any]) -> list[Change]:
    if any(arguments.get(key) for key in _PATTERN_KEYS):
        return []
    edits = arguments.get("edits")
    return [
        Change(path, edit[old], _string(edit, (new,)), _is_everywhere(edit))
        for edit in (edits if isinstance(edits, list) else [arguments])
        for old, new in _EDIT_KEYS
        if isinstance(edit, dict) and isinstance(edit.get(old), str)
    ]


def _first_line(arguments: dict[str, Any]) -> int | None:
    start = next(filter(None, map(arguments.get, ("offset", "start_line", "startLine", "view_range"))), 1)
    start = start[0] if isinstance(start, list) else start
    return start if isinstance(start, int) and start > 0 else None


def _file_action(name: str, path: str, arguments: dict[str, Any]) -> Action | None:
    if changes := _replacements(path, arguments):
        return _changing(changes)
    # An editor tool with several uses names the use in `command`.
    verb = _string(arguments, ("command",)) or name
    is_partial = (
        arguments.get("append") or arguments.get("mode") in ("a", "append") or "start_line" in arguments
    )
    if (
        _WRITE_NAME.search(verb)
        and not is_partial
        and any(isinstance(arguments.get(key), str) for key in _CONTENT_KEYS)
    ):
        return _changing([Change(path, None, _string(arguments, _CONTENT_KEYS))])
    if _READ_NAME.search(verb):
        is_whole = all(
            value is None for key, value in arguments.items() if key not in (*_PATH_KEYS, "command")
        )
        label = one_line(f"read {path}", 2 * _LABEL_CHARS)
        return Action("read", (path,), label=label, first_line=_first_line(arguments), is_whole=is_whole)
    if _CHANGE_NAME.search(name):
        return Action("edit", (path,), label=one_line(f"edit {path}", 2 * _LABEL_CHARS))
    return None


def within(folder: str, path: str) -> str:
    is_relative = not path.startswith(("/", "~")) and path[1:2] != ":"
    return posixpath.normpath(f"{folder}/{path}") if folder and is_relative else path


def _shell_action(command: str, workdir: str) -> Action:
    pipelines = shell.pipelines(command)
    label = one_line("$ " + re.sub(r"^cd \S+ && ", "", command), _LABEL_CHARS)
    folder = within(workdir, shell.folder_of(command))
    document = shell.split_heredoc(command)[1]
    is_copy = document is not None and pipelines and all(stage[0] in ("cat", "tee") for stage in pipelines[0])
    if is_copy and (path := shell.written_path(pipelines[0])):
        path = within(folder, path)
        changes = () if shell.expands_heredoc(command) else (Change(path, None, document),)
        return Action("write" if len(pipelines) == 1 else "run", (path,), command, label, changes)
    if len(pipelines) == 1 and (read := shell.file_read(pipelines[0])):
        paths = (within(folder, read.path),)
        return Action("read", paths, command, label, first_line=read.first_line, is_whole=read.is_whole)
    if pipelines and all(map(shell.only_looks, pipelines)):
        return Action("search", (), command, label)
    return Action("run", (), command, label)


def workdir_of(call: Call) -> str:
    return _string(call.arguments, _FOLDER_KEYS) if isinstance(call.arguments, dict) else ""


def action_of(call: Call) -> Action:
    kept: dict[str, Action] = vars(call)
    if "action" not in kept:
        kept["action"] = _work_out(call)
    return kept["action"]


def _in_script(script: str) -> dict[str, str]:
    """In Codex's code mode a call is a script. One that makes a single plain call counts as that call."""
    if script.count("tools.") != 1 or not re.search(r"tools\.(?:exec_command|apply_patch)\(", script):
        return {}
    found = {}
    for key, literal in _SCRIPT_STRING.findall(script):
        with suppress(ValueError):
            found[key or "input"] = json.loads(literal)
    return found


def tools_called(call: Call) -> list[str]:
    """The call's own tool, or in code mode those that its script names."""
    is_script = call.name == "exec" and isinstance(call.arguments, str)
    return (is_script and _SCRIPT_TOOL.findall(call.arguments)) or [call.name]


def only_recalls(call: Call) -> bool:
    """Whether the call does nothing but recall or search."""
    return all(map(is_own_tool, tools_called(call)))


def _as_command(name: str, arguments: dict[str, Any]) -> str:
    """The shell's words for a tool that moves files, deletes several or switches branch."""
    ends = [_string(arguments, keys) for keys in _MOVE_KEYS]
    if name.startswith(("move", "rename")) and all(ends):
        return shlex.join(["mv", *ends])
    if name.startswith(("delete", "remove")) and isinstance(paths := arguments.get("paths"), list):
        return shlex.join(["rm", *map(str, paths)])
    return (
        shlex.join(["git", "switch", _string(arguments, ("branch_name", "branch"))])
        if name == "git_checkout"
        else ""
    )


def _work_out(call: Call) -> Action:
    arguments = call.arguments
    if not isinstance(arguments, dict):
        arguments = (call.name == "exec" and _in_script(str(arguments))) or {"input": arguments}
    name = call.name.rpartition("__")[2].lower()
    command = _command(arguments) or _as_command(name, arguments)
    patch = _string(arguments, ("input", "patch", "patchText")) or command
    if "*** Begin Patch" in patch[:200] and (changes := patch_changes(patch)):
        return _changing(changes)
    path = _string(arguments, _PATH_KEYS)
    if path and (action := _file_action(name, path, arguments)):
        return action
    if command:
        return _shell_action(command, _string(arguments, _FOLDER_KEYS))
    kinds: list[Kind] = [kind for pattern, kind in _KIND_BY_NAME if pattern.search(name)]
    kind: Kind = kinds[0] if kinds else "other"
    subject = _string(arguments, _SUBJECT_KEYS) or call.text
    return Action(kind, (path,) if path else (), label=one_line(f"{call.name} {subject}", _LABEL_CHARS))
