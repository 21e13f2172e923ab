"""What a model reads in a message that a host spells in its own way, and its spelling in the Chat format."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from elbowroom.conversation import Json, Role

# How pi presents a summary of its own. The digest keeps a text that opens so as a standing order.
HOST_SUMMARY = "The conversation history before this point was compacted into the following summary:\n\n"
# A field of a request's `thinking`. It says that a host's `reasoning_content` stands for signed blocks.
SIGNED = "signed"


class Attachment(NamedTuple):
    """Content other than text: its Chat spelling, which is counted and archived, and the host's object."""

    block: Json
    native: Any


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: str


class Reading(NamedTuple):
    role: Role
    content: Sequence[str | Attachment]
    calls: Sequence[ToolCall] = ()
    thinking: str = ""  # its text or, if that is hidden, its encrypted form
    signed: bool = False  # whether the provider wants the thinking back while its tool round is open
    call_id: str = ""
    failed: bool = False


def image(url: str, native: Any) -> Attachment:
    return Attachment({"type": "image_url", "image_url": {"url": url}}, native)


def tool(name: str, description: str | None, parameters: Any) -> Json:
    function = {"name": name, "description": description or "", "parameters": parameters}
    return {"type": "function", "function": function}


def notice(text: str) -> str:
    """Marks what a host sends in the user's role, so that it is never quoted as the user's words."""
    quoted = text.replace("</system-reminder>", "<\\/system-reminder>")
    return f"<system-reminder>\n{quoted}\n</system-reminder>"


def chat_message(reading: Reading) -> Json:
    pieces = reading.content
    content: str | list[Json]
    if len(pieces) <= 1 and all(isinstance(piece, str) for piece in pieces):
        content = "".join(map(str, pieces))
    else:
        content = [{"type": "text", "text": one} if isinstance(one, str) else {**one.block} for one in pieces]
    message: Json = {"role": reading.role, "content": content}
    if reading.calls:
        message["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in reading.calls
        ]
    if reading.thinking:
        message["reasoning_content"] = reading.thinking
    if reading.role == "tool":
        message["tool_call_id"] = reading.call_id
    if reading.failed:
        message["is_error"] = True
    return message
