"""The commands that a hand-off gives its reader to run, and what to expect of each."""

from __future__ import annotations

import re
from collections.abc import Container, Sequence

from elbowroom._base.references import ref_of
from elbowroom.conversation import Message, Result, shell
from elbowroom.conversation.messages import fenced
from elbowroom.conversation.outcomes import is_running
from elbowroom.digest.task import Finding, TaskState

_CHECKS = 4
_COMMAND_CHARS = 300
_FILTERS = ("cut", "jq", "sort", "tee", "uniq")
# Targets and flags with which a build tool, a linter or `find` changes something.
_CHANGES = re.compile(
    r"(?:\w+[:-])?(?:deploy|publish|release|push|format|fix)\b|--(?:fix|write)|-delete|-exec"
)


def unfinished_results(messages: Sequence[Message]) -> set[str]:
    """The references of results that came while their command still ran."""
    results = (part for message in messages for part in message.parts if isinstance(part, Result))
    return {ref_of(one.text) for one in results if is_running(one.text)}


def _only_checks(pipeline: shell.Pipeline) -> bool:
    first, *later = pipeline
    return (
        (shell.only_looks([first]) or shell.pipeline_kind([first]) in shell.CHECKS)
        and all(stage[0] in _FILTERS or shell.only_looks([stage]) for stage in later)
        and not any(map(_CHANGES.match, first[1:]))
    )


def _can_run_again(check: Finding) -> bool:
    """It has to be whole, and no step of it may do more than test, build or look."""
    return len(check.command) <= _COMMAND_CHARS and all(map(_only_checks, shell.pipelines(check.command)))


def _line(check: Finding, edits: int, unfinished: Container[str]) -> str:
    outcome = f"{'fails' if check.failed else 'passes'}: {check.headline or 'no output'}"
    if check.ref in unfinished and not check.failed:
        outcome = "not known, as it was still running"
    stale = " (files were edited after this run)" if edits > check.edits_before else ""
    return f"{check.command}\n  expected: {outcome}{stale}"


def checks_text(state: TaskState, unfinished: Container[str]) -> str:
    checks = list(filter(_can_run_again, state.checks))[-_CHECKS:]
    lines = [_line(check, state.edits, unfinished) for check in checks]
    if state.git.commits:
        lines.append(f"git log --oneline -1\n  expected: {state.git.commits[-1]}")
    if lines:
        return fenced("\n".join(lines), "commands, and what they last gave")
    return (
        "None can be run again as it stands; the state has their results."
        if state.checks
        else "None were run."
    )


def failing_check(state: TaskState) -> str:
    """The command of the very last check, if that failed. An earlier failure may have been mended since."""
    return next((check.command for check in state.checks[-1:] if check.failed and _can_run_again(check)), "")
