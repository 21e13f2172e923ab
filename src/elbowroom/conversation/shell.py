"""What a shell command does, as far as its words tell.

The hooks use this at every tool call. So it imports only `re`, and each pattern is compiled at its first use.
"""

from __future__ import annotations

import re

# The kinds of command. The hooks' state holds these names.
LOOK, EDIT, TEST, BUILD, COMMIT, UNDO, WAIT, RUN = (
    "look", "edit", "test", "build", "commit", "undo", "wait", "run",
)  # fmt: skip
CHECKS = (TEST, BUILD)
# Of several commands on one line, the first of these says most about the state of the work.
_TELLING_FIRST = (COMMIT, TEST, BUILD, UNDO, EDIT, WAIT, RUN, LOOK)

READERS = frozenset({"cat", "nl", "sed", "head", "tail", "bat", "less", "more", "type"})
SEARCHERS = frozenset({"grep", "egrep", "rg", "ag", "ack", "findstr"})
LISTERS = frozenset({"find", "fd", "ls", "tree", "wc"})
_PRINTERS = frozenset({"echo", "printf", "awk", "true", "pwd"})
_INSPECTORS = frozenset({"which", "gh", "jq", "sort", "diff", "test", "[", "du", "df", "ps", "man"})
_FILE_TOOLS = frozenset({"rm", "mv", "cp", "mkdir", "touch", "chmod", "tee"})
_STREAM_EDITORS = frozenset({"sed", "gsed", "perl", "ruby", "awk", "gawk", "yq"})
_PREAMBLE = frozenset({"cd", "pushd", "export", "set", "source", "."})
_WRAPPERS = frozenset({"sudo", "time", "env", "nice", "command", "do", "then"})
_TESTERS = frozenset(
    {"pytest", "py.test", "tox", "nox", "unittest", "jest", "vitest", "mocha", "rspec", "phpunit", "ctest"}
    | {"test", "tests", "runtest", "runtests", "run_test", "run_tests", "nextest", "bats", "verify"}
)
_BUILDERS = frozenset(
    {"build", "check", "compile", "typecheck", "vet", "clippy", "make", "mvn", "mvnw", "gradle", "gradlew"}
    | {"mypy", "pyright", "ruff", "tsc", "tsgo", "cmake", "gmake", "ninja", "gcc", "g++", "clang", "javac"}
)
_CODE_FILE = (
    r"(?i)(?:\.(?:py[iwx]?|[cm]?[jt]sx?|[ch](?:c|h|pp|xx)?|cs|go|rs|java|kts?|scala|swift|mm?|e?rb|php|p[lm]|lua|r"
    r"|jl|dart|exs?|erl|hs|mli?|clj[cs]?|el|zig|nim|sol|s?v|vue|svelte|astro|[sp]?css|less|sql|(?:ba|z|fi)?sh|ps1"
    r"|bat|tf|hcl|nix|proto|graphql|prisma|gradle|groovy|cmake|mk|toml|ini|cfg|conf|env|properties|tex|snap|j2"
    r"|jinja2?|njk|twig|hbs|mustache|liquid|ejs|pug|cshtml|razor|jsp|ftl|tpl|gohtml|heex"
    r"|tmpl|cu|f90|asm|s|in|mod|ipynb)|file|CMakeLists\.txt)$"
)

_WORD = r"""(?s)(?:'[^']*'|"(?:[^"\\]|\\.)*"|\\.|[^\s;&|'"\\]|(?<=[<>])&)+|&&|\|\||[;|&\n]"""
_HEREDOC = r"<<-?\s*(['\"]?)(\w{1,80})\1([^\n]{0,1000})\n"
_ENTERS = r"""\s*cd +("[^"$]+"|'[^']+'|[^\s;&|$]+) *(?:&&|;|\n)"""
_LONGEST_PARSED = 8_000
_MOST_DOCUMENTS = 20

# Options with which a check runs the same tests, and only reports differently.
_REPORTING_OPTION = (
    r"-[qvxs]+|-r[a-zA-Z]|-race"
    r"|--?(?:tb|count|timeout|colou?r|no-header|maxfail|durations|verbose|quiet)(?:=.*)?"
)

Stage = list[str]  # a program's name without its folder, then its arguments
Pipeline = list[Stage]


class Step:
    """A pipeline in its place in a command."""

    def __init__(self, pipeline: Pipeline, folder: str) -> None:
        self.pipeline = pipeline
        self.folder = folder  # where earlier `cd`s have led; empty if nowhere
        self.sets_status = False  # if its first program fails, the whole command does
        self.in_background = False
        self.on_other_code = False  # it runs between `git stash` and `git stash pop`


class FileRead:
    def __init__(self, path: str, first_line: int | None, *, is_whole: bool) -> None:
        self.path = path
        self.first_line = first_line
        self.is_whole = is_whole


def _unquoted(word: str) -> str:
    return word[1:-1] if len(word) > 1 and word[0] == word[-1] and word[0] in "'\"" else word


