"""Small conversations, in each form that replay and the dashboard read."""

import json
from datetime import UTC, datetime

from elbowroom.models import ModelTable
from elbowroom.replay.playback import Options, replay
from elbowroom.store import open_store
from elbowroom.transcripts import Recording

MODEL = "claude-opus-4-6"
ASK = "Fix the timeout, and never touch the public interface."
START = 1_780_000_000


def exchange(number, output, name="Bash", **arguments):
    call = {"type": "tool_use", "id": f"t{number}", "name": name, "input": arguments}
    result = {"type": "tool_result", "tool_use_id": f"t{number}", "content": output}
    return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]


def source(number, lines=30):
    return "\n".join(f"{n + 1:6}\tvalue = compute({number}, {n}) + offset * {n * 7}" for n in range(lines))


def reads(count, first=0):
    """Reads of about 450 tokens each, which nothing may compress."""
    numbers = range(first, first + count)
    return [m for n in numbers for m in exchange(n, source(n), "Read", file_path=f"/src/{n}")]


def conversation(*parts):
    middle = [message for part in parts for message in part]
    return [{"role": "user", "content": ASK}, *middle, {"role": "assistant", "content": "Done."}]


def passing_tests(count=300):
    lines = [f"tests/test_app.py::test_case_{n} PASSED [{n * 100 // count:3}%]" for n in range(count)]
    return "\n".join(["===== test session starts =====", *lines, f"===== {count} passed in 1.20s ====="])


def play(messages, *, times=(), models=None, store=None, **options):
    recording = Recording("sample", "", {"messages": messages}, list(times))
    return replay(recording, Options(**options), store or open_store(":memory:"), ModelTable(models))


def scores(messages, **options):
    return {score.policy: score for score in play(messages, **options).summary.scores}


def _stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def claude_rows(
    messages, *, session="s1", cwd="/src/app", compact_at=None, prompt_tokens=20_000, start=START
):
    rows = []

    def add(**row):
        about = {"sessionId": session, "cwd": cwd, "timestamp": _stamp(start + 10 * len(rows))}
        parent = rows[-1]["uuid"] if rows else None
        rows.append({"uuid": f"{session}-{len(rows)}", "parentUuid": parent, **about, **row})

    for position, message in enumerate(messages):
        if position == compact_at:
            add(type="system", subtype="compact_boundary")
            add(
                type="user", isCompactSummary=True, message={"role": "user", "content": "So far: files read."}
            )
        if message["role"] == "assistant":
            usage = {"input_tokens": prompt_tokens, "output_tokens": 100} if prompt_tokens else None
            message = {**message, "id": f"msg_{session}_{position}", "model": MODEL, "usage": usage}
        add(type=message["role"], message=message)
    return rows


def codex_rows(count, cwd="/src/tool"):
    items = [{"type": "message", "role": "user", "content": [{"type": "input_text", "text": ASK}]}]
    for n in range(count):
        arguments = json.dumps({"cmd": f"cat /src/{n}"})
        items += [
            {"type": "reasoning", "summary": [], "encrypted_content": "x" * 400},
            {"type": "function_call", "call_id": f"c{n}", "name": "exec_command", "arguments": arguments},
            {"type": "function_call_output", "call_id": f"c{n}", "output": source(n)},
        ]
    items.append(
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
    )
    rows = [
        ("session_meta", {"id": "c1", "cwd": cwd, "base_instructions": {"text": "Be brief."}}),
        ("turn_context", {"model": "gpt-5.4"}),
        *(("response_item", item) for item in items),
    ]
    return [
        {"timestamp": _stamp(START + n), "type": kind, "payload": body} for n, (kind, body) in enumerate(rows)
    ]
