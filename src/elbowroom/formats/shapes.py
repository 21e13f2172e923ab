"""Every kind of block and item in the providers' SDKs, and how each is counted, paired and carried.

The codecs and `carry` work from these tables. A test walks the types of the installed SDKs and fails for any
that is missing here. A kind that is not listed is passed on untouched, and counted as JSON.
"""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple

from elbowroom.conversation import Role


class Counted(Enum):
    TEXT = auto()
    CALL = auto()  # by its name and arguments
    RESULT = auto()  # by what it holds
    THINKING = auto()  # by its text, or else by the size of its encrypted form
    IMAGE = auto()  # by its pixels
    DOCUMENT = auto()  # by its pages
    SOUND = auto()  # by its length
    JSON = auto()  # by its JSON, with any file in it counted as that file


class Paired(Enum):
    NO = auto()
    CALL = auto()  # the client answers it, and `pairing` mends a missing answer
    RESULT = auto()
    OPENS = auto()  # its other half comes later, and neither is ever moved or made up
    CLOSES = auto()


class Carried(Enum):
    """What becomes of it when its turn is folded. The archive keeps it in every case."""

    DIGEST = auto()  # the digest quotes or lists it
    NEVER = auto()  # it is bound to the turns before it, or holds only for its own moment
    WHILE_OPEN = auto()  # it is sent again for as long as a later message refers to it, or still may
    WITH_PAIR = auto()  # it is sent again, with its other half
    NEWEST = auto()  # the newest with the same key is sent again
    SETTING = auto()  # it is repeated after the digest, as system messages are
    FIRST = auto()  # it is sent before the digest, since the provider reads nothing ahead of it
    LOADED = auto()  # the tools that it names are no longer deferred
    ATTACHED = auto()  # it joins the digest's message


class Shape(NamedTuple):
    counted: Counted = Counted.JSON
    paired: Paired = Paired.NO
    carried: Carried = Carried.DIGEST
    key: str = ""  # the field that names its pair or, for `NEWEST`, its subject
    role: Role = "assistant"  # of an item; a block has the role of its message
    arguments: str = ""  # the field that holds a call's arguments
    needs_id: bool = False  # an item that cannot leave out its id, and so is refused without its reasoning


UNKNOWN = Shape()

_TEXT, _IMAGE, _DOCUMENT = Shape(Counted.TEXT), Shape(Counted.IMAGE), Shape(Counted.DOCUMENT)
_THINKING = Shape(Counted.THINKING, carried=Carried.NEVER)
_SERVER_CALL = Shape(paired=Paired.OPENS, carried=Carried.WHILE_OPEN, key="id")
_SERVER_RESULT = Shape(paired=Paired.CLOSES, key="tool_use_id")

# The blocks of a message's content, or of a tool's result, in any of the three APIs.
BLOCKS = {
    "text": _TEXT,
    "input_text": _TEXT,
    "output_text": _TEXT,
    "refusal": Shape(),
    "search_result": Shape(),
    "browser_state": Shape(),
    "encrypted_content": Shape(),
    "image": _IMAGE,
    "image_url": _IMAGE,
    "input_image": _IMAGE,
    "computer_screenshot": _IMAGE,
    "document": _DOCUMENT,
    "file": _DOCUMENT,
    "input_file": _DOCUMENT,
    "input_audio": Shape(Counted.SOUND),
    "input_video_reference": Shape(carried=Carried.ATTACHED),
    "container_upload": Shape(carried=Carried.ATTACHED),
    "thinking": _THINKING,
    "redacted_thinking": _THINKING,
    "fallback": Shape(carried=Carried.NEVER),
    "tool_use": Shape(Counted.CALL, Paired.CALL, Carried.WHILE_OPEN, "id", arguments="input"),
    "tool_result": Shape(Counted.RESULT, Paired.RESULT, Carried.WHILE_OPEN, "tool_use_id"),
    "server_tool_use": _SERVER_CALL,
    "mcp_tool_use": _SERVER_CALL,
    "advisor_tool_result": _SERVER_RESULT,
    "bash_code_execution_tool_result": _SERVER_RESULT,
    "code_execution_tool_result": _SERVER_RESULT,
    "mcp_tool_result": _SERVER_RESULT,
    "text_editor_code_execution_tool_result": _SERVER_RESULT,
    "web_fetch_tool_result": _SERVER_RESULT,
    "web_search_tool_result": _SERVER_RESULT,
    "tool_search_tool_result": _SERVER_RESULT._replace(carried=Carried.LOADED),
    "tool_reference": Shape(carried=Carried.LOADED),
    "tool_addition": Shape(carried=Carried.SETTING),
    "tool_removal": Shape(carried=Carried.SETTING),
    "mcp_tool_listing": Shape(carried=Carried.NEWEST, key="mcp_server_name"),
    "compaction": Shape(carried=Carried.FIRST),
}