def _heredoc_start(command: str) -> re.Match[str] | None:
    return re.search(_HEREDOC, command[:_LONGEST_PARSED]) if "<<" in command else None


def split_heredoc(command: str) -> tuple[str, str | None]:
    """The command without its first here-document, and that document."""
    start = _heredoc_start(command)
    if not start:
        return command, None
    end = re.compile(rf"^\s?{start[2]}[ \t]*$", re.MULTILINE).search(command, start.end())
    body = command[start.end() : end.start() if end else len(command)]
    return command[: start.start()] + start[3] + (command[end.end() :] if end else ""), body


def expands_heredoc(command: str) -> bool:
    """Whether the shell rewrites the first here-document, so that it is not what the program is given."""
    start = _heredoc_start(command)
    return bool(start and not start[1] and re.search(r"[$`]|\\\\", split_heredoc(command)[1] or ""))


def folder_of(command: str) -> str:
    """Where a command goes before it does its work; empty if it stays."""
    found = re.match(_ENTERS, command)
    return _unquoted(found[1]) if found else ""


def _split(command: str) -> list[tuple[Pipeline, str]]:
    """Each pipeline, and the operator after it."""
    found: list[tuple[Pipeline, str]] = []
    stages: Pipeline = [[]]
    script, document = split_heredoc(command)
    for _ in range(_MOST_DOCUMENTS):
        if document is not None:
            script, document = split_heredoc(script)
    script = script[:_LONGEST_PARSED].replace("|&", "|").replace("&>", ">")
    if "#" in script:
        script = re.sub(r"(?m)^\s*#.*", "", script)
    for word in [*re.findall(_WORD, script), "\n"]:
        stage = stages[-1]
        if word == "|":
            stages.append([])
        elif word in ("&&", "||", ";", "&", "\n"):
            if all(stages):
                found.append((stages, word))
            if stage or word != "\n":  # a line may end in a pipe
                stages = [[]]
        elif word.startswith("2>") or word == "\\\n":
            continue
        elif stage:
            closes_subshell = word.endswith(")") and "(" not in word
            stage.append(_unquoted(word.rstrip(")") if closes_subshell else word))
        elif (name := word.lstrip("({")) and not (name in _WRAPPERS or re.match(r"\w+=", name)):
            stage.append(name.rstrip(")").rpartition("/")[2])
    return found


def steps(command: str) -> list[Step]:
    """The pipelines that do the work, without `cd`, `export` and the like."""
    found, folder, is_stashed = [], "", False
    parts = _split(command)
    # Only `&&` hands a failure on to the end.
    last_break = max((at for at, (_, after) in enumerate(parts[:-1]) if after != "&&"), default=-1)
    for index, (pipeline, after) in enumerate(parts):
        program, *words = pipeline[0]
        if program in ("cd", "pushd") and words:
            is_absolute = words[0].startswith(("/", "~")) or not folder
            folder = (words[0] if is_absolute else f"{folder}/{words[0]}").removesuffix("/")
        if program == "git" and words[:1] == ["stash"]:
            is_stashed = not {"pop", "apply", "list", "show", "drop"}.intersection(words)
        if program not in _PREAMBLE:
            step = Step(pipeline, folder)
            step.in_background, step.on_other_code = after == "&", is_stashed
            step.sets_status = index > last_break and (len(pipeline) == 1 or "pipefail" in command)
            found.append(step)
    return found


def pipelines(command: str) -> list[Pipeline]:
    return [step.pipeline for step in steps(command)]


def _operands(stage: Stage) -> list[str]:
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
    if any(stage[0] not in READERS or any(">" in word for word in stage) for stage in pipeline):
        return None
    paths = _operands(pipeline[0])
    if len(paths) != 1 or any(mark in paths[0] for mark in "*?$"):
        return None
    first_line: int | None = 1
    for stage in pipeline:
        if stage[0] == "sed":
            script = stage[2] if len(stage) > 2 and stage[1] == "-n" else ""
            stretch = re.fullmatch(r"(\d{1,9})(?:,(?:\+?\d+|\$))?p", script)
            if not stretch:
                return None
            first_line = first_line and first_line + int(stretch[1]) - 1
        elif stage[0] == "tail":
            first_line = None
    return FileRead(paths[0], first_line, is_whole=all(stage[0] in ("cat", "nl") for stage in pipeline))


def edits_in_place(stage: Stage) -> bool:
    """Also where `xargs` or `find` runs the editor."""
    editor = next((at for at, word in enumerate(stage) if word in _STREAM_EDITORS), len(stage))
    return any(re.match(r"-[0-9Eaeglnprsuwz]*i|--in-place", word) for word in stage[editor + 1 :])


def _writes(pipeline: Pipeline) -> bool:
    appends = any(word.startswith(">>") for word in pipeline[-1])
    return appends or bool(written_path(pipeline)) or any(map(edits_in_place, pipeline))


def only_looks(pipeline: Pipeline) -> bool:
    """Whether it reads or searches files, so that what it prints is their content."""
    stage = pipeline[0]
    if _writes(pipeline):
        return False
    if stage[0] == "git":
        return len(stage) > 1 and stage[1] in ("grep", "ls-files")
    return stage[0] in READERS | SEARCHERS | LISTERS | _PRINTERS


