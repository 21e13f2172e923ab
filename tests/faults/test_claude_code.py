"""Known faults of hooks, shell prefixes and installers, and how a hook bears what breaks around it."""

import ctypes
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from elbowroom import Engine
from elbowroom._base.home import state_path
from elbowroom.cli import main
from elbowroom.hosts.claude_code import hook, payload, statusline
from elbowroom.hosts.claude_code.session import read_session
from elbowroom.tokens import count
from tests.hosts.claude_code.client import (
    Client,
    Shell,
    context,
    failing_log,
    faults,
    replacement,
    serve,
    snapshot,
    told,
)

PROGRAM = [sys.executable, "-m", "elbowroom"]
_DROP_CAPABILITY, _OVERRIDE_MODES = 24, 1


@pytest.fixture
def client(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Client(tmp_path)


def doctor(capsys):
    return main(["doctor"]), capsys.readouterr().out


@pytest.mark.parametrize(
    "command",
    [
        "seq 5000 > f",
        "seq 5000 > f; exit 9",
        "seq 5000 | wc -l",
        "yes | head -1; echo ${PIPESTATUS[0]}",
        "mkdir x && cd x",
        "(sleep 0.1; echo late > f) & wait",
        "sleep 3 > /dev/null 2>&1 & jobs -r | wc -l; kill $!",
        "echo out; echo err >&2; read line; exit $?",
        "env | grep -v -e ^_= -e ^SHLVL= -e PWD= | sort; umask; trap; echo $-",
    ],
)
def test_changed_command(tmp_path, monkeypatch, command):
    monkeypatch.setenv("odd.name-1", "kept")

    def effects(prefixed):
        (folder := tmp_path / str(prefixed)).mkdir()
        status, output, cwd = Shell(tmp_path).run(command, prefixed=prefixed, folder=folder)
        files = {path.name: data for path, data in snapshot(folder).items()}
        return status, output, cwd.replace(str(folder), ""), files

    assert effects(True) == effects(False)


def test_inflated_savings(client):
    log = "".join(f"worker ready, heartbeat {n} " + "." * 950 + "\n" for n in range(11_000))[:10_000_000]
    path = client.transcript.with_suffix("") / "tool-results/out.txt"
    path.parent.mkdir(parents=True)
    path.write_text(failing_log(100) + log)
    client.tool("Bash", {"command": "job"}, {"stdout": log[:30_000], "persistedOutputPath": str(path)})
    with Engine() as engine:
        (event,) = engine.store.events(kinds=["compress"])
    cap = count(path.read_text()[:30_000], "claude-2")
    assert event.data["tokens_before"] <= cap and read_session(client.session).saved_tokens <= cap

    client.bash("pytest -v", failing_log(300))
    saved, recalled = read_session(client.session).saved_tokens, failing_log(50)
    client.tool("mcp__elbowroom__recall", {}, [{"type": "text", "text": recalled}])
    assert read_session(client.session).saved_tokens == saved - count(recalled, "claude-2") > 0
    assert " · saved " in client.status()


def test_assumed_schema(client, monkeypatch):
    client.row("assistant", "An answer with no usage.")
    line = client.status(context_window={"current_usage": None, "used_percentage": None})
    assert "context ? · cost ? · cache ?" in line and "0" not in line
    monkeypatch.setenv("COMPACT_THRESHOLD", "1")
    assert "holds 1 tool calls." in told(client.bash("pytest", "1 passed"))


def test_settings_are_restored(scratch_home, client):
    for name, text in ((".claude/settings.json", '{"model":"opus[1m]"}'), (".codex/config.toml", "a = 1")):
        (scratch_home / name).parent.mkdir()
        (scratch_home / name).write_text(text)
    before = snapshot(scratch_home)
    for host in ("claude-code", "codex"):
        assert main(["install", host]) == 0 and snapshot(scratch_home) != before
        assert main(["uninstall", host]) == 0 and snapshot(scratch_home) == before


@pytest.mark.parametrize("command", ["hook", "statusline"])
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b'{"a\xff', "not valid JSON"),
        (b"[1]", "must be a JSON object"),
        (b"[" * 10**5, "nested"),
    ],
    ids=range(4),
)
def test_empty_or_malformed_input(client, capsys, command, data, cause):
    done = subprocess.run([*PROGRAM, command], input=data, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    status, report = doctor(capsys)
    assert status == 1 and cause in report
    assert main(["doctor", "--clear"]) == 0


def test_huge_input(client, capsys):
    stdin, stdout = io.BytesIO(bytes(payload.MAX_BYTES + 5_000_000)), io.BytesIO()
    hook.serve(stdin, stdout)
    assert stdout.getvalue() == b"" and stdin.read() == b""
    assert "larger than the limit" in doctor(capsys)[1]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_input_as_windows_writes_it(client, encoding):
    client.answer(260_000)
    assert "good moment" in serve(hook, (json.dumps(client.payload("Stop")) + "\r\n").encode(encoding))


def test_half_written_transcript_line(client, capsys):
    client.row("user", "Keep the API stable.")
    client.answer(260_000)
    with open(client.transcript, "a") as file:
        file.write('{"type": "assistant", "message": {"usage": {"input_tokens": 9')
    assert "260k" in told(client.send("Stop"))
    assert "Keep the API stable." in context(client.send("SessionStart", source="compact"))
    status, report = doctor(capsys)
    assert status == 0 and "half-written line" in report


def test_damaged_state(client):
    client.bash("ls")
    Path(state_path("sessions", f"{client.session}.json")).write_bytes(b"\0{")
    client.answer(260_000)
    assert "260k" in told(client.send("Stop")) and "damaged" in faults()[0]


def obeying_modes():
    """Root may write anywhere until it gives that up."""
    if os.geteuid() == 0:
        assert ctypes.CDLL(None).prctl(_DROP_CAPABILITY, _OVERRIDE_MODES, 0, 0, 0) == 0


@pytest.mark.parametrize("whole_home", [False, True])
def test_read_only_store(client, tmp_path, monkeypatch, whole_home):
    def run(*arguments, event=None):
        done = subprocess.run(
            [*PROGRAM, *arguments],
            input=json.dumps(event),
            text=True,
            capture_output=True,
            preexec_fn=obeying_modes,
        )
        return done.returncode, done.stdout

    monkeypatch.setenv("TMPDIR", str(tmp_path))
    client.row("user", "Keep the API stable.")
    assert replacement(client.bash("pytest", failing_log(100)))
    home = Path(os.environ["ELBOWROOM_HOME"])
    for path in [home, *home.rglob("*")] if whole_home else [home / "store.db"]:
        path.chmod(0o500)
    call = {
        "tool_name": "Bash",
        "tool_input": {"command": "pytest tests"},
        "tool_response": {"stdout": failing_log(200)},
    }
    assert run("hook", event=client.payload("PostToolUse", **call)) == (0, "")
    status, output = run("hook", event=client.payload("SessionStart", source="compact"))
    assert status == 0 and "Keep the API stable." in context(json.loads(output))
    status, report = run("doctor")
    assert status == 1 and "compress: the store" in report


def test_twenty_hooks_at_once(client):
    client.answer(260_000)
    hooks = [
        subprocess.Popen([*PROGRAM, "hook"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(20)
    ]
    logs = [failing_log(100 + number) if number % 4 == 0 else "" for number in range(20)]
    for number, process in enumerate(hooks):
        call = {
            "tool_input": {"command": f"pytest -k case{number}"},
            "tool_response": {"stdout": logs[number] or "1 passed in 0.01s"},
        }
        with process.stdin as stdin:
            stdin.write(json.dumps(client.payload("PostToolUse", tool_name="Bash", **call)).encode())
    outputs = []
    for process in hooks:
        with process:
            outputs.append(json.loads(process.stdout.read() or "{}"))
    assert {process.returncode for process in hooks} == {0} and not faults()
    assert read_session(client.session).watcher.phase.calls == 20
    assert sum("good moment" in told(output) for output in outputs) == 1
    assert [bool(replacement(output)) for output in outputs] == list(map(bool, logs))


ANY = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["command", "stdout", "todos", "type", "text", "id", "total_cost_usd"]), inner
        )
    ),
    max_leaves=5,
)
FIELDS = ("tool_input", "tool_response", "model", "context_window", "cost", "prompt", "prompt_cache", "error")


@settings(max_examples=60)
@given(
    st.sampled_from(["PreToolUse", "PostToolUse", "PostToolUseFailure", "UserPromptSubmit", "Stop", "Novel"]),
    st.sampled_from(["Bash", "Edit", "TodoWrite", "TaskUpdate", "WebSearch", "mcp__a__b"]),
    st.dictionaries(st.sampled_from(FIELDS), ANY),
)
def test_fields_of_any_type(client, event, tool, fields):
    message = client.payload(event, tool_name=tool) | fields
    assert isinstance(json.loads(serve(hook, message) or "{}"), dict)
    assert serve(statusline, message).count("\n") == 1
    assert not faults()


def test_an_id_cannot_leave_the_state_folder(client, scratch_home):
    client.send("Stop", session_id="../../../escaped", agent_id="../b")
    assert {path.parent.name for path in scratch_home.rglob("*escaped*")} == {"sessions"}
