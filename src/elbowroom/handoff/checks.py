"""Which of the commands that an agent ran are harmless, and may be offered to the next one as checks.

Every program, target, option and variable has to be a known one. The facts list the other checks too, but do
not call them safe.
"""

from __future__ import annotations

import os
import re
import shlex

from elbowroom.conversation import shell
from elbowroom.conversation.actions import within, workdir_of
from elbowroom.digest.facts import Facts
from elbowroom.digest.steps import ToolStep

_CHECKS = 4
_COMMAND_CHARS = 300

_LAUNCHER = r"timeout \d+\w? |(?:uv|poetry|pdm|pipenv) run |(?:pnpm|bundle) exec |npx |python[\d.]* (?:-m )?"
_CHECKER = (
    r"pytest|unittest|(?:\./)?manage\.py test|mypy|pyright|ruff check|pylint|flake8|jest|vitest|mocha|tsc"
    r"|eslint|playwright test|rspec|phpunit|ctest|bats|golangci-lint run|go (?:test|build|vet)"
    r"|cargo (?:test|build|check|clippy|nextest run)|(?:dotnet|swift|bazel) (?:test|build)|(?:mix|deno) test"
)
# These run whatever a project has defined, so only the usual names of checks are known to be harmless.
_TASK_RUNNER = r"g?make|ninja|just|task|mise|p?npm|yarn|bun|rake|mvnw?|gradlew?"
_TARGET = r"(?:tests?|check|lint|build|compile|typecheck|vet|verify)(?:[:_-](?:unit|all|ci|fast|types))?"
# Options that choose what is checked, or how it is reported.
_OPTION = (
    r"--|-[qvxs]+|-[kmnptDW]|-[jn]\d*|-r[a-zA-Z]+|--?(?:run|race|count|timeout|short|cover|tags|tb|lf|ff|maxfail"
    r"|no-header|durations|deselect|ignore|verbose|quiet|(?:no-)?color|release|workspace|all(?:-targets|-features)?"
    r"|features|lib|tests?|package|locked|offline|nocapture|noEmit|strict|ci|runInBand|filter)(?:=.*)?"
)
_RUNS_CHECKER = re.compile(rf"(?:{_LAUNCHER})*(?:{_CHECKER})(?: |$)")
_RUNS_TASK = re.compile(rf"(?:{_TASK_RUNNER})(?: run| -j\d*| -[qsk])*(?: {_TARGET})+(?: -j\d*| -[qsk])*")
_ONLY_PRINTS = re.compile(
    r"(?:head|tail|grep|cut|wc|cat|ls|echo|pwd|true)(?: .*)?|(?:sort|uniq)(?: -[rnuc]+)*"
)

# `shell.pipelines` leaves out redirections, variables and the like, so these are read from the whole command.
_HARMLESS_SYNTAX = re.compile(
    r"2>&1|[12&]?> ?/dev/null\b|(?:source|\.) [\w./-]*bin/activate\b"
    r"|\b(?:CI|NO_COLOR|PYTHONPATH|RUST_BACKTRACE|CGO_ENABLED)="
)
_OTHER_SYNTAX = re.compile(r"[<>`]|\$\(|(?:^|[\s;&|(])(?:\w+=|(?:sudo|source)\s)|(?:^|[;&|(\n])\s*\.\s")


def _is_harmless(stage: shell.Stage) -> bool:
    words = [word for word in stage if not word.endswith(("/dev/null", ">"))]
    line = " ".join(words)
    if _RUNS_CHECKER.match(line):
        return all(re.fullmatch(_OPTION, word) for word in words if word.startswith("-"))
    return bool(_RUNS_TASK.fullmatch(line) or _ONLY_PRINTS.fullmatch(line))


def _only_checks(command: str) -> bool:
    stages = (stage for pipeline in shell.pipelines(command) for stage in pipeline)
    return not _OTHER_SYNTAX.search(_HARMLESS_SYNTAX.sub("", command)) and all(map(_is_harmless, stages))


def _with_folder(step: ToolStep, folder: str) -> str:
    """The same words run other tests in another folder."""
    where = within(folder, workdir_of(step.call) or step.folder or ".")
    if where == folder or shell.folder_of(step.action.command).startswith("/"):
        return step.action.command
    where = os.path.expanduser(where).removeprefix(os.path.join(folder, ""))
    return f"cd {shlex.quote(where)} && {step.action.command}"


def harmless_checks(facts: Facts, folder: str) -> list[str]:
    """To be run in `folder`. No step of a command may do more than test, build or look."""
    commands = (
        _with_folder(run.step, folder)
        for run in facts.runs
        if len(run.step.action.command) <= _COMMAND_CHARS and _only_checks(run.step.action.command)
    )
    return list(dict.fromkeys(commands))[-_CHECKS:]