def _call(arguments: str, *, needs_id: bool = False) -> Shape:
    return Shape(Counted.CALL, Paired.CALL, Carried.WHILE_OPEN, "call_id", "assistant", arguments, needs_id)


_OUTPUT = Shape(Counted.RESULT, Paired.RESULT, key="call_id", role="tool")
_OPENS = Shape(paired=Paired.OPENS, carried=Carried.WHILE_OPEN, key="call_id", needs_id=True)
_CLOSES = Shape(paired=Paired.CLOSES, key="call_id")
_HOSTED = Shape(needs_id=True)  # a call and its result in one
_SETTING = Shape(carried=Carried.SETTING, role="system")

# The items of a Responses request.
ITEMS = {
    "message": _TEXT,
    "agent_message": Shape(),
    "item_reference": Shape(),
    "reasoning": _THINKING,
    "function_call": _call("arguments"),
    "function_call_output": _OUTPUT,
    "custom_tool_call": _call("input"),
    "custom_tool_call_output": _OUTPUT,
    "local_shell_call": _call("action", needs_id=True),
    "local_shell_call_output": _OUTPUT,
    "shell_call": _call("action"),
    "shell_call_output": _OUTPUT,
    "computer_call": _call("action", needs_id=True),
    "computer_call_output": _OUTPUT,
    "apply_patch_call": _call("operation"),
    "apply_patch_call_output": _OUTPUT,
    "program": _OPENS,
    "program_output": _CLOSES,
    "clock_call": _OPENS,
    "clock_call_output": _CLOSES,
    "multi_agent_call": _OPENS._replace(needs_id=False),
    "multi_agent_call_output": _CLOSES,
    "video_metadata_call": _OPENS,
    "video_metadata_call_output": _CLOSES._replace(role="tool"),
    "video_read_call": _OPENS,
    "video_read_call_output": _CLOSES._replace(role="tool"),
    "tool_search_call": _OPENS._replace(needs_id=False),
    "tool_search_output": _CLOSES._replace(carried=Carried.WITH_PAIR, role="tool"),
    "mcp_approval_request": _OPENS._replace(key="id"),
    "mcp_approval_response": Shape(
        paired=Paired.CLOSES, carried=Carried.WHILE_OPEN, key="approval_request_id", role="tool"
    ),
    "mcp_call": _HOSTED._replace(paired=Paired.CLOSES, key="approval_request_id"),
    "mcp_list_tools": Shape(carried=Carried.NEWEST, key="server_label"),
    "code_interpreter_call": _HOSTED,
    "file_search_call": _HOSTED,
    "image_generation_call": _HOSTED,
    "web_search_call": _HOSTED,
    "additional_tools": _SETTING,
    "configuration_update": _SETTING,
    "compaction": _SETTING,
    "compaction_trigger": Shape(carried=Carried.NEVER, role="system"),
    "reasoning_deadline": Shape(carried=Carried.NEWEST),
    "current_time_reminder": Shape(carried=Carried.NEVER),
}


def kinds_counted_as(*ways: Counted) -> tuple[str, ...]:
    return tuple(kind for kind, shape in BLOCKS.items() if shape.counted in ways)
