"""A conversation as a series of steps, which is how every part of the digest reads it."""

from __future__ import annotations

import re
from collections.abc import Iterator

from msgspec import Struct

from elbowroom._base.references import MARK, REFERENCE, ref_of
from elbowroom.conversation import Call, Message, Result, Text
from elbowroom.conversation.actions import Action, action_of
from elbowroom.conversation.calls import HEADING, CallLog
from elbowroom.conversation.outcomes import Outcome, outcome_of

OPENING = f"{MARK} digest of earlier turns; all of them: ref="
CLOSING = f"\n{MARK} digest ends]"
_ROOT = re.compile(rf"{re.escape(OPENING)}({REFERENCE.pattern})")


def root_of(text: str) -> str | None:
    """The reference to everything that a digest stands for; `None` if the text is no digest."""
    found = _ROOT.match(text)
    return found[1] if found else None


def after_digest(text: str) -> str:
    """What a host has joined to a digest. The last closing counts, since quoted output may hold another."""
    _, closing, rest = text.rpartition(CLOSING)
    return rest.strip() if closing and root_of(text) else ""


# Clients put their own notices into user messages, inside tags.
_NOTICE_TAG = re.compile(
    r"\s*<([\w-]{0,30}(?:reminder|notification|environment|stdout|stderr|caveat|aborted|ide_)[\w-]{0,30})[ >]"
)
# Claude Code sends a skill's text, and word of an interruption, with no tag.
_CLIENT_OPENINGS = ("Base directory for this skill:", "[Request interrupted by user")
# It also wraps what the user types during a tool round in a notice.
_TYPED_MEANWHILE = re.compile(
    r"<system-reminder>\s*The user sent (?:a new|the following) message[^\n]{0,60}:\n"
)
_ENDS_JOB = re.compile(r"kill|stop|cancel", re.IGNORECASE)
_JOB_KEYS = ("session_id", "sessionId", "bash_id", "shell_id", "task_id")


class Step(Struct, frozen=True):
    turn: int  # how many replies the model had begun
    position: int  # of the message in the history


class TextStep(Step, frozen=True):
    speaker: str  # user, assistant or client
    text: str
    ref: str
    answers: str = ""  # what the assistant had just said


class ToolStep(Step, frozen=True):
    call: Call
    action: Action
    result: Result
    outcome: Outcome
    ref: str  # of the result


def speakers(text: str) -> Iterator[tuple[str, str]]:
    """Tell what a person typed from the notices that their client put around it."""
    if text.startswith(MARK):
        joined = after_digest(text)
        yield "client", text[: text.rfind(joined)].strip() if joined else text
        text = joined
    if text.startswith(_CLIENT_OPENINGS):
        yield "client", text
        return
    start = 0
    while (tag := _NOTICE_TAG.match(text, start)) and (end := text.find(f"</{tag[1]}>", start)) >= 0:
        end += len(tag[1]) + 3
        notice = text[start:end].strip()
        yield "user" if _TYPED_MEANWHILE.match(notice) else "client", notice
        start = end
    if text[start:].strip():
        yield "user", text[start:].strip()


def is_typed_meanwhile(message: Message) -> bool:
    """Whether a system message only relays what the user typed during a tool round."""
    return message.role == "system" and _TYPED_MEANWHILE.match(message.text) is not None


def typed_text(message: Message) -> str:
    """What a person typed in a message."""
    texts = [part.text for part in message.parts if isinstance(part, Text)] if message.role == "user" else []
    return "\n".join(said for text in texts for who, said in speakers(text) if who == "user")


class StepReader:
    def __init__(self) -> None:
        self.turn = 0
        self._calls = CallLog()
        self._replying = False
        self._jobs: dict[str, Action] = {}

    def read(self, message: Message, position: int) -> Iterator[TextStep | ToolStep]:
        self._calls.see(message)
        self.turn += message.role == "assistant" and not self._replying
        self._replying = message.role == "assistant"
        for part in message.parts:
            if isinstance(part, Result) and not self._calls.is_typed(part, message):
                if not HEADING.fullmatch(part.text):
                    yield self._did(part, position)
            elif isinstance(part, Text | Result) and part.text.strip():
                ref = ref_of(part.text)
                if message.role == "assistant":
                    yield TextStep(self.turn, position, "assistant", part.text, ref)
                elif message.role == "user" or is_typed_meanwhile(message):
                    yield from (
                        TextStep(self.turn, position, who, text, ref) for who, text in speakers(part.text)
                    )

    def _did(self, result: Result, position: int) -> ToolStep:
        """A call that waits for a running command counts as that command, whose outcome it brings."""
        call = self._calls.call_for(result)
        arguments = call.arguments if isinstance(call.arguments, dict) else {}
        jobs = (self._jobs.get(str(arguments[key])) for key in _JOB_KEYS if key in arguments)
        awaited = (
            None
            if _ENDS_JOB.search(f"{call.name} {arguments.get('action')}")
            else next(filter(None, jobs), None)
        )
        action = awaited or action_of(call)
        outcome = outcome_of(action, result)
        if outcome.job and action.kind == "run":
            self._jobs[outcome.job] = Action("run", (), action.command, action.label)
        return ToolStep(self.turn, position, call, action, result, outcome, ref_of(result.text))
