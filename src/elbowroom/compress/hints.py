"""What the tool's name and the command suggest about an output, before its content is read."""

import re
from enum import Enum, auto
from functools import lru_cache

from elbowroom._base.references import is_own_tool
from elbowroom.conversation import shell

_READ_TOOL = re.compile(r"read|view|open|^cat$|get_?file|edit|write|patch")
_FILE_TOOL = re.compile(r"read(?:_?file)?|view")
_SUMMARY_TOOL = re.compile(
    r"task|skill\w*|\w*agent|delegate\w*|\w*summar\w*|(?:exit|enter)planmode|update_plan|todo\w*|askuser\w*"
)
_OWN_COMMAND = re.compile(r"\belbowroom (?:recall|search|handoff)\b")
_READERS = frozenset(
    ["cat", "nl", "sed", "head", "tail", "bat", "less", "more", "type", "awk", "Get-Content"]
)
_SEARCHERS = frozenset(["grep", "egrep", "rg", "ag", "ack", "findstr"])
_LISTERS = frozenset(["git", "ls", "find", "tree", "du", "df", "ps", "env", "printenv", "man", "wc"])
_FILE_NAME = re.compile(r"[^\s'\"]*(?:\.[A-Za-z]\w{0,11}|(?:[Mm]ake|Docker|Gem|Rake|Jenkins)file)")
_CODE = re.compile(
    r"(?:\.(?:py[iwx]?|[cm]?[jt]sx?|[ch](?:c|h|pp|xx)?|cs|go|rs|java|kts?|scala|swift|mm?|e?rb|php|p[lm]|lua|r|jl"
    r"|dart|exs?|erl|hs|mli?|clj[cs]?|el|zig|nim|sol|s?v|vue|svelte|astro|[sp]?css|less|sql|(?:ba|z|fi)?sh|ps1|bat"
    r"|tf|hcl|nix|proto|graphql|prisma|gradle|groovy|cmake|mk|toml|ini|cfg|conf|env|properties|tex|snap|j2|tmpl"
    r"|cu|f90|asm|s|in|mod|ipynb)|file|CMakeLists\.txt)$",
    re.IGNORECASE,
)
_DOCUMENTS = re.compile(r"\.(?:\w{0,4}json|x?html?|mdx?|rst|adoc|xml|ya?ml)$", re.IGNORECASE)
_BUILD_WORD = re.compile(
    r"(?:\w*[-_:])?(?:tests?|build|install|compile|lint|check|verify|vet|clippy|typecheck)(?:[-_:]\w+|\.sh)?|ci|package"
    r"|\w*make|ninja|mvnw?|gradlew?|tsc|pytest|unittest|jest|vitest|mocha|rspec|eslint|mypy|tox|gcc|g\+\+|clang|javac"
)
_QUERY_WORD = re.compile(r"[\w:-]*(?:list|tree|metadata|help|show|collect-only)")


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


def is_already_short(tool: str, command: str) -> bool:
    """Whether the output is a summary, instructions, or an original that the model asked to have back."""
    return is_own_tool(tool) or bool(
        _SUMMARY_TOOL.fullmatch(_short_name(tool)) or _OWN_COMMAND.search(command)
    )


def builds(command: str) -> bool:
    """Whether the command builds, checks or tests, and prints no files, matches or diffs besides."""
    stages = [pipeline[0] for pipeline in _pipelines(command)]
    if any(stage[0] in _SEARCHERS or stage[:2] in (["git", "diff"], ["git", "show"]) for stage in stages):
        return False
    return any(
        any(_BUILD_WORD.fullmatch(word[:60]) for word in stage[:4])
        and not any(_QUERY_WORD.fullmatch(word[:60]) for word in stage)
        for stage in stages
        if stage[0] not in _READERS | _LISTERS | {"echo", "kubectl", "test", "mkdir", "rm", "cp", "mv"}
    )


def searches(tool: str, command: str) -> bool:
    words = {word for pipeline in _pipelines(command) for stage in pipeline for word in stage[:2]}
    return "grep" in _short_name(tool) or not _SEARCHERS.isdisjoint(words)


def lists(tool: str, command: str) -> bool:
    """Whether the command only looks things up, so that words of trouble in its output are mere content."""
    pipelines = _pipelines(command)
    looks = _LISTERS | _SEARCHERS | {"echo"}
    is_tool = "grep" in _short_name(tool) or "glob" in _short_name(tool)
    return is_tool or (bool(pipelines) and all(pipeline[0][0] in looks for pipeline in pipelines))


def _printed_paths(command: str) -> list[str]:
    paths = []
    for pipeline in _pipelines(command):
        stage = pipeline[0]
        if stage[0] in _READERS and shell.only_looks([["sed", *stage[1:]], *pipeline[1:]]):
            paths += [word for word in stage[1:] if not word.startswith("-")]
        elif stage[:2] == ["git", "show"]:
            paths += [word for word in stage[2:] if ":" in word]
    return paths


@lru_cache(maxsize=4)
def reading(tool: str, command: str) -> Reading:
    paths = [command] if _READ_TOOL.search(_short_name(tool)) else _printed_paths(command)
    names = [
        path for path in paths if "://" not in path and _FILE_NAME.fullmatch(path[-200:].rpartition(" ")[2])
    ]
    if any(map(_CODE.search, names)) or (not command and _FILE_TOOL.fullmatch(_short_name(tool))):
        return Reading.CODE
    if any(_DOCUMENTS.search(name) for name in names):
        return Reading.DOCUMENT
    return Reading.OTHER if names or _FILE_TOOL.fullmatch(_short_name(tool)) else Reading.NOTHING
