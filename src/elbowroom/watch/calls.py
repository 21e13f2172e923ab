"""A finished tool call, reduced to what the rules need.

`conversation.outcomes` reads any agent's calls more closely, but it takes too long to load for a hook.
"""

from __future__ import annotations

import re

LOOK, EDIT, PLAN, TEST, BUILD, COMMIT, UNDO, WAIT, RUN = (
    "look", "edit", "plan", "test", "build", "commit", "undo", "wait", "run",
)  # fmt: skip

_TESTERS = frozenset(
    {"pytest", "py.test", "tox", "nox", "unittest", "jest", "vitest", "mocha", "rspec", "phpunit", "ctest"}
    | {"test", "tests", "runtests", "run_tests", "nextest", "bats", "verify"}
)
_BUILDERS = frozenset(
    {"build", "check", "compile", "typecheck", "vet", "clippy", "make", "mvn", "gradle", "gradlew"}
    | {"mypy", "pyright", "ruff", "tsc", "tsgo"}
)
_LOOKERS = frozenset(
    {
        "cat",
        "nl",
        "head",
        "tail",
        "less",
        "grep",
        "egrep",
        "rg",
        "ag",
        "find",
        "fd",
        "ls",
        "tree",
        "wc",
        "awk",
    }
    | {"sed", "echo", "printf", "pwd", "which", "git", "gh", "jq", "sort", "diff", "test", "[", "true"}
)
_FILE_TOOLS = frozenset({"rm", "mv", "cp", "mkdir", "touch", "chmod", "tee"})
_PREAMBLE = frozenset({"cd", "pushd", "export", "set", "source", "."})
_WRAPPERS = frozenset({"sudo", "time", "env", "nice", "command", "do", "then"})
# Of several commands on one line, the one that says most about the state of the work.
_WEIGHT = (COMMIT, TEST, BUILD, UNDO, EDIT, WAIT, RUN, LOOK)
_FAILING_STARTS = (
    "FAIL", "--- FAIL", "not ok", "panic:", "Traceback (", "error:", "error[", "Error:", "ERROR:", "[ERROR]",
    "BUILD FAIL", "npm ERR", "npm error", "make: ***", "✗", "✕",
)  # fmt: skip
_FAILING_COUNT = r"(?<![\w.])[1-9]\d{0,6} (?:fail|errors?\b)|: error\b|\] ERROR\b|\.go:\d+:\d+: "
_COMMAND_CHARS = 100_000
_END_CHARS = 4_000


class Call:
    """`fingerprint` is the same for the same call with the same result."""

    def __init__(self, kind: str, label: str, fingerprint: int, *, failed: bool, path: str = "") -> None:
        self.kind = kind
        self.label = label
        self.fingerprint = fingerprint
        self.failed = failed
        self.path = path


def _git_kind(words: list[str]) -> str:
    rest = words[3:] if words[1:2] in (["-C"], ["-c"]) else words[1:]
    verb = rest[0] if rest else ""
    if verb == "commit":
        return COMMIT
    discards = {
        "revert": True,
        "restore": "--staged" not in rest,
        "reset": "--hard" in rest,
        "checkout": "--" in rest or "." in rest,
    }
    return UNDO if discards.get(verb) else LOOK


def _kind_of_words(words: list[str]) -> str:
    program = words[0].rpartition("/")[2]
    if program == "git":
        return _git_kind(words)
    if program == "sleep":
        return WAIT
    writes = program in ("cat", "echo", "printf") and any(word in (">", ">>") for word in words)
    if writes or (program == "sed" and any(word.startswith("-i") for word in words)):
        return EDIT
    if program in _LOOKERS:
        return LOOK
    if program in _FILE_TOOLS:
        return RUN
    names = [word.rpartition("/")[2].partition(":")[0] for word in words[:5]]
    names = [name.removesuffix(".py").removesuffix(".sh") for name in names]
    if "install" in names:
        return RUN
    if _TESTERS.intersection(names):
        return TEST
    return BUILD if any(name in _BUILDERS or name.endswith("lint") for name in names) else RUN


def _without_documents(command: str) -> str:
    kept, end = [], ""
    for line in command.split("\n"):
        if end:
            end = "" if line.strip() == end else end
            continue
        kept.append(line)
        words = line.partition("<<")[2].removeprefix("-").split()
        end = words[0].strip("'\"") if words and not words[0].startswith("<") else ""
    return "\n".join(kept)


def _without_quotes(command: str) -> str:
    """A message or a pattern may hold anything, so what is quoted must not be read as commands."""
    kept = []
    while starts := [at for at in (command.find("'"), command.find('"')) if at >= 0]:
        start = min(starts)
        kept.append(command[:start])
        command = command[start + 1 :].partition(command[start])[2]
    return "_".join([*kept, command])


def command_kind(command: str) -> str:
    script = _without_documents(command[:_COMMAND_CHARS]).replace("\\\n", " ").replace('\\"', "")
    script = _without_quotes(script[:_END_CHARS])
    for separator in ("&&", "||", ";"):
        script = script.replace(separator, "\n")
    kinds = set()
    for pipeline in script.split("\n"):
        words = pipeline.partition("|")[0].strip("() \t").split()
        while words and (words[0] in _WRAPPERS or "=" in words[0]):
            del words[0]
        if words and words[0] not in _PREAMBLE and not words[0].startswith("#"):
            kinds.add(_kind_of_words(words))
    return next((kind for kind in _WEIGHT if kind in kinds), LOOK)


def shows_failure(output: str) -> bool:
    """A pipe into `tail` hides the exit status, so a check is also judged by what it prints."""
    ends = output if len(output) <= 2 * _END_CHARS else f"{output[:_END_CHARS]}\n{output[-_END_CHARS:]}"
    if any(line.lstrip().startswith(_FAILING_STARTS) for line in ends.split("\n")):
        return True
    # Compiling the pattern is the slow part, and most passing runs never need it.
    return any(word in ends for word in (" fail", " error", " ERROR", ".go:")) and bool(
        re.search(_FAILING_COUNT, ends)
    )
