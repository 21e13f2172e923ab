"""Add views to those of understanding.py: a hand-off, and what Claude Code's model gets after a compaction.

    python -m benchmarks.carrying STEP CONVERSATIONS WORK [--view NAME] [--max-chars N] [--source FOLDER]

    handoff      what `elbowroom handoff` prints for a log that ends at the cut: read/VIEW/NAME.txt -> .json
    claude-code  the real client resumes that log and runs /compact. The first run writes its request for a
                 summary: summaries/NAME.ask -> .txt. The second writes the view, from its next request.
    proxy        the same for the proxy's fold, with its request for notes: last-notes/NAME.ask -> .txt

Both writers see the 64k view that is about to be folded. Grade and score with understanding.py. `--source` is
the `src` folder of another release. `claude-code` needs Linux, root and .ci/tools/claude-code.sh.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

from benchmarks.understanding import (
    BUDGET,
    FIELDS,
    as_text,
    cut_of,
    fits,
    read_recordings,
    view_at,
    write,
    write_view,
)
from elbowroom.digest.notes import request_for
from elbowroom.tokens import count
from tests.home import slug
from tests.hosts.claude_code.test_mod import DIGEST, is_summary
from tests.provider import plain_provider
from tests.rig.network import loopback_only
from tests.rig.sandbox import Sandbox, find_client

SESSION = "0f0f0f0f-0000-4000-8000-000000000001"
MODEL = FIELDS["anthropic"]["model"]


def blocks(message):
    """As Claude Code would have logged a message of either format."""
    content = message.get("content") or []
    if message["role"] == "tool":
        return [{"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": content}]
    found = [{"type": "text", "text": content}] if isinstance(content, str) else content
    calls = [
        {
            "type": "tool_use",
            "id": one["id"],
            "name": function["name"],
            "input": json.loads(function["arguments"]),
        }
        for one in message.get("tool_calls") or []
        for function in [one["function"]]
    ]
    return [block for block in (*found, *calls) if "thinking" not in block["type"]]


def write_log(path, messages, project):
    path.parent.mkdir(parents=True, exist_ok=True)
    parent, rows = None, []
    for number, message in enumerate(one for one in messages if one["role"] not in ("system", "developer")):
        role = "assistant" if message["role"] == "assistant" else "user"
        body = {"role": role, "content": blocks(message)}
        if role == "assistant":
            usage = {"input_tokens": BUDGET, "output_tokens": 1}
            body |= {"id": f"msg_{number}", "type": "message", "model": MODEL, "usage": usage}
        link = {"parentUuid": parent, "uuid": (parent := str(uuid.uuid4())), "isSidechain": False}
        time = f"2026-01-01T{number // 3600:02}:{number // 60 % 60:02}:{number % 60:02}.000Z"
        rows.append(
            {
                "type": role,
                **link,
                "sessionId": SESSION,
                "cwd": str(project),
                "timestamp": time,
                "message": body,
            }
        )
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def handoff(name, recording, cut, args):
    with tempfile.TemporaryDirectory() as home:
        write_log(log := Path(home, f"{SESSION}.jsonl"), recording["messages"][:cut], home)
        variables = {"HOME": home, "PATH": os.defpath, "PYTHONPATH": str(args.source), "PYTHONUTF8": "1"}
        size = ["--max-chars", args.max_chars] if args.max_chars else []
        command = [sys.executable, "-m", "elbowroom", "handoff", log, *size]
        return subprocess.run(command, env=variables, capture_output=True, check=True).stdout.decode()


def before_the_fold(recording, cut):
    """The last view that was sent, and what has come since."""
    *_, (length, fitted), _ = fits(recording, cut)
    return as_text([*fitted.request["messages"], *recording["messages"][length:cut]])


def proxy(name, recording, cut, args):
    answer = args.work / "last-notes" / f"{name}.txt"
    if answer.exists():
        return as_text(view_at(recording, cut, answer.read_text()).request["messages"])
    question = request_for(BUDGET, {})
    return write(answer.with_suffix(".ask"), before_the_fold(recording, cut), f"=== user\n{question}")


def claude_code(name, recording, cut, args):
    answer = args.work / "summaries" / f"{name}.txt"
    summary = answer.read_text() if answer.exists() else "<summary>None yet.</summary>"
    with tempfile.TemporaryDirectory() as root, loopback_only():
        box = Sandbox(find_client(), Path(root))
        box.elbowroom("install", "claude-code", "--budget", "67k")
        log = box.config / "projects" / slug(box.project) / f"{SESSION}.jsonl"
        write_log(log, recording["messages"][:cut], box.project)
        with plain_provider(lambda seen: [summary if is_summary(seen) else "Ready."]) as api:
            box.converse(api, ["/compact", "Go on."], "--resume", SESSION, "--model", MODEL)
    [request] = filter(is_summary, api.turns)
    if answer.exists():
        assert DIGEST in api.turns[-1].text, "the compaction got no digest"
        return as_text(api.turns[-1].body["messages"])
    question = [step[-1] for step in request.steps if step[0] == "said" and "TEXT ONLY" in step[-1]][-1]
    return write(answer.with_suffix(".ask"), before_the_fold(recording, cut), f"=== user\n{question}")


STEPS = {"handoff": handoff, "claude-code": claude_code, "proxy": proxy}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=STEPS)
    parser.add_argument("conversations", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--view", help="what to call this view (default: the step)")
    parser.add_argument("--max-chars")
    parser.add_argument("--source", type=Path, default=Path(__file__).parents[1] / "src")
    args = parser.parse_args()
    sizes = []
    for name, recording in read_recordings(args.conversations, args.work).items():
        if view := STEPS[args.step](name, recording, cut_of(args.work, name), args):
            write_view(args.work, args.view or args.step, name, view)
            sizes.append(count(view))
    print(
        f"{sum(sizes) // len(sizes):,} tokens on average; {sizes}" if sizes else "The requests are written."
    )


if __name__ == "__main__":
    main()
