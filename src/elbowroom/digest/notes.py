"""What the conversation's own model is asked before a fold, and how its answer is kept."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from elbowroom._base.references import MARK

QUESTION_TOKENS = 400  # above its size under any tokenizer
LABEL = "notes by the assistant"

_MOST_WORDS = 1_500
_LEAST_WORDS = 150
_TOKENS_A_WORD = 3  # with names and paths, and some to spare
_ROOM_TOKENS_A_WORD = 40
_BLOCK = re.compile(rf"^## Notes\n(`{{3,}}){LABEL}[^\n]*\n(.*?)\n\1$", re.DOTALL | re.MULTILINE)


class Notes(Struct, frozen=True):
    text: str = ""
    length: int = 0  # of the history that the model had seen


def request_for(room: int, request: Mapping[str, Any]) -> str:
    """The user text that asks for notes. Tools are forbidden in words, as any other way voids the cache."""
    limits = [request.get(key) for key in ("max_tokens", "max_completion_tokens", "max_output_tokens")]
    # An answer that runs into the request's limit is paid for and of no use.
    most = min([_MOST_WORDS, *(limit // _TOKENS_A_WORD for limit in limits if isinstance(limit, int))])
    words = min(max(room // _ROOM_TOKENS_A_WORD, _LEAST_WORDS), most)
    return f"""{MARK}: this is the context manager, not the user. The older turns are about to leave your \
view. Write notes for yourself, so that you can carry on without repeating work or a mistake. Reply with the \
notes alone: call no tool, and do not go on with the task.

The user's messages, the rules, the to-do list and the list of changed files are kept for you, and so are \
some of your own reports. Tool output is not. Write down what you know:
- what you found out, with the evidence: causes, how the code behaves, and exact names, paths and values;
- each decision with its reason, and what was rejected, reversed or left alone on purpose, and why;
- what was tried and failed, and why;
- what is done and how it was checked, what is unfinished or unverified, and the next step.

These notes replace any earlier ones in the digest, so carry over whatever in those still holds. Say only \
what you saw. Use terse bullet points in the user's language, and at most {words} words.]"""


def allows_prose(request: Mapping[str, Any]) -> bool:
    """False if the request makes the model call a tool or follow a schema, so that notes would be wasted."""
    choice = request.get("tool_choice") or request.get("function_call") or "auto"
    if isinstance(choice, dict):
        choice = choice.get("mode") or choice.get("type")
    holders = [request.get("text"), request.get("output_config")]
    shapes = [
        request.get("response_format"),
        *(one.get("format") for one in holders if isinstance(one, dict)),
    ]
    is_shaped = any(isinstance(shape, dict) and shape.get("type") != "text" for shape in shapes)
    return choice in ("auto", "none") and not is_shaped


def focus_note(focus: str | None) -> str:
    """For the digest, from the words that a user typed after a host's command to compact."""
    return f"The user asked to keep this in focus: {focus}" if focus else ""


def notes_in(digest: str) -> str:
    """The notes that a digest carries."""
    found = _BLOCK.search(digest)
    return found[2] if found else ""


def without_thinking(answer: str) -> str:
    """Some local models put their reasoning before the answer."""
    return (
        answer.rpartition("</think>")[2].strip() if answer.lstrip().startswith("<think>") else answer.strip()
    )
