"""Print the digest of a short scripted conversation. It needs no model and stores nothing."""

from elbowroom import Engine

FAILURE = "ValueError: no date\n1 failed, 11 passed in 0.41s"
messages = [{"role": "user", "content": "Make the importer accept empty dates. Do not change the schema."}]


def step(words, tool, arguments, result, failed=False):
    call = {"type": "tool_use", "id": f"call_{len(messages)}", "name": tool, "input": arguments}
    answer = {"type": "tool_result", "tool_use_id": call["id"], "content": result, "is_error": failed}
    messages.append({"role": "assistant", "content": [{"type": "text", "text": words}, call]})
    messages.append({"role": "user", "content": [answer]})


step(
    "A default date is no answer: billing would charge from that day. I will store NULL.",
    "Write",
    {"file_path": "dates.py", "content": "def date_of(text):\n    return parse(text) if text else None"},
    "The file has been written.",
)
step("A date of spaces may still fail.", "Bash", {"command": "pytest -q"}, FAILURE, failed=True)

with Engine(store=":memory:") as engine:
    request = {"model": "claude-opus-5-5", "messages": messages}
    print(engine.compact(request, "example", tokens=2_000, with_latest=False))