def printed_paths(pipeline: Pipeline) -> list[str]:
    """The words that may name a file whose text the pipeline prints."""
    program, *words = pipeline[0]
    if program == "git" and words[:1] == ["show"]:
        return [word for word in words if ":" in word]
    if program in READERS | {"awk", "Get-Content"} and not _writes(pipeline):
        return [word for word in words if not word.startswith("-")]
    return []


def is_code_file(path: str) -> bool:
    return re.search(_CODE_FILE, path) is not None


def own_subcommand(command: str) -> str:
    """What the command asks of Elbowroom itself, such as `recall`; empty if nothing."""
    if "elbowroom" not in command:
        return ""
    found = re.search(r"""(?<![\w.-])elbowroom['"]? +(recall|search|handoff|audit|cost)\b""", command)
    return found[1] if found else ""


def _git_kind(stage: Stage) -> str:
    words = stage[3:] if stage[1:2] in (["-C"], ["-c"]) else stage[1:]
    verb = words[0] if words else ""
    if verb == "commit":
        return COMMIT
    discards = {
        "revert": True,
        "restore": "--staged" not in words,
        "reset": "--hard" in words,
        "checkout": "--" in words or "." in words,
    }
    return UNDO if discards.get(verb) else LOOK


def _leading_names(stage: Stage) -> list[str]:
    """The words that may say what is run, as `run`, `test` and `unit` do in `npm run test:unit`."""
    # A quoted sentence may speak of tests without running any, unless it is a script for a shell.
    words = [word for word in stage[:5] if " " not in word or stage[0].endswith("sh")]
    names = " ".join(words).replace(":", " ").split()
    return [name.rpartition("/")[2].removesuffix(".py").removesuffix(".sh") for name in names]


def installs(stage: Stage) -> bool:
    names = _leading_names(stage)
    return "install" in names or names[:2] == ["npm", "ci"]


def pipeline_kind(pipeline: Pipeline) -> str:
    stage = pipeline[0]
    if stage[0] == "git":
        return _git_kind(stage)
    if stage[0] == "sleep":
        return WAIT
    if only_looks([stage]) or stage[0] in _INSPECTORS:
        return LOOK
    if stage[0] in READERS | _PRINTERS or edits_in_place(stage):
        return EDIT
    if {"--help", "--version", "--collect-only", "--co", "--list", "--dry-run"}.intersection(stage):
        return RUN
    if stage[0] in _FILE_TOOLS | SEARCHERS | LISTERS or (installs(stage) and stage[0] not in _BUILDERS):
        return RUN
    names = _leading_names(stage)
    if _TESTERS.intersection(names):
        return TEST
    return BUILD if any(name in _BUILDERS or name.endswith("lint") for name in names) else RUN


def command_kind(command: str) -> str:
    kinds = set(map(pipeline_kind, pipelines(command)))
    return next((kind for kind in _TELLING_FIRST if kind in kinds), LOOK)


def is_check(command: str) -> bool:
    """Whether any step of the command tests, builds or lints."""
    return any(pipeline_kind(pipeline) in CHECKS for pipeline in pipelines(command))


def leaves_tests_out(stage: Stage) -> bool:
    """Whether it names tests not to run, as one does to get past those that fail."""
    for word, following in zip(stage, [*stage[1:], ""], strict=True):
        if word == "-k" and "not" in following.split():
            return True
        if word.partition("=")[0] in ("--deselect", "-skip", "--skip", "-DskipTests", "--invert"):
            return True
    return False


def checks_in(command: str, workdir: str = "") -> list[str]:
    """A name for each check: where it ran, and its words without filters and options of style."""
    names = []
    for step in steps(command):
        if pipeline_kind(step.pipeline) in CHECKS:
            stage = step.pipeline[0]
            words = stage[2:] if stage[0] == "timeout" or stage[1:2] == ["-m"] else stage
            words = [word for word in words if not re.fullmatch(_REPORTING_OPTION, word)]
            is_absolute = step.folder.startswith(("/", "~"))
            folder = step.folder if is_absolute else "/".join(filter(None, (workdir, step.folder)))
            names.append(f"{folder}$ {' '.join(words)}")
    return names


def covers(later: str, earlier: str) -> bool:
    """Whether a pass of one check, named by `checks_in`, shows that another now passes too.

    That needs the same runner in the same place, on the same tests or on all of them.
    """
    if earlier == later:
        return True
    whole = later.removesuffix(" ./...").removesuffix(" .")
    if whole == later and re.search(r" -|[./]", later.partition("$ ")[2]):
        return earlier.startswith((f"{later}::", f"{later} -k ", f"{later} -run ", f"{later.rstrip('/')}/"))
    # Markers and tags may select tests that a plain run leaves out.
    return earlier.startswith(f"{whole} ") and not re.search(r" --?(?:m|tags|features)\b", earlier)
