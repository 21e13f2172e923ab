"""Which of the commands that an agent ran are harmless, and may be offered to the next one as checks."""

from __future__ import annotations

import os
import re

from elbowroom.conversation import shell
from elbowroom.digest.facts import Facts

_CHECKS = 4
_COMMAND_CHARS = 300
_FILTERS = ("cut", "jq", "sort", "tee", "uniq")
# Targets and flags with which a build tool, a linter or `find` changes something.
_CHANGES = re.compile(
    r"(?:\w+[:-])?(?:deploy|publish|release|push|format|fix)\b|--(?:fix|write)|-delete|-exec"
)
# These run whatever a project has defined, so only the usual names of checks are known to be harmless.
_TASK_RUNNER = re.compile(r"g?make|ninja|just|task|mise|p?npm|yarn|bun|rake|mvnw?|gradlew?|[tn]ox")
_CHECK_TARGET = re.compile(
    r"run|(?:tests?|check|lint|build|compile|typecheck|vet|verify)(?:[:_-](?:unit|all|ci|fast|types))?|-[a-z]\d*"
)


def _is_known_check(stage: shell.Stage) -> bool:
    program = os.path.basename(stage[0])
    targets = [word for word in stage[1:] if ">" not in word] if _TASK_RUNNER.fullmatch(program) else []
    return shell.pipeline_kind([stage]) in shell.CHECKS and all(map(_CHECK_TARGET.fullmatch, targets))


def _only_checks(pipeline: shell.Pipeline) -> bool:
    first, *later = pipeline
    return (
        (shell.only_looks([first]) or _is_known_check(first))
        and all(stage[0] in _FILTERS or shell.only_looks([stage]) for stage in later)
        and not any(map(_CHANGES.match, first[1:]))
    )


def harmless_checks(facts: Facts) -> list[str]:
    """A command has to be whole, and no step of it may do more than test, build or look."""
    commands = [
        command
        for command in dict.fromkeys(run.step.action.command for run in facts.runs)
        if len(command) <= _COMMAND_CHARS and all(map(_only_checks, shell.pipelines(command)))
    ]
    return commands[-_CHECKS:]
