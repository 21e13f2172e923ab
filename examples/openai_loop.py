"""A hand-written loop on the OpenAI SDK that stays within 8,000 tokens. Each argument is one turn.

pip install . openai
OPENAI_API_KEY=... python examples/openai_loop.py "Read every file here." "Which is the oddest?"
"""

import json
import sys
import uuid

from openai import OpenAI
from workspace import INSTRUCTIONS, read_file, show_log

from elbowroom import Engine

PATH = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
FUNCTIONS = {"read_file": read_file, "show_log": show_log}

client, engine, session = OpenAI(), Engine(budget=8_000), uuid.uuid4().hex
messages = [{"role": "system", "content": INSTRUCTIONS}]  # the whole history, which is never trimmed
own_tools = [
    {"name": "read_file", "description": read_file.__doc__, "parameters": PATH},
    {"name": "show_log", "description": show_log.__doc__},
]
request = {
    "model": "gpt-6.1-sol",
    "tools": [*({"type": "function", "function": tool} for tool in own_tools), *engine.tools("openai")],
    "messages": messages,
}


def answer(call):
    name, arguments = call.function.name, call.function.arguments
    if name in FUNCTIONS:
        text = FUNCTIONS[name](**json.loads(arguments))
    else:
        text = engine.call_tool(name, arguments, session=session)
    return {"role": "tool", "tool_call_id": call.id, "content": text}


for prompt in sys.argv[1:]:
    new = [{"role": "user", "content": prompt}]
    while new:
        messages += new
        reply = client.chat.completions.create(**engine.fit(request, session).request).choices[0].message
        messages.append(reply.model_dump(exclude_none=True))
        new = [answer(call) for call in reply.tool_calls or ()]
    print(reply.content)
