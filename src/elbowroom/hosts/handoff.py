"""The state of the work in a client's transcripts, as a digest, a resume note or a hand-off to paste."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence

from elbowroom._base.references import MARK
from elbowroom.conversation import shell
from elbowroom.conversation.actions import one_line
from elbowroom.conversation.messages import fenced
from elbowroom.digest.digest import resume_note
from elbowroom.digest.facts import Facts
from elbowroom.digest.planner import FOLDED_SHARE
from elbowroom.digest.state import DigestState
from elbowroom.digest.voices import CLOSING
from elbowroom.engine import Engine
from elbowroom.formats import codec_for, read_messages
from elbowroom.hosts.notes import saved_notes
from elbowroom.transcripts import Recording, read_recording
from elbowroom.transcripts.paths import is_log

MOST_DIGEST_TOKENS = 40_000

_LEAST_DIGEST_TOKENS = 12_000
_LINE_CHARS = 300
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


def _checks_text(facts: Facts) -> str:
    """A command has to be whole, and no step of it may do more than test, build or look."""
    commands = [
        command
        for command in dict.fromkeys(run.step.action.command for run in facts.runs)
        if len(command) <= _COMMAND_CHARS and all(map(_only_checks, shell.pipelines(command)))
    ]
    return (
        "\n\n## Checks\n"
        + fenced("\n".join(commands[-_CHECKS:]), "safe to run; the facts say how each last ended")
        if commands
        else ""
    )


def _within(max_chars: int, render: Callable[[int], str]) -> str:
    """Clients count UTF-16 units, of which an emoji takes two."""
    allowance = max_chars
    while (size := len((text := render(allowance)).encode("utf-16-le", "surrogatepass")) // 2) > max_chars:
        if allowance <= 0:
            return text[: max_chars // 2]
        allowance = min(allowance, len(text)) * max_chars // size - 1
    return text


def _recordings(transcripts: Sequence[str]) -> list[Recording]:
    """The last has to exist."""
    return [read_recording(path) for path in (*filter(is_log, transcripts[:-1]), transcripts[-1])]


def _typed(recordings: Sequence[Recording]) -> dict[str, str]:
    return {sent: words for one in recordings for sent, words in one.typed.items()}


def digest_beside_summary(
    transcripts: Sequence[str],
    session: str,
    project: str,
    *,
    free: int,
    before: int = 0,
    focus: str = "",
) -> tuple[str, int]:
    """The digest to add to a client's own compaction, and its tokens. The transcripts are archived.

    It is sized as a fold of `before` tokens would be, but leaves half of the `free` tokens for the work. By
    default `before` is the size of the last request in the log.
    """
    recordings = _recordings(transcripts)
    request = recordings[-1].request
    key = codec_for(request).key
    whole = {**request, key: [message for one in recordings for message in one.request[key]]}
    before = before or next(filter(None, reversed(recordings[-1].prompt_tokens)), 0)
    tokens = min(max(int(FOLDED_SHARE * before), _LEAST_DIGEST_TOKENS), MOST_DIGEST_TOKENS)
    with Engine(project=project) as engine:
        text = engine.compact(
            whole,
            session,
            tokens=max(min(tokens, free // 2), _LEAST_DIGEST_TOKENS // 4),
            focus=focus,
            with_rules=False,
            with_latest=False,
            typed=_typed(recordings),
        )
        return text, engine.count(text, recordings[-1].model)


class Handoff:
    """One piece of work, which may run through several transcripts, oldest first. The last has to exist."""

    def __init__(self, transcripts: Sequence[str], project: str) -> None:
        self._recordings = _recordings(transcripts)
        self._project = project
        histories = [read_messages(recording.request) for recording in self._recordings]
        messages = [message for history in histories for message in history]
        self.was_continued = any(message.role == "assistant" for message in histories[-1])
        self._notes: list[str] = []
        self._state = DigestState(_typed(self._recordings))
        for position, message in enumerate(messages):
            self._state.read(message, position)
        self._references: list[str] = []

    @property
    def is_archived(self) -> bool:
        return len(self._references) == len(self._recordings)

    def archive(self, parent: str = "") -> None:
        """Store every message, so that the references in the note can be recalled.

        A subagent's go under its `parent` session, so that forgetting that one reaches them.
        """
        times = [time for recording in self._recordings for time in recording.times if time]
        with Engine(project=self._project) as engine:
            sessions = [recording.id for recording in self._recordings]
            self._notes += saved_notes(engine.store, self._project, sessions, since=min(times, default=0))
            for recording in self._recordings:
                ref = engine.archive(recording.request, parent or recording.id)
                self._references.append(f"every message of session {recording.id}: ref={ref}")

    def _note(self, max_chars: int, **header: str) -> str:
        notes = list(dict.fromkeys(self._notes))
        return resume_note(
            self._state, max_chars=max(max_chars, 0), notes=notes, references=self._references, **header
        )

    def resume_note(self, max_chars: int) -> str:
        return _within(max_chars, self._note)

    def handoff(self, max_chars: int) -> str:
        title = f"{MARK} hand-off for {one_line(self._project, _LINE_CHARS)}]"
        after = _checks_text(self._state.facts) + CLOSING + "\n"
        return _within(max_chars, lambda room: self._note(room - len(after), header=title) + after)
