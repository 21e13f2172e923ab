"""A transcript's steps, with the user's words as they typed them and not as the client sent them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

from msgspec import structs

from elbowroom._base.references import MARK, ref_of
from elbowroom.conversation import Message, Text
from elbowroom.digest.steps import StepReader, TextStep, ToolStep

TITLE = f"{MARK} hand-off for "
NEXT_ACTION = "\n# Next action\n"
GO_ON = "Go on with the user's latest request, from where the state above ends."

_SLASH_COMMAND = re.compile(
    r"<command-name>/?([^<]*)</command-name>(?:.*?<command-args>(.*)</command-args>)?", re.DOTALL
)
# What the user does to the session says nothing about the task.
_HOUSEKEEPING = frozenset(
    """agents clear compact config context copy cost doctor effort exit export fast help hooks ide
    login logout mcp memory model permissions plugin rename resume rewind status theme
    usage elbowroom:audit elbowroom:cost elbowroom:handoff""".split()  # noqa: SIM905
)
_BLOCK = re.compile(r"^(`{3,})([^`\n]*)\n(.*?)\n\1$", re.DOTALL | re.MULTILINE)
_REFUSAL = "The user doesn't want to proceed with this tool use."
_REASON = re.compile(r"the user said:\n(.+?)(?:\n\nNote: The user's next message|\Z)", re.DOTALL)


def _in_pasted_handoff(text: str) -> list[str]:
    """The instructions that it carries, and what was typed after it. The rest of it is data."""
    carried = [block[3] for block in _BLOCK.finditer(text) if block[2].startswith("user, turn ")]
    _, heading, rest = _BLOCK.sub("", text).partition(NEXT_ACTION)
    return [*carried, rest.removeprefix(GO_ON).strip() if heading else ""]


def _as_typed(said: TextStep) -> Iterator[TextStep]:
    if said.text.startswith("<command-") and (command := _SLASH_COMMAND.search(said.text)):
        texts = [] if command[1] in _HOUSEKEEPING else [f"/{command[1]} {command[2] or ''}".strip()]
    elif said.text.startswith(TITLE):
        texts = _in_pasted_handoff(said.text)
    else:
        yield said
        return
    yield from (structs.replace(said, speaker="user", text=text) for text in texts if text)


def _unless_refused(did: ToolStep) -> Iterator[TextStep | ToolStep]:
    """A call that the user refused never ran, and the reason that they gave is an instruction."""
    if not (did.result.failed and did.result.text.startswith(_REFUSAL)):
        yield did
    # An MCP server chooses the text of its errors, so it could pose as the user.
    elif not did.call.name.startswith("mcp__") and (reason := _REASON.search(did.result.text)):
        yield TextStep(did.turn, did.position, "user", reason[1].strip(), did.ref)


def steps_as_typed(messages: Sequence[Message], typed: Mapping[str, str]) -> Iterator[TextStep | ToolStep]:
    """`typed` is as in a recording."""
    reader, replaced = StepReader(), set(map(ref_of, typed))
    for position, message in enumerate(messages):
        for step in reader.read(message, position):
            if isinstance(step, ToolStep):
                yield from _unless_refused(step)
            elif step.speaker == "assistant":
                yield step
            elif step.ref not in replaced:
                yield from _as_typed(step)
        for part in message.parts:
            if message.role != "assistant" and isinstance(part, Text) and (words := typed.get(part.text)):
                yield from _as_typed(TextStep(reader.turn, position, "user", words, ref_of(part.text)))
