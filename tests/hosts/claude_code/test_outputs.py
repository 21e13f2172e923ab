import io
from pathlib import Path

import pytest

from elbowroom import Engine, compress
from elbowroom._base.references import REFERENCE
from elbowroom.hosts.claude_code import outputs
from elbowroom.hosts.claude_code.rescue import _read, command_in
from tests.hosts.claude_code.client import ENDING, ROOT_CAUSE, Shell, failing_log, faults, replacement

LOG = failing_log(300)


def original(shown):
    with Engine() as engine:
        return engine.recall(REFERENCE.search(shown)[0])


def spill(client, text, name="out.txt"):
    path = client.transcript.with_suffix("") / "tool-results" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return str(path)


@pytest.mark.parametrize(
    ("command", "exact"),
    [
        ("cd api && sed -n 1,300p 'a.py'", True),
        ("cat a.go", True),
        ("cat run.log", False),
        ("pytest a.py", False),
    ],
)
def test_printed_source_stays_exact(client, command, exact):
    assert (client.bash(command, LOG) == {}) is exact


def test_a_bash_result_keeps_its_shape_and_can_be_recalled(client):
    short = replacement(client.bash("pytest -v", LOG))
    assert short.keys() == {"stdout", "stderr", "interrupted"}
    assert ROOT_CAUSE in short["stdout"] and len(short["stdout"]) < len(LOG) / 5
    assert original(short["stdout"]) == LOG


def test_bytes_that_are_not_utf8_are_archived_exactly_and_shown_safely(client, tmp_path):
    data = "Windows\n".encode("utf-16") + LOG.encode() + b"error: caf\xe9\n"
    path = spill(client, "")
    Path(path).write_bytes(data)
    spilled = client.tool("Bash", {"command": "./job"}, {"stdout": "", "persistedOutputPath": path})
    rescued = Shell(tmp_path).run(f"sh -c 'cat < {path}'; exit 1", session=client.session)[1]
    for shown in (replacement(spilled)["stdout"], rescued):
        assert "error: caf\ufffd" in shown and ROOT_CAUSE in shown
        assert original(shown).encode("utf-8", "surrogateescape") == data


def test_the_spill_file_is_read_and_its_path_dropped(client):
    whole = failing_log(1_000)
    response = {
        "stdout": whole[:30_000],
        "persistedOutputPath": spill(client, whole),
        "persistedOutputSize": 1,
    }
    short = replacement(client.tool("Bash", {"command": "pytest"}, response))
    assert short.keys() == {"stdout", "stderr", "interrupted"}
    assert ENDING in short["stdout"] and original(short["stdout"]) == whole


def test_a_path_outside_the_sessions_folder_is_not_read(client, tmp_path):
    (private := tmp_path / "private.txt").write_text(LOG)
    notice = (
        f"Error: result (1 characters) exceeds maximum allowed tokens. Output has been saved to {private}.\n"
    )
    assert client.tool("mcp__demo__fetch", {}, notice) == {}
    assert client.tool("Bash", {"command": "x"}, {"stdout": LOG, "persistedOutputPath": str(private)}) == {}
    inside = notice.replace(str(private), spill(client, LOG))
    assert original(replacement(client.tool("mcp__demo__fetch", {}, inside))) == LOG


def test_only_the_text_of_mcp_and_web_results_changes(client):
    image = {"type": "image", "source": {"data": "A" * 9_000}}
    blocks = replacement(client.tool("mcp__ci__log", {}, [image, {"type": "text", "text": LOG}]))
    assert blocks[0] == image and original(blocks[1]["text"]) == LOG
    page = {"bytes": 1, "code": 200, "codeText": "OK", "result": LOG, "durationMs": 3, "url": "u"}
    short = replacement(client.tool("WebFetch", {"url": "u"}, page))
    assert original(short["result"]) == LOG and short | {"result": LOG} == page


def test_reads_recalls_and_short_forms_are_left_alone(client):
    short = replacement(client.bash("pytest -v", LOG))["stdout"]
    assert client.tool("Read", {}, {"type": "text", "file": {"content": LOG}}) == {}
    assert client.tool("mcp__elbowroom__recall", {}, [{"type": "text", "text": LOG}]) == {}
    assert client.bash("'/my tools/elbowroom' recall er_0", LOG) == {}
    assert client.bash("pytest", short + "\n" + LOG) == {}
    assert not faults()


