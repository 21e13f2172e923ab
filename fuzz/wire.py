"""Fuzz the wire codecs and all that reads messages, through `fit`: python fuzz/wire.py -max_total_time=180"""

import copy
import json
import sys

import atheris

with atheris.instrument_imports(
    include=["elbowroom.formats", "elbowroom.conversation", "elbowroom.digest", "elbowroom.engine"]
):
    from elbowroom import BudgetError, Engine, InvalidRequest
    from elbowroom.engine import pipeline  # noqa: F401
    from elbowroom.store import open_store

CODE = "\n".join(f"def function_{n}(value):\n    return value + {n}\n" for n in range(25))
TEXTS = [
    *["", " ", "\n", "```", "\0\ud800", "汉字", "a.py", "/x/a.py", "value + 3", CODE, "1\ta\n2\tb\n9\tc"],
    *[
        "a.py:3:    return value + 1\na.py-4-x",
        "+++ b/a.py\n@@ -1,2 +1,3 @@\n a\n+b\n c",
        "Exit code 1\nFAILED x",
    ],
    *[
        "cat a.py",
        "sed -n '3,9p' a.py",
        "grep -n x a.py",
        "git status",
        "cat > a.py <<E\nx\nE",
        "pytest | tail",
    ],
    *[
        "*** Begin Patch\n*** Update File: a.py\n@@\n-a\n+b",
        "<returncode>0</returncode>\n<output>\n",
        '{"output":"x"}',
    ],
    *[
        "<system-reminder>x</system-reminder>",
        "[elbowroom digest of earlier turns; all of them: ref=er_0123456789abcdef",
    ],
]
KEYS = [
    *[
        "type",
        "role",
        "content",
        "text",
        "id",
        "name",
        "input",
        "arguments",
        "output",
        "call_id",
        "tool_use_id",
    ],
    *["tool_calls", "source", "data", "cache_control", "thinking", "command", "file_path", "old_string"],
    *["new_string", "replace_all", "offset", "view_range", "todos", "plan", "edits", "status", "is_error"],
]
WORDS = [
    *[
        "user",
        "assistant",
        "system",
        "tool",
        "function",
        "text",
        "image",
        "document",
        "tool_use",
        "tool_result",
    ],
    *[
        "thinking",
        "reasoning",
        "message",
        "function_call",
        "function_call_output",
        "shell_call",
        "computer_call",
    ],
    *["shell_call_output", "compaction", "custom", "a", "b"],
]
TOOLS = ["Read", "Edit", "Write", "Bash", "TodoWrite", "Grep", "apply_patch", "elbowroom_recall"]


def text(source):
    pieces = (source.PickValueInList(TEXTS) for _ in range(source.ConsumeIntInRange(0, 2)))
    return "".join(pieces) + source.ConsumeUnicode(source.ConsumeIntInRange(0, 2))


def value(source, depth=0):
    kind = source.ConsumeIntInRange(0, 6 if depth < 3 else 4)
    if kind == 5:
        return [value(source, depth + 1) for _ in range(source.ConsumeIntInRange(0, 2))]
    if kind == 6:
        return fields(source, depth + 1)
    if kind < 2:
        return text(source)
    return source.PickValueInList(WORDS if kind < 4 else [None, True, 0, -1, 7, 1.5])


def fields(source, depth=0):
    return {source.PickValueInList(KEYS): value(source, depth) for _ in range(source.ConsumeIntInRange(0, 4))}


def exchange(source, format):
    id_, name, output = source.PickValueInList(["a", "b"]), source.PickValueInList(TOOLS), text(source)
    arguments = {"file_path": "a.py", **fields(source)} if source.ConsumeBool() else {"command": text(source)}
    if format == "anthropic":
        call = {"type": "tool_use", "id": id_, "name": name, "input": arguments}
        result = {"type": "tool_result", "tool_use_id": id_, "content": output}
        return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    function = {"name": name, "arguments": json.dumps(arguments)}
    if format == "openai":
        call = {"role": "assistant", "tool_calls": [{"id": id_, "function": function}]}
        return [call, {"role": "tool", "tool_call_id": id_, "content": output}]
    result = {"type": "function_call_output", "call_id": id_, "output": output}
    return [{"type": "function_call", "call_id": id_, **function}, result]


def damage(source, holder):
    while inner := [
        v for v in (holder.values() if isinstance(holder, dict) else holder) if isinstance(v, dict | list)
    ]:
        if isinstance(holder, dict) and source.ConsumeBool():
            break
        holder = source.PickValueInList(inner)
    if isinstance(holder, dict):
        holder[source.PickValueInList([*holder, *holder, *KEYS])] = value(source)


def check(data):
    source = atheris.FuzzedDataProvider(data)
    format, budget = (
        source.PickValueInList(["anthropic", "openai", "responses"]),
        source.ConsumeIntInRange(40, 900),
    )
    store, history = open_store(":memory:"), [{"role": "user", "content": "Go."}]
    engine = Engine(store, budget, "o200k", summarizer=False)
    try:
        while source.remaining_bytes() and len(history) < 30:
            said = [{"role": source.PickValueInList(WORDS[:3]), "content": text(source)}]
            added = exchange(source, format) if source.ConsumeIntInRange(0, 3) else said
            if not source.ConsumeIntInRange(0, 2):
                damage(source, added)
            history += added[:: source.PickValueInList([1, 1, 1, 1, -1, 2])]
            request = {"input" if format == "responses" else "messages": history}
            before = copy.deepcopy(request)
            fitted = engine.fit(request, format=format, fold=not source.ConsumeIntInRange(0, 9))
            assert fitted.tokens_after <= budget and request == before
            assert (
                Engine(store, budget, "o200k", summarizer=False).fit(request, format=format).request
                == fitted.request
            )
    except (InvalidRequest, BudgetError):
        pass
    finally:
        store.close()


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
