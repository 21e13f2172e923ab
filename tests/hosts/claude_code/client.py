"""A stand-in for the client's side of the hooks: it keeps a transcript and sends events."""

import io
import json
import os
import shlex
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from elbowroom._base.faults import read_faults
from elbowroom.hosts.claude_code import hook, statusline
from elbowroom.hosts.claude_code.registration import prefix_script

ROOT_CAUSE = "E   sqlalchemy.exc.OperationalError: no such column: orders.coupon_id"
ENDING = "===== 1 failed, 31999 passed in 412.07s ====="


def failing_log(cases=32_000):
    lines = [
        f"tests/unit/test_module_{n // 40}.py::test_case_number_{n} PASSED   [{n * 100 // cases:3d}%]"
        for n in range(cases)
    ]
    lines[cases // 2 : cases // 2] = ["tests/unit/test_orders.py::test_checkout FAILED", ROOT_CAUSE]
    return "\n".join([*lines, ENDING]) + "\n"


def serve(module, payload):
    data = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    stdout = io.BytesIO()
    module.serve(io.BytesIO(data), stdout)
    return stdout.getvalue().decode()


def snapshot(folder):
    """Every file's bytes, and None for each folder."""
    return {path: path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}


def faults():
    return [f"{fault['where']}: {fault['error']}" for fault in read_faults()]


class Client:
    def __init__(self, root, project="project", model="claude-opus-5-6", window=1_000_000):
        self.root, self.model, self.window = Path(root), model, window
        self.project = self.root / project
        self.project.mkdir(exist_ok=True)
        self.begin()

    def begin(self):
        self.session = str(uuid.uuid4())
        self.transcript = self.root / "transcripts" / f"{self.session}.jsonl"
        self.transcript.parent.mkdir(exist_ok=True)

    def row(self, kind, content, transcript=None, **message):
        row = {"type": kind, "sessionId": self.session, "cwd": str(self.project), "uuid": str(uuid.uuid4())}
        with open(transcript or self.transcript, "a") as file:
            print(json.dumps({**row, "message": {"role": kind, "content": content, **message}}), file=file)

    def answer(self, tokens=1_000, content="Working.", output=0, **more):
        usage = {"input_tokens": 10, "cache_read_input_tokens": tokens - 10 - output, "output_tokens": output}
        self.row(
            "assistant", content, **{"id": uuid.uuid4().hex, "model": self.model, "usage": usage, **more}
        )

    def record(self, tool, arguments, result, failed=False):
        call = uuid.uuid4().hex
        self.answer(content=[{"type": "tool_use", "id": call, "name": tool, "input": arguments}])
        self.row(
            "user", [{"type": "tool_result", "tool_use_id": call, "content": result, "is_error": failed}]
        )

    def payload(self, event, **fields):
        return {
            "session_id": self.session,
            "transcript_path": str(self.transcript),
            "cwd": str(self.project),
            "hook_event_name": event,
            "model": self.model,
            "context_window": {"context_window_size": self.window},
            **fields,
        }

    def send(self, event, **fields):
        text = serve(hook, self.payload(event, **fields))
        return text if event == "PreCompact" else json.loads(text or "{}")

    def tool(self, name, arguments, response, **fields):
        return self.send(
            "PostToolUse", tool_name=name, tool_input=arguments, tool_response=response, **fields
        )

    def bash(self, command, stdout="", **fields):
        response = {"stdout": stdout, "stderr": "", "interrupted": False}
        return self.tool("Bash", {"command": command}, response, **fields)

    def failure(self, command, error="Exit code 1"):
        return self.send("PostToolUseFailure", tool_name="Bash", tool_input={"command": command}, error=error)

    def edit(self, path):
        return self.tool("Edit", {"file_path": path, "new_string": uuid.uuid4().hex}, {"filePath": path})

    def clear(self):
        self.send("SessionEnd", reason="clear")
        self.begin()
        return self.send("SessionStart", source="clear")

    def status(self, **fields):
        return serve(statusline, self.payload("", **fields)).strip()


def told(output):
    return output.get("systemMessage", "")


def context(output):
    return output.get("hookSpecificOutput", {}).get("additionalContext", "")


def replacement(output):
    return output.get("hookSpecificOutput", {}).get("updatedToolOutput")


class Shell:
    """Runs a command as the client does: wrapped in a script, with a file as its output."""

    def __init__(self, root, python=sys.executable):
        self.root = Path(root)
        self.prefix = self.root / "shell prefix"
        self.prefix.write_text(prefix_script("/bin/bash", python))
        self.prefix.chmod(0o700)

    def run(self, command, *, prefixed=True, task="task", session="", folder=None):
        cwd_file, output = self.root / "cwd", self.root / f"{task}.output"
        cwd_file.write_text("")
        output.write_text("")
        script = f"true && eval {shlex.quote(command)} < /dev/null && pwd -P >| {cwd_file}"
        with open(output, "ab") as file:
            status = subprocess.call(
                [self.prefix, script] if prefixed else ["/bin/bash", "-c", script],
                stdout=file,
                stderr=file,
                cwd=folder or self.root,
                env={**os.environ, "SHELL": "/bin/bash", "CLAUDE_CODE_SESSION_ID": session},
            )
        return status, output.read_text(), cwd_file.read_text()


@pytest.fixture
def client(tmp_path, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    return Client(tmp_path)


@pytest.fixture
def installed(box):
    """The real client, with Elbowroom installed at user scope."""
    assert box.elbowroom("install", "claude-code").returncode == 0
    return box
