"""A conversation as a series of steps, which is how every part of the digest reads it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from msgspec import Struct

from elbowroom._base.references import ref_of
from elbowroom.conversation import Call, Media, Message, Opaque, Result, Text, shell
from elbowroom.conversation.actions import Action, action_of, within
from elbowroom.conversation.calls import HEADING, CallLog
from elbowroom.conversation.outcomes import Outcome, outcome_of
from elbowroom.digest.voices import (
    MID_TURN,
    TASK,
    Speaker,
    Voice,
    is_refusal,
    opens_command,
    voices_in,
    voices_in_block,
    voices_in_result,
)

_ENDS_JOB = re.compile(r"kill|stop|cancel|close", re.IGNORECASE)
_JOB_ENDED = re.compile(
    r'<status>(?:completed|failed|killed)<|Process exited with code|"status": ?"(?:exited|completed)"'
    r"|No (?:task|shell) found|Unknown process"
)
_LEAVES_STASH = re.compile(r"\bgit (?:checkout|switch|commit|pull|rebase|merge)")
_JOB_KEYS = ("session_id", "sessionId", "bash_id", "shell_id", "task_id", "target", "id")


class Step(Struct, frozen=True):
    turn: int  # how many replies the model had begun
    position: int  # of the message in the history
    ref: str  # of the text, of the result, or of the message that holds an attachment


class TextStep(Step, frozen=True):
    speaker: Speaker
    text: str
    name: str = ""  # as in a `Voice`


class ToolStep(Step, frozen=True):
    call: Call
    action: Action
    result: Result
    outcome: Outcome
    job: str = ""  # the id of the background job that the call waits for or stops
    folder: str = ""  # where an earlier `cd` has led, in a shell that stays there
    checked_out: int = 0  # the turn of a checkout of another commit, if no edit has followed it

    @property
    def shows_end(self) -> bool:
        """Whether the result says that a job is over."""
        return not self.outcome.running and _JOB_ENDED.search(self.result.text, 0, 1_000) is not None


class MediaStep(Step, frozen=True):
    media: Media
    source: str  # who attached it, or the call that returned it


def ends_job(call: Call) -> bool:
    action = call.arguments.get("action") if isinstance(call.arguments, dict) else ""
    return _ENDS_JOB.search(f"{call.name} {action}") is not None


class StepReader:
    """`typed` has, for each text that a client's log shows to be the client's, the user's words in it."""

    def __init__(self, typed: Mapping[str, str] | None = None) -> None:
        self.turn = 0
        self.is_subagent = False  # so that the opening words are another agent's
        self._typed = typed or {}
        self._calls = CallLog()
        self._replying = False
        self._command = ""  # the slash command whose prompt comes next
        self._jobs: dict[str, Action] = {}
        self._folder = ""
        self._checked_out = 0
        self._is_stashed = False

    def read(self, message: Message, position: int, ref: str = "") -> Iterator[Step]:
        """`ref` is that of the whole message."""
        self._calls.see(message)
        if message.role == "assistant" and not self._replying:
            self.turn, self._command = self.turn + 1, ""
        self._replying = message.role == "assistant"
        source: str = message.role
        for part in message.parts:
            voices: Iterator[Voice] = iter(())
            if isinstance(part, Media):
                yield MediaStep(self.turn, position, ref, part, source)
                continue
            if isinstance(part, Result) and self._is_output(part, message):
                if HEADING.fullmatch(part.text):
                    continue
                step = self._tool_step(part, position)
                source = step.action.label
                if not is_refusal(part):
                    yield step
                voices = voices_in_result(step.call, part)
            elif isinstance(part, Text | Result) and part.text.strip():
                voices = self._voices(part.text, message)
            elif isinstance(part, Opaque) and message.role != "system":
                voices = voices_in_block(part)
            for voice in voices:
                yield TextStep(self.turn, position, ref_of(part.text), *voice)

    def _is_output(self, result: Result, message: Message) -> bool:
        """What a command of the user's own has printed answers no call."""
        is_users = not result.call_id and result.text.startswith("<bash-stdout>")
        return not is_users and not self._calls.is_typed(result, message)

    def _voices(self, text: str, message: Message) -> Iterator[Voice]:
        if message.role == "assistant":
            yield Voice("assistant", text)
            return
        voices = list(voices_in(text))
        if self._typed.get(text) and all(voice.speaker == "client" for voice in voices):
            voices = [Voice("user", self._typed[text], MID_TURN)]
        for voice in voices:
            if message.role != "user":
                # A fold repeats system messages as they are. Only what they pass on from others is a step.
                if voice.speaker in ("user", "agent") and voice.name:
                    yield voice
            elif voice.speaker == "user" and self._command and not voice.name:
                yield Voice("order", voice.text, f"prompt of /{self._command}")
            elif voice.speaker == "user" and text in self._typed and not voice.name:
                words = self._typed[text]
                other = Voice("client", voice.text) if self.turn else Voice("order", voice.text, TASK)
                yield Voice("user", words) if words else other
            elif not self.turn and (
                voice.speaker == "agent" or (self.is_subagent and voice.speaker == "user")
            ):
                yield Voice("order", voice.text, TASK)
            elif not self.turn and voice.speaker == "client" and voice.text.startswith("<system"):
                yield Voice("order", voice.text, "notice")
            else:
                yield voice
            if voice.speaker != "client":
                self._command = opens_command(text)

    def _tool_step(self, result: Result, position: int) -> ToolStep:
        """A call that waits for a running command counts as that command, whose outcome it brings."""
        call = self._calls.call_for(result)
        arguments = call.arguments if isinstance(call.arguments, dict) else {}
        job = next((str(arguments[key]) for key in _JOB_KEYS if key in arguments), "")
        action = action_of(call)
        if not ends_job(call):
            action = self._jobs.get(job, action)
        outcome = outcome_of(action, result)
        if outcome.job and action.kind == "run":
            self._jobs[outcome.job] = Action("run", (), action.command, action.label)
        steps = shell.steps(action.command)
        stashes = [one for one in steps if shell.git_words(one.pipeline[0])[:1] == ["stash"]]
        if self._is_stashed and outcome.is_check and not stashes and not outcome.running:
            outcome = Outcome(
                False, True, outcome.headline, unknown="it ran on the code without its stashed changes"
            )
        if action.kind in ("edit", "write"):
            self._checked_out = 0
        elif sum(shell.leaves_branch(one.pipeline[0]) for one in steps) == 1 and not outcome.failed:
            self._checked_out = self.turn
        folder = self._follow_shell(action.command, result) if call.name == "Bash" else ""
        ref = ref_of(result.text)
        # An edit, or another use of git, means that the work has gone on without what was stashed.
        if stashes or action.kind in ("edit", "write") or _LEAVES_STASH.search(action.command):
            is_saved = not (outcome.failed or "No local changes" in result.text)
            self._is_stashed = bool(stashes) and stashes[-1].on_other_code and is_saved
        return ToolStep(
            self.turn, position, ref, call, action, result, outcome, job, folder, self._checked_out
        )

    def _follow_shell(self, command: str, result: Result) -> str:
        """Where Claude Code's shell ran a command. It stays where `cd` leads, unless the client says not."""
        before, target = self._folder, shell.folder_of(f"{command};")
        if target and f"/{before}".endswith(f"/{target}"):
            before = before.removesuffix(target).rstrip("/")  # so the shell had not stayed there
        if "Shell cwd was reset" in result.text[-500:] or command.count("cd ") > 1:
            self._folder = ""
        elif target and not re.search(r"\bcd:", result.text[:500]):
            self._folder = within(before, target)
        return before