def test_the_engine_does_not_compress_again_what_a_hook_or_the_prefix_has(client, tmp_path):
    (tmp_path / "log").write_text(
        "".join(f"error: part{n * 7919:x} is {'un' * n}known\n" for n in range(60)) + LOG
    )
    shown = [replacement(client.bash("make", (tmp_path / "log").read_text()))["stdout"]]
    shown.append("Exit code 1\n" + Shell(tmp_path).run("cat log | cat; exit 1")[1])
    messages = [{"role": "user", "content": "Build it."}]
    for number, text in enumerate(shown):
        assert len(text) > compress.SMALL_CHARS and "[elbowroom" in text[:30]
        call = {"type": "tool_use", "id": f"t{number}", "name": "Bash", "input": {"command": "make"}}
        result = {"type": "tool_result", "tool_use_id": call["id"], "content": text}
        messages += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    with Engine() as engine:
        assert engine.fit({"model": client.model, "messages": messages}).request["messages"] == messages


def test_a_subagent_is_told_how_to_recall_from_a_shell(client):
    assert "elbowroom recall REF" in replacement(client.bash("pytest", LOG, agent_id="a1"))["stdout"]


def test_compression_can_be_switched_off(client, monkeypatch, tmp_path):
    monkeypatch.setenv("ELBOWROOM_COMPRESS_OUTPUTS", "off")
    (tmp_path / "log").write_text(LOG)
    assert client.bash("pytest -v", LOG) == {}
    assert Shell(tmp_path).run("cat log; exit 1")[1] == LOG


def test_only_recall_within_the_project_needs_no_permission(client):
    def decision(tool, **arguments):
        output = client.send("PreToolUse", tool_name=tool, tool_input=arguments)
        return output.get("hookSpecificOutput", {}).get("permissionDecision")

    assert decision("mcp__elbowroom__search", query="a") == "allow"
    assert decision("mcp__elbowroom__search", query="a", all_projects=True) is None
    assert decision("mcp__elbowroom_two__recall") is None
    assert decision("mcp__elbowroom__run", command="ls") is None
    assert decision("mcp__elbowroom__other__recall") is None
    assert decision("Bash", command="ls") is None


def test_the_prefix_leaves_a_background_commands_output_alone(client, tmp_path):
    (tmp_path / "log").write_text(LOG)
    call = {
        "tool_name": "Bash",
        "tool_input": {"command": "x", "run_in_background": True},
        "tool_use_id": "t",
    }

    def output(task):
        return Shell(tmp_path).run("cat log | cat; exit 1", task=task, session=client.session)[1]

    client.send("PreToolUse", **call)
    assert output("b1") == LOG
    client.send("PostToolUse", **call, tool_response={"backgroundTaskId": "b1"})
    assert output("b1") == LOG
    assert original(output("b2")) == LOG


def test_of_a_log_past_the_limit_both_ends_are_kept_and_the_gap_is_stated():
    data = b"start\n" + b"x" * outputs.MAX_FILE_BYTES + b"\nend"
    text = _read(io.BytesIO(data), len(data)).decode()
    assert text.startswith("start") and text.endswith("end")
    assert f"{outputs.MAX_FILE_BYTES // 2 + 10:,} bytes here were not kept" in text


def test_the_prefix_runs_commands_when_elbowroom_is_gone(tmp_path):
    shell = Shell(tmp_path, python="/no/such/python")
    assert shell.run("echo out; exit 4")[:2] == (4, "out\n")


@pytest.mark.parametrize(
    ("script", "command"),
    [
        (
            """a && { 'eval' 'x'; } && eval 'echo '"'"'a && eval b'"'"'' < /dev/null && pwd -P""",
            "echo 'a && eval b'",
        ),
        ("a && eval 'unclosed", ""),
    ],
)
def test_the_models_command_is_found_in_the_script(script, command):
    assert command_in(script) == command
