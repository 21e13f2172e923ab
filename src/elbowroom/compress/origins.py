"""What the tool and the command say about an output: a file's text, a search, a listing, a build."""

from enum import Enum, auto
from functools import lru_cache

from elbowroom._base.patterns import pattern
from elbowroom._base.references import is_own_tool
from elbowroom.compress.job import COMPLETE_MOST, USUAL_MOST, Job
from elbowroom.conversation import shell

_READ_TOOLS = ("read", "view", "open", "getfile", "get_file", "edit", "write", "patch")
_FILE_TOOLS = ("read", "readfile", "read_file", "view")
_SHELL_TOOLS = ("bash", "shell", "exec", "terminal", "command")
_SUMMARY_TOOL = pattern(
    r"task|skill\w*|\w*agent|delegate\w*|\w*summar\w*|(?:exit|enter)planmode|update_plan|todo\w*|askuser\w*"
)
_LISTERS = shell.LISTERS | {"git", "du", "df", "ps", "printenv", "man", "echo"}
_SEARCHERS = shell.SEARCHERS | {"zgrep", "fgrep", "Select-String"}
_PRINTERS = (shell.READERS - {"type"}) | {"tac", "zcat", "Get-Content"}
# These run the rest of their words as a command, perhaps on another machine.
_CARRIERS = frozenset(
    """docker podman nerdctl kubectl oc ssh vagrant lxc incus adb wsl chroot xargs find timeout
    sh bash zsh""".split()  # noqa: SIM905
)
_DOCUMENTS = ("json", ".htm", "html", ".md", ".mdx", ".rst", ".adoc", ".xml", ".yml", ".yaml")
_QUERY_WORDS = ("list", "tree", "metadata", "help", "show", "collect-only", "--co", "--fixtures")


class Reading(Enum):
    """The kind of file that a call prints. The agent may go on to edit code and documents."""

    NOTHING = auto()
    OTHER = auto()  # often a log or data
    DOCUMENT = auto()
    CODE = auto()


def _short_name(tool: str) -> str:
    return tool.rpartition("__")[2].lower()[:100]


@lru_cache(maxsize=4)
def _pipelines(command: str) -> list[shell.Pipeline]:
    return shell.pipelines(command)


def runs_commands(tool: str) -> bool:
    return any(name in _short_name(tool) for name in _SHELL_TOOLS)


def gives_summary(job: Job) -> bool:
    """Whether the output is a summary, instructions, or an original that the model asked to have back."""
    is_summary = job.tool != "Bash" and _SUMMARY_TOOL.fullmatch(_short_name(job.tool))
    return is_own_tool(job.tool) or bool(is_summary or shell.own_subcommand(job.command))


def _is_query(stage: shell.Stage) -> bool:
    return any(word.endswith(_QUERY_WORDS) and "/" not in word and "." not in word for word in stage[1:])


def builds(job: Job) -> bool:
    """Whether the command builds, checks, tests or installs, and prints no matches or diffs besides."""
    found = False
    for stage, *_ in _pipelines(job.command):
        if stage[0] in _SEARCHERS or stage[:2] in (["git", "diff"], ["git", "show"]):
            return False
        kind = shell.pipeline_kind([stage])
        if kind != shell.LOOK and not _is_query(stage):
            found = found or kind in shell.CHECKS or shell.installs(stage)
    return found


def runs_a_program(job: Job) -> bool:
    """Whether the command does more than print, look and edit, as `cat a.py && pytest` does."""
    pipelines = _pipelines(job.command) if runs_commands(job.tool) else []
    return any(
        shell.pipeline_kind(pipeline) in (shell.RUN, *shell.CHECKS) and not _printed_paths(pipeline)
        for pipeline in pipelines
    )


def looks_besides(job: Job) -> bool:
    """Whether a command that runs a program also looks something up, as `git diff; pytest` does."""
    looks = (pipeline for pipeline in _pipelines(job.command) if shell.pipeline_kind(pipeline) == shell.LOOK)
    return any(pipeline[0][0] not in ("cd", "echo", "export") for pipeline in looks) and runs_a_program(job)


def searches(job: Job) -> bool:
    """Whether the output is the matches of a search. `grep -v` only takes lines out of another output."""
    stages = (stage for pipeline in _pipelines(job.command) for stage in pipeline if "-v" not in stage)
    return "grep" in _short_name(job.tool) or any(
        not _SEARCHERS.isdisjoint(stage if stage[0] in _CARRIERS else stage[:2]) for stage in stages
    )


def lists(job: Job) -> bool:
    """Whether the command only looks things up, so that words of trouble in its output are mere content."""
    firsts = [pipeline[0] for pipeline in _pipelines(job.command)]
    is_tool = "grep" in _short_name(job.tool) or "glob" in _short_name(job.tool)
    looks = (stage[0] in _LISTERS | _SEARCHERS or _is_query(stage) for stage in firsts)
    return is_tool or (bool(firsts) and all(looks))


def _printed_paths(pipeline: shell.Pipeline) -> list[str]:
    stage = pipeline[0]
    if stage[0] in _CARRIERS:
        words = " ".join(stage).split()
        at = next((at for at, word in enumerate(words) if word.rpartition("/")[2] in _PRINTERS), None)
        return [] if at is None else words[at + 1 :] or ["-"]
    if stage[0] in _PRINTERS - shell.READERS:
        return stage[1:]
    # What another program makes of a file is no longer its text.
    is_changed = any(later[0] not in _PRINTERS | _SEARCHERS for later in pipeline[1:])
    paths = shell.printed_paths(pipeline)
    return [path for path in paths if shell.is_code_file(path)] if is_changed else paths


@lru_cache(maxsize=4)
def reading(tool: str, command: str) -> Reading:
    name = _short_name(tool)
    if name == "cat" or any(part in name for part in _READ_TOOLS):
        has_file = name in _FILE_TOOLS or "." in command or command.endswith("file")
        paths = [command] if has_file and "://" not in command else []
    else:
        paths = [path for pipeline in _pipelines(command) for path in _printed_paths(pipeline)]
    if any(map(shell.is_code_file, paths)) or paths == [""]:
        return Reading.CODE
    if any(path.lower().endswith(_DOCUMENTS) for path in paths):
        return Reading.DOCUMENT
    return Reading.OTHER if paths else Reading.NOTHING


def may_be_edited(job: Job) -> bool:
    """Whether the text is a file that the agent could go on to quote in an edit."""
    printed = reading(job.tool, job.command)
    if printed is Reading.DOCUMENT and not job.asked:
        return job.size <= COMPLETE_MOST
    return printed is Reading.CODE


def with_origin(job: Job, text: str) -> Job:
    """A question, or a cap that the text exceeds, outweighs the agent's own choice of lines."""
    if job.asked:
        return job
    stages = (stage for pipeline in _pipelines(job.command) for stage in pipeline)
    is_picked = searches(job) or any(stage[0] in ("head", "tail", "sed") for stage in stages)
    return job._replace(
        is_printed=reading(job.tool, job.command) is not Reading.NOTHING,
        is_picked=is_picked and job.size <= USUAL_MOST and job.allows(text),
    )
