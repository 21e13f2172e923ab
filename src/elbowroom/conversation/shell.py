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
# What these programs and subcommands are given is a name, even if it is `build` or `pytest`.
_TAKE_NAMES = frozenset({"rmdir", "ln", "stat", "tar", "rsync", "curl", "pgrep", "pkill", "kubectl", "psql"})
_OTHER_USES = frozenset({"add", "remove", "uninstall", "show", "view", "logs", "get", "version", "help"})
_SHELLS = frozenset({"sh", "bash", "zsh"})
_STREAM_EDITORS = frozenset({"sed", "gsed", "perl", "ruby", "awk", "gawk", "yq"})
_PREAMBLE = frozenset({"cd", "pushd", "export", "set", "source", "."})
_WRAPPERS = frozenset({"sudo", "time", "env", "nice", "command", "do", "then"})
# These always close with a count of their tests.
_RUNNERS = frozenset(
    {"pytest", "py.test", "unittest", "jest", "vitest", "mocha", "rspec", "phpunit", "ctest"}
)
_TESTERS = _RUNNERS.union(
    {
        "tox",
        "nox",
        "test",
        "tests",
        "runtest",
        "runtests",
        "run_test",
        "run_tests",
        "nextest",
        "bats",
        "verify",
    }
)
_RUNS_NO_TEST = frozenset(
    {"--help", "--version", "--collect-only", "--co", "--list", "-list", "--listTests", "--dry-run"}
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

# Words with which a check runs the same tests, and is only started or reports differently.
_MANNER = (
    r"^(?:timeout \S+ )?(?:(?:uv|poetry|pdm) run |npx |bundle exec )?(?:python[\d.]* -m )?|(?<=npm) run(?= )"
    r"| (?:-[qvxs]+|-r[a-zA-Z]|-race|--(?:no-header|verbose|quiet)|-n ?(?:\d+|auto)|>>? ?\S+|--tb \w+"
    r"|--?(?:tb|count|timeout|colou?r|maxfail|durations)(?:=\S*| \d\w*)?)(?= |$)"
)

Stage = list[str]  # a program's name without its folder, then its arguments
Pipeline = list[Stage]


class Step:
    """A pipeline in its place in a command."""

    def __init__(self, pipeline: Pipeline, variables: list[str], operator: str) -> None:
        self.pipeline = pipeline
        self.variables = variables  # that are set before its program, as in `CI=1 pytest`
        self.operator = operator  # that follows it
        self.folder = ""  # where earlier `cd`s have led; empty if nowhere
        self.sets_status = False  # if its first program fails, the whole command does
        self.on_other_code = False  # it runs after `git stash`, or between two checkouts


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


def _split(command: str) -> list[Step]:
    found: list[Step] = []
    variables: list[str] = []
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
                found += _unwrapped(Step(stages, variables, word))
            if stage or word != "\n":  # a line may end in a pipe
                stages, variables = [[]], []
        elif word.startswith("2>") or word == "\\\n":
            continue
        elif stage:
            closes_subshell = word.endswith(")") and "(" not in word
            word = word.rstrip(")") if closes_subshell else word
            if "{" in word and (braces := re.fullmatch(r"([\w./*-]*)\{([\w./,*-]*)\}([\w./*-]*)", word)):
                stage += (
                    [f"{braces[1]}{one}{braces[3]}" for one in braces[2].split(",")] if braces[2] else [word]
                )
            else:
                stage.append(_unquoted(word))
        elif re.match(r"\w+=", name := word.lstrip("({")):
            variables.append(name)
        elif name and name not in _WRAPPERS:
            stage.append(name.rstrip(")").rpartition("/")[2])
    return found


def _unwrapped(step: Step) -> list[Step]:
    """The steps of the script, if this is one such as `bash -c 'make | tail'`."""
    program, *words = step.pipeline[0]
    if len(step.pipeline) > 1 or program not in _SHELLS or len(words) != 2 or words[0] not in ("-c", "-lc"):
        return [step]
    inner = _split(words[1])
    for last in inner[-1:]:
        last.operator = step.operator
    return inner


def git_words(stage: Stage) -> list[str]:
    """Git's subcommand and what follows it; empty for any other program."""
    words = stage[1:] if stage[0] == "git" else []
    while words and words[0].startswith("-"):
        words = words[2 if words[0] in ("-C", "-c") else 1 :]
    return words


def leaves_branch(stage: Stage) -> bool:
    """Whether it checks out another commit, not single files or a new branch at the same one."""
    verb, *words = git_words(stage) or [""]
    operands = [word for word in words if word == "-" or word[:1] != "-"]
    is_new = bool({"-b", "-B", "-c", "-C"}.intersection(words))
    is_of_files = "--" in words or any(word == "." or is_code_file(word) for word in operands)
    return verb in ("checkout", "switch") and len(operands) == 1 + is_new and not is_of_files


def steps(command: str) -> list[Step]:
    """The pipelines that do the work, without `cd`, `export` and the like."""
    found, folder, is_stashed = [], "", False
    parts = _split(command)
    # Only `&&` hands a failure on to the end.
    last_break = max((at for at, step in enumerate(parts[:-1]) if step.operator != "&&"), default=-1)
    checkouts = [at for at, step in enumerate(parts) if leaves_branch(step.pipeline[0])] or [0]
    for index, step in enumerate(parts):
        pipeline = step.pipeline
        program, *words = pipeline[0]
        if program in ("cd", "pushd") and words:
            is_absolute = words[0].startswith(("/", "~")) or not folder
            folder = (words[0] if is_absolute else f"{folder}/{words[0]}").removesuffix("/")
        if program == "git" and words[:1] == ["stash"]:
            is_stashed = not {"pop", "apply", "list", "show", "drop"}.intersection(words)
        if program not in _PREAMBLE:
            step.folder, step.on_other_code = folder, is_stashed or checkouts[0] < index < checkouts[-1]
            is_last_of_pipe = len(pipeline) == 1 or "pipefail" in command
            step.sets_status = index > last_break and is_last_of_pipe and program != "!"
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
    words = git_words(stage)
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
    if {"run", "exec"}.intersection(stage[1:3]):
        words += [word for word in stage[5:] if word in _RUNNERS]
    names = " ".join(words).replace(":", " ").split()
    return [name.rpartition("/")[2].removesuffix(".py").removesuffix(".sh") for name in names]


def counts_its_tests(stage: Stage) -> bool:
    """Whether it names a runner that never passes without saying so."""
    return stage[:2] in (["go", "test"], ["cargo", "test"]) or not _RUNNERS.isdisjoint(_leading_names(stage))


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
    if _RUNS_NO_TEST.intersection(stage) or _OTHER_USES.intersection(stage[1:2]) or stage[1:] == ["clean"]:
        return RUN
    if stage[0] in _FILE_TOOLS | SEARCHERS | LISTERS or (installs(stage) and stage[0] not in _BUILDERS):
        return RUN
    if stage[0] in _TAKE_NAMES and "exec" not in stage:
        return RUN
    names = _leading_names(stage)
    if _TESTERS.intersection(names) or stage[:2] == ["node", "--test"]:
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
        if word.partition("=")[0] in ("--deselect", "-skip", "--skip", "-DskipTests", "--invert", "--no-run"):
            return True
    return False


def checks_in(command: str, workdir: str = "") -> list[str]:
    """A name for each check: its variables, where it ran, and its words without filters and manner."""
    names = []
    for step in steps(command):
        if pipeline_kind(step.pipeline) in CHECKS:
            words = re.sub(_MANNER, "", " ".join(step.pipeline[0]))
            is_absolute = step.folder.startswith(("/", "~"))
            folder = step.folder if is_absolute else "/".join(filter(None, (workdir, step.folder)))
            names.append("\t".join([*step.variables, f"{folder}$ {words}"]))
    return names


def covers(later: str, earlier: str) -> bool:
    """Whether a pass of one check, named by `checks_in`, shows that another now passes too.

    That needs the same runner in the same place, on the same tests or on all of them. A variable may
    switch tests on, so the later run must have those of the earlier.
    """
    (*later_variables, later), (*variables, earlier) = later.split("\t"), earlier.split("\t")
    if not set(variables) <= set(later_variables):
        return False
    # Go's name for a package does not take in those below it.
    if earlier == later or (earlier.startswith(f"{later.rstrip('/')}/") and "$ go " not in later):
        return True
    whole = later.removesuffix(" ./...").removesuffix(" .")
    if whole == later and re.search(r" -|[./]", later.partition("$ ")[2]):
        return earlier.startswith((f"{later}::", f"{later} -k ", f"{later} -run "))
    # Markers and tags may select tests that a plain run leaves out.
    return earlier.startswith(f"{whole} ") and not re.search(r" --?(?:m|tags|features)\b", earlier)
