"""Write logs in the shapes that Claude Code and Codex use."""

import itertools
import json
import os
from datetime import UTC, datetime
from pathlib import Path

from tests.home import slug

START = datetime(2026, 7, 1, 12, tzinfo=UTC).timestamp()
DAY = 86_400

# 5 for input, 25 for output, 0.50 for reads, and 6.25 or 10 for writes, in dollars for a million tokens.
OPUS = "claude-opus-4-7"

_numbers = itertools.count()


def stamp(time):
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def usage(input=0, output=0, read=0, write=0, write_1h=0, **more):
    return {
        "input_tokens": input,
        "output_tokens": output,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": write + write_1h,
        "cache_creation": {"ephemeral_5m_input_tokens": write, "ephemeral_1h_input_tokens": write_1h},
        **more,
    }


class Log:
    def __init__(self, path):
        self.path, self.rows, self.time = path, [], START

    def wait(self, seconds):
        self.time += seconds
        return self

    def text(self):
        return "".join(f"{row if isinstance(row, str) else json.dumps(row)}\n" for row in self.rows)

    def raw(self, row):
        self.rows.append(row)
        return self

    def save(self):
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_bytes(self.text().encode())
        return self


class ClaudeLog(Log):
    def __init__(self, session="main", project="/home/dev/app", agent=None):
        name = f"{session}/subagents/agent-{agent}.jsonl" if agent else f"{session}.jsonl"
        super().__init__(Path(os.environ["CLAUDE_CONFIG_DIR"], "projects", slug(project), name))
        self.common = {"sessionId": session, "cwd": project, "isSidechain": bool(agent), "version": "2.1.0"}
        self.last = None

    def row(self, kind, **fields):
        uuid = f"row-{next(_numbers)}"
        self.wait(1)
        link = {"type": kind, "uuid": uuid, "parentUuid": self.last, "timestamp": stamp(self.time)}
        self.last = uuid
        return self.raw(self.common | link | fields)

    def prompt(self, text="", **fields):
        return self.row("user", message={"role": "user", "content": text}, **fields)

    def answer(self, id=None, *, model=OPUS, content=None, row=None, message=None, **counts):
        body = {
            "id": id or f"msg_{next(_numbers)}",
            "role": "assistant",
            "model": model,
            "content": content or [{"type": "text", "text": "ok"}],
            "usage": usage(**counts),
        }
        return self.row("assistant", message=body | (message or {}), **(row or {}))

    def result(self, call_id, content):
        return self.prompt([{"type": "tool_result", "tool_use_id": call_id, "content": content}])

    def tool(self, name, arguments, result, **answer):
        call = {"type": "tool_use", "id": f"toolu_{next(_numbers)}", "name": name, "input": arguments}
        return self.answer(content=[call], **answer).result(call["id"], result)

    def compact(self, summary="summary", **metadata):
        links = {"parentUuid": None, "logicalParentUuid": self.last}
        self.row("system", subtype="compact_boundary", compactMetadata=metadata, **links)
        return self.prompt(summary, isCompactSummary=True)

    def running_total(self, run=1, **models):
        """Each model's value is its input and output so far."""
        totals = {name: {"inputTokens": sums[0], "outputTokens": sums[1]} for name, sums in models.items()}
        return self.raw({"type": "cost-state", "startTime": run, "modelUsage": totals})


class CodexLog(Log):
    def __init__(self, session="thread", project="/home/dev/app", model="gpt-5.5", **meta):
        name = f"rollout-2026-07-01T12-00-00-{session}.jsonl"
        super().__init__(Path(os.environ["CODEX_HOME"], "sessions/2026/07/01", name))
        self.total = {"input_tokens": 0, "cached_input_tokens": 0, "output_tokens": 0}
        self.row("session_meta", id=session, cwd=project, base_instructions={"text": "Be brief."}, **meta)
        self.turn(model)

    def row(self, kind, **payload):
        return self.wait(1).raw({"timestamp": stamp(self.time), "type": kind, "payload": payload})

    def turn(self, model="gpt-5.5"):
        return self.row("turn_context", model=model, turn_id=f"turn-{next(_numbers)}")

    def say(self, role, text):
        kind = "output_text" if role == "assistant" else "input_text"
        return self.row("response_item", type="message", role=role, content=[{"type": kind, "text": text}])

    def command(self, command, output):
        call = {"call_id": f"call_{next(_numbers)}"}
        arguments = json.dumps({"cmd": command})
        self.row("response_item", type="function_call", name="exec_command", arguments=arguments, **call)
        return self.row("response_item", type="function_call_output", output=output, **call)

    def count(self, prompt, cached=0, output=0, response_id=None):
        last = {"input_tokens": prompt, "cached_input_tokens": cached, "output_tokens": output}
        self.total = {key: self.total[key] + last[key] for key in last}
        if response_id:
            self.row("token_usage_record", response_id=response_id, usage=last, thread_token_usage=self.total)
        info = {"total_token_usage": self.total, "last_token_usage": last, "model_context_window": 258_400}
        return self.row("event_msg", type="token_count", info=info)
