import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import elbowroom
from elbowroom._base.home import claude_home
from elbowroom.hosts.claude_code.session import STEP_BYTES, Meter
from elbowroom.hosts.claude_code.statusline import FROM_USER_SETTINGS, OWN_LINE_VARIABLE
from elbowroom.settings import settings_path
from tests.hosts.claude_code.client import Client, context, faults, told


def write_settings(text, encoding="utf-8"):
    os.makedirs(os.path.dirname(settings_path()), exist_ok=True)
    with open(settings_path(), "w", encoding=encoding, newline="\r\n") as file:
        file.write(text)


@pytest.mark.parametrize(
    ("model", "window", "variables", "limit"),
    [
        ("claude-opus-5-6", 1_000_000, {}, "367k"),
        ("claude-opus-5-6", None, {}, "367k"),
        ("claude-opus-4-6", None, {}, "167k"),
        ("claude-opus-4-6[1m]", None, {}, "967k"),
        ("claude-opus-4-6", None, {"ANTHROPIC_MODEL": "claude-opus-4-6[1m]"}, "967k"),
        ("claude-opus-4-6", 200_000, {"ECC_CONTEXT_WINDOW_TOKENS": "300000"}, "267k"),
        ("claude-opus-5-6", 1_000_000, {"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "600000"}, "567k"),
        ("claude-opus-5-6", 1_000_000, {"CLAUDE_AUTOCOMPACT_PCT_OVERRIDE": "50"}, "490k"),
        ("claude-opus-5-6", 1_000_000, {"CLAUDE_AUTOCOMPACT_PCT_OVERRIDE": "nan"}, "367k"),
        ("claude-opus-5-6", 1_000_000, {"DISABLE_AUTO_COMPACT": "1"}, "967k"),
    ],
)
def test_the_size_is_set_against_the_point_at_which_the_client_compacts(
    tmp_path, monkeypatch, model, window, variables, limit
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    client = Client(tmp_path, model=model, window=window)
    client.answer(50_000)
    assert f" 50k/{limit}" in client.status()


def test_a_client_that_has_not_compacted_where_expected_gets_the_whole_window(client):
    client.answer(450_000)
    assert "450k/967k · hand-off due" in client.status()


def test_the_clients_settings_choose_the_window(client):
    (client.project / ".claude").mkdir()
    (client.project / ".claude/settings.json").write_text('{"autoCompactWindow": 250000}', "utf-8-sig")
    client.answer(50_000)
    assert " 50k/217k" in client.status()


def test_hooks_learn_a_window_that_only_the_status_line_reveals(client):
    usage = {
        "context_window_size": 1_000_000,
        "current_usage": {"input_tokens": 123_010},
        "used_percentage": 62,
    }
    client.answer(123_010)
    assert " 123k/167k" in client.status(context_window=usage)
    assert "74% of the 167k" in told(client.bash("pytest", "3 passed"))


@pytest.mark.parametrize(
    ("model", "run", "limit"),
    [
        ("claude-opus-5-6", '{"budget": 80000}', "80k"),
        ("claude-opus-5-6", '{"compacts_at": 120000}', "90k"),
        ("claude-haiku-5-5", "{}", "75k"),
    ],
)
def test_under_run_the_status_line_shows_the_proxys_budget(tmp_path, monkeypatch, model, run, limit):
    (tmp_path / "run.json").write_text(run)
    monkeypatch.setenv("ELBOWROOM_RUN", str(tmp_path / "run.json"))
    client = Client(tmp_path, model=model)
    client.answer(30_000)
    assert f" 30k/{limit}" in client.status()


def test_advice_offers_a_compact_line_with_the_next_todo(client):
    todos = [("completed", "Read"), ("pending", "Document it"), ("in_progress", "Wire up\nthe \x1bparser")]
    client.tool("TodoWrite", {"todos": [{"status": s, "content": c} for s, c in todos]}, {})
    client.answer(260_000)
    assert client.edit("a.py") == {} and client.failure("pytest") == {}
    assert client.bash("pytest | tail -1", "1 failed, 2 passed") == {}
    output = client.bash("pytest | tail -1", "3 passed")
    assert told(output).splitlines()[1].startswith("/compact ")
    assert told(output).endswith("Next: Wire up the parser") and "/compact " in context(output)


def test_tasks_name_the_next_step_too(client):
    for number in "12":
        client.tool("TaskCreate", {"subject": f"Step {number}"}, {"task": {"id": number}})
    client.tool("TaskUpdate", {"taskId": "1", "status": "completed"}, {})
    client.answer(260_000)
    assert told(client.bash("git commit -m one")).endswith("Next: Step 2")


def test_stop_never_speaks_to_the_model(client):
    client.answer(260_000)
    assert client.send("Stop").keys() == {"systemMessage"}


def test_a_loop_needs_the_same_result_and_ignores_the_description(client):
    assert not any(client.bash("date", str(second)) for second in range(5))
    calls = [client.tool("Bash", {"command": "ls", "description": str(n)}, {"stdout": "a"}) for n in range(3)]
    assert ["Possible loop" in context(output) for output in calls] == [False, False, True]


def test_cost_comes_from_the_status_line_or_else_the_transcript(client, tmp_path):
    client.status(cost={"total_cost_usd": 12.5})
    output = client.bash("ls")
    assert "$12.50" in told(output) and not context(output)

    write_settings(
        '[models."mine"]\ninput = 1\noutput = 100\ncache_read = 0\ncache_write_5m = 0\ncache_write_1h = 0'
    )
    other = Client(tmp_path, model="mine")
    for output_tokens in (9, 9, 60_000):
        other.answer(70_000, output=output_tokens, id="one answer")
    assert "$6.00" in told(other.bash("ls"))


def test_a_changed_settings_file_takes_effect_at_once(client):
    write_settings("[claude_code]\nscope_files = 2\n", "utf-16")
    assert [bool(client.edit(name)) for name in "abc"] == [False, False, True]
    write_settings("[claude_code]\nscope_warnings = false\nscope_files = 2\n")
    assert not any(client.edit(name) for name in "defghij")
    assert not faults()


def test_a_subagent_has_its_own_budget_and_hands_off(client, monkeypatch):
    monkeypatch.setenv("ELBOWROOM_SUBAGENT_BUDGET_TOKENS", "1000")
    own = client.transcript.with_suffix("") / "subagents/agent-a1.jsonl"
    own.parent.mkdir(parents=True)
    client.answer(340_000)
    client.row("user", "Count the callers.", own)
    client.answer(5_000, output=950, transcript=own)
    output = client.bash("ls", agent_id="a1")
    assert "96% of its budget" in context(output) and "Stop cleanly" in context(output)
    assert "340k" not in told(output)
    with open(told(output).rpartition(" saved in ")[2].removesuffix(".")) as file:
        assert "Count the callers." in file.read()


def test_the_meter_catches_up_in_steps_and_passes_over_huge_lines(client):
    for _ in range(3):
        client.answer(output=5)
        client.row("user", "x" * 3 * STEP_BYTES)
    meter = Meter()
    meter.advance(str(client.transcript))
    assert meter.used_tokens == 15
    for _ in range(15):
        meter.advance(str(client.transcript))
    assert meter.used_tokens == 45 and meter.offset == client.transcript.stat().st_size


def test_the_status_line_shows_stage_cost_and_cache(client, monkeypatch):
    cache = {"warm": True, "expires_at": 2e9, "hit_ratio": 0.84}
    monkeypatch.setattr("time.time", lambda: 2e9 - 240)
    client.answer(260_000)
    line = client.status(cost={"total_cost_usd": 0.14}, prompt_cache=cache)
    assert line == "███████░░░ 71% 260k/367k · compact soon · $0.14 · cache warm 4m 84% hits"
    client.answer(340_000)
    assert "hand-off due · cost ? · cache cold" in client.status(prompt_cache=cache | {"expires_at": 1e9})
    client.bash("ls")
    assert "hand-off saved" in client.status()


def test_the_users_status_line_gets_the_same_input_and_stays_above(client, monkeypatch):
    monkeypatch.setenv(OWN_LINE_VARIABLE, 'grep -o \'"model": "[^"]*\'')
    assert client.status().splitlines()[0] == '"model": "claude-opus-5-6'


@pytest.mark.parametrize(
    "command", ["echo mine", f"{OWN_LINE_VARIABLE}='echo mine' elbowroom statusline", None]
)
def test_a_project_runs_the_line_in_the_settings_of_whoever_uses_it(client, monkeypatch, command):
    if command:
        os.makedirs(claude_home(), exist_ok=True)
        with open(os.path.join(claude_home(), "settings.json"), "w", encoding="utf-8-sig") as file:
            json.dump({"statusLine": {"command": command}}, file)
    monkeypatch.setenv(OWN_LINE_VARIABLE, FROM_USER_SETTINGS)
    assert client.status().splitlines()[:-1] == (["mine"] if command else [])
    assert not faults()


@pytest.mark.parametrize("command", ["hook", "statusline"])
def test_the_frequent_paths_import_nothing_heavy(client, command, monkeypatch):
    # Faults that an earlier run left in the shared temporary folder are not this test's.
    monkeypatch.setattr("tempfile.tempdir", str(client.root))
    write_settings("[claude_code]\nscope_files = 30\n")
    client.answer(260_000)
    client.bash("ls")
    payload = client.payload("PostToolUse", tool_name="Bash", tool_input={"command": "ls"})
    program = f"import sys, elbowroom.cli as c; c.main([{command!r}]); print(*sys.modules, file=sys.stderr)"
    # Without `site`, nothing that other packages load at start-up can pass for the hook's imports.
    monkeypatch.setenv("PYTHONPATH", str(Path(elbowroom.__file__).parents[1]))
    done = subprocess.run(
        [sys.executable, "-S", "-c", program], input=json.dumps(payload), text=True, capture_output=True
    )
    loaded = set(done.stderr.split())
    assert "elbowroom.watch.watcher" in loaded and not faults()
    assert not loaded & {"typing", "msgspec", "sqlite3", "tomllib", "argparse", "subprocess", "hashlib"}


@pytest.mark.parametrize(
    ("command", "is_green"),
    [
        ("pytest", True),
        ("pytest -k 'not refund'", False),
        ("cd ../old && pytest", False),
        ("pytest a.py", False),
    ],
)
def test_only_a_run_of_the_tests_that_failed_turns_them_green(client, command, is_green):
    client.answer(260_000)
    client.bash("pytest -q | tail -1", "4 failed, 20 passed in 1s")
    assert ("the tests pass" in str(client.bash(command, "20 passed in 1s"))) is is_green
