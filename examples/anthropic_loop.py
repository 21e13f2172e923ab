"""A hand-written loop on the Anthropic SDK that stays within 12,000 tokens. Each argument is one turn.

pip install . anthropic
ANTHROPIC_API_KEY=... python examples/anthropic_loop.py "Read every file here." "Which is the oddest?"
"""

import sys
import uuid

from anthropic import Anthropic
from workspace import INSTRUCTIONS, read_file, show_log

from elbowroom import Engine

PATH = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
FUNCTIONS = {"read_file": read_file, "show_log": show_log}

client, engine, session = Anthropic(), Engine(budget=12_000), uuid.uuid4().hex
messages = []  # the whole history, which is never trimmed
request = {
    "model": "claude-opus-5-5",
    "max_tokens": 4_096,
    "system": INSTRUCTIONS,
    "tools": [
        {"name": "read_file", "description": read_file.__doc__, "input_schema": PATH},
        {"name": "show_log", "description": show_log.__doc__, "input_schema": {"type": "object"}},
        *engine.tools("anthropic"),
    ],
    "messages": messages,
}


def answer(call):
    if call.name in FUNCTIONS:
        text = FUNCTIONS[call.name](**call.input)
    else:
        text = engine.call_tool(call.name, call.input, session=session)
    return {"type": "tool_result", "tool_use_id": call.id, "content": text}


for prompt in sys.argv[1:]:
    content = prompt
    while content:
        messages.append({"role": "user", "content": content})
        reply = client.messages.create(**engine.fit(request, session).request)
        blocks = [block.model_dump(exclude_none=True) for block in reply.content]
        messages.append({"role": "assistant", "content": blocks})
        content = [answer(block) for block in reply.content if block.type == "tool_use"]
    print("".join(block.text for block in reply.content if block.type == "text"))
