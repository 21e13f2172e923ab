"""The real Claude Code client against the scripted API."""

import json
import re
import shutil
from pathlib import Path

import pytest

from elbowroom._base.references import REFERENCE
from elbowroom.hosts.claude_code.client import compaction_point
from elbowroom.hosts.claude_code.registration import PLUGIN
from elbowroom.tokens import count
from tests.home import stored_events
from tests.hosts.claude_code.client import ENDING, ROOT_CAUSE, failing_log
from tests.provider import Reply, call, plain_provider, script
from tests.rig import hook_probe, mcp_server
from tests.rig.sandbox import ELBOWROOM

pytestmark = pytest.mark.slow

INSTRUCTION = "Never touch the billing module, and name every branch after a river."
BASH = ("--allowedTools", "Bash")
WITH_ELBOWROOM = {"PATH": f"{ELBOWROOM.parent}:/usr/bin:/bin"}


def bash(command, **more):
    return [call("Bash", command=command, **more)]


def said(seen):
    return json.dumps(seen.body["messages"], ensure_ascii=False)


def events(box, kind):
    return stored_events(box.home / ".elbowroom/store.db", kinds=[kind])


def assert_no_fault(box):
    log = box.home / ".elbowroom/claude-code/faults.jsonl"
    assert not log.exists(), log.read_text()


def then_recall(first, tool="mcp__elbowroom__recall", **arguments):
    """Make one call, then recall from the reference that its result gives."""

    def respond(request):
        results = request.results
        if len(results) == 1:
            return [call(tool, ref=REFERENCE.search(results[0])[0], **arguments)]
        return ["done"] if results else first

    return respond


def test_a_2_mb_failing_log_arrives_short_and_a_cut_line_is_recalled(installed):
    log = installed.write("project/log.txt", failing_log())
    assert log.stat().st_size > 2_000_000
    with plain_provider(then_recall(bash("cat log.txt; exit 3"), grep="number_27123 ")) as api:
        installed.run(api, "-p", "run the tests", *BASH)
    shown, recalled = api.turns[-1].results
    assert shown.startswith("Exit code 3\n") and len(shown) < 4_000
    assert ROOT_CAUSE in shown and ENDING in shown
    assert '"is_error": true' in said(api.turns[1])
    assert "test_case_number_27123 " not in shown
    assert "test_module_678.py::test_case_number_27123 PASSED" in recalled
    assert_no_fault(installed)


def test_without_elbowroom_the_client_loses_the_cause_and_the_ending(box):
    box.write("project/log.txt", failing_log())
    with plain_provider(script(bash("cat log.txt; exit 3"))) as api:
        box.run(api, "-p", "run the tests", *BASH)
    (shown,) = api.turns[-1].results
    assert ROOT_CAUSE not in shown and ENDING not in shown


def test_spilled_bash_and_mcp_results_and_web_results_are_compressed(installed):
    installed.write("project/log.txt", failing_log())
    installed.write("project/job.sh", "cat log.txt")
    demo = {"command": "python3", "args": [mcp_server.__file__]}
    installed.write("project/.mcp.json", {"mcpServers": {"demo": demo}})
    installed.write("project/short.txt", failing_log(300))
    emit = [[call("mcp__demo__emit0", file=name)] for name in ("short.txt", "log.txt")]
    turns = script(bash("sh job.sh"), *emit, [call("WebSearch", query="build logs")])

    def respond(request):
        is_search = all(tool["name"] != "Bash" for tool in request.body["tools"])
        return [failing_log(400)] if is_search else turns(request)

    with plain_provider(respond) as api:
        installed.run(api, "-p", "go", *BASH, "mcp__demo", "WebSearch")
    shell, small, large, web = api.turns[-1].results
    assert ROOT_CAUSE in shell and ENDING in shell and "persisted-output" not in shell
    for result in (shell, small, large, web):
        assert "[elbowroom" in result and len(result) < 5_000
    original = installed.elbowroom("recall", REFERENCE.search(large)[0]).stdout
    assert original.rstrip("\n") == failing_log().rstrip("\n")
    assert_no_fault(installed)


COMMANDS = [
    "seq 20000 > numbers.txt; false",
    "wc -c < numbers.txt",
    "seq 20000 | wc -l",
    "mkdir -p 'a b' && cd 'a b'",
    'basename "$PWD"; cd ..',
    "(sleep 0.2; echo late > late.txt) &",
    "sleep 0.6; cat late.txt",
    "echo out; echo err >&2; exit 7",
    "grep absent numbers.txt",
    "cat <<'X'\n$HOME \"quoted\" `ticks`\nX",
    "sh -c 'kill -TERM $$' 2>/dev/null",
    "set -o | grep -E 'privileged|posix|pipefail'; echo \"$-\"; ls /proc/$$/fd; true",
]


def test_commands_do_the_same_with_the_shell_prefix(box):
    def results():
        with plain_provider(script(*map(bash, COMMANDS), bash("sleep 3; true", timeout=500))) as api:
            box.run(api, "-p", "go", "--dangerously-skip-permissions", env={"IS_SANDBOX": "1"})
        (box.project / "late.txt").unlink()
        return api.turns[-1].results

    *plain, plain_timeout = results()
    box.elbowroom("install", "claude-code")
    *prefixed, prefixed_timeout = results()
    assert prefixed == plain
    assert prefixed[1:3] == ["108894", "20000"] and prefixed[4] == "a b" and prefixed[6] == "late"
    assert prefixed_timeout[:30] == plain_timeout[:30]


def test_permission_rules_still_judge_the_models_command(installed):
    with plain_provider(script(bash("touch allowed"), bash("mkdir refused"))) as api:
        installed.run(api, "-p", "go", "--allowedTools", "Bash(touch:*)", "--permission-mode", "default")
    assert (installed.project / "allowed").exists() and not (installed.project / "refused").exists()


def test_a_deny_rule_beats_the_hooks_leave_to_use_its_tools(installed):
    installed.write("project/.claude/settings.json", {"permissions": {"deny": ["mcp__elbowroom__note"]}})
    calls = [
        call("mcp__elbowroom__note", text="denied"),
        call("mcp__elbowroom__search", query="denied"),
    ]
    with plain_provider(script(*([one] for one in calls))) as api:
        installed.run(api, "-p", "go")
    assert "no hits" in api.turns[-1].results[1] and not events(installed, "note")


def test_behind_the_proxy_an_output_is_compressed_once(installed):
    errors = "".join(f"error: part{n * 7919:x} is {'un' * n}known\n" for n in range(60))
    installed.write("project/log.txt", errors + failing_log(2_000))
    installed.write("project/job.sh", "cat log.txt; exit 1")
    (claude := installed.root / "claude").symlink_to(installed.binary)
    with plain_provider(then_recall(bash("sh job.sh"), lines="67")) as api:
        installed.elbowroom("run", "--", claude, "-p", "go", *BASH, api=api)
    shown, recalled = api.turns[-1].results
    assert len(shown) > 2_000 and "test_case_number_6 " in recalled
    assert len(events(installed, "compress")) == 1 and events(installed, "fit")


def test_a_failing_background_command_keeps_its_whole_output(installed):
    def respond(request):
        results = request.results
        if len(results) == 1:
            return bash(f"sleep 2; grep -c . {re.search(r'/[^ ]+[.]output', results[0])[0]}")
        return ["done"] if results else bash("seq 20000; exit 1", run_in_background=True)

    with plain_provider(respond) as api:
        installed.run(api, "-p", "go", *BASH)
    assert int(api.turns[-1].results[1]) >= 20_000


def test_the_users_own_hooks_still_run_through_the_prefix(box):
    log = box.root / "seen.jsonl"
    command = f"cd / && python3 {hook_probe.__file__} {log}"
    box.write(
        ".claude/settings.json", {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": command}]}]}}
    )
    box.elbowroom("install", "claude-code")
    with plain_provider() as api:
        box.run(api, "-p", "hello")
    assert json.loads(log.read_text())["hook_event_name"] == "Stop"


def forgetful(*replies):
    """A model whose summaries keep nothing."""
    turns = script(*replies)
    return lambda r: ["<summary>Work.</summary>"] if "<summary>" in said(r)[-9000:] else turns(r)


def test_the_first_instruction_and_a_note_survive_compact(installed):
    note = [call("mcp__elbowroom__note", text="The staging port is 8471.")]
    with plain_provider(forgetful(note, bash("echo quartz-finch"))) as api:
        installed.converse(api, [INSTRUCTION, "Now the docs.", "And the tests.", "/compact", "Go on."], *BASH)
    summary_request, after = api.turns[-2:]
    assert "Keep, word for word" in said(summary_request)
    assert INSTRUCTION in said(after) and "staging port is 8471" in said(after)
    assert "[elbowroom digest of" in said(after) and "Work." in said(after)
    assert "quartz-finch" in installed.elbowroom("search", "quartz-finch").stdout
    assert_no_fault(installed)


def test_the_first_instruction_survives_an_automatic_compaction(installed):
    full = Reply([call("Bash", command="true")], usage={"input_tokens": 380_000})
    with plain_provider(forgetful(bash("ls"), bash("pwd"), full)) as api:
        installed.run(api, "-p", INSTRUCTION, *BASH)
    assert "[elbowroom digest of" in said(api.turns[-1]) and INSTRUCTION in said(api.turns[-1])
    assert_no_fault(installed)


def test_the_first_instruction_survives_clear_and_a_second_clear_drops_it(installed):
    prompts = [INSTRUCTION, "/clear", "Go on.", "More.", "/compact", "Last.", "/clear", "/clear", "New task."]
    with plain_provider(forgetful(bash("ls"))) as api:
        installed.converse(api, prompts, *BASH)
        installed.run(api, "-p", "A parallel session.")
    first = {
        prompt: next(said(t) for t in api.turns if prompt in said(t))
        for prompt in [*prompts[2:4], "Last.", "New task.", "A parallel"]
    }
    assert INSTRUCTION in first["Go on."] and first["More."].count("hand-off for") == 1
    assert INSTRUCTION in first["Last."]
    assert INSTRUCTION not in first["New task."] and INSTRUCTION not in first["A parallel"]
    assert_no_fault(installed)


def test_what_is_typed_during_a_turn_survives_clear_and_a_commands_text_is_not_the_users(installed):
    installed.write(".claude/commands/review.md", "Read every changed file twice.")
    with plain_provider(forgetful(bash("sleep 2"))) as api:
        installed.converse(api, ["Start.", "/review", "/clear", "Go on."], *BASH, meanwhile=INSTRUCTION)
    after = said(api.turns[-1])
    assert INSTRUCTION in after and re.search(r"user, turn \d+\\n/review\\n", after)


def test_advice_a_loop_and_a_subagents_budget_reach_the_model(installed):
    installed.write("project/Makefile", "test:\n\t@echo 3 passed\n")
    green = Reply([call("Bash", command="make test")], usage={"input_tokens": 260_000})
    agent = call(
        "Agent", description="d", prompt="sub", subagent_type="general-purpose", run_in_background=False
    )
    # The client writes a reply's usage to its log a moment after the call has begun.
    spent = Reply([call("Bash", command="sleep 1")], usage={"input_tokens": 9_500})
    replies = [bash("ls"), bash("ls"), bash("ls"), [agent], spent, ["stopped"], green]
    with plain_provider(script(*replies)) as api:
        installed.run(
            api, "-p", "Port the parser to Rust.", *BASH, env={"ELBOWROOM_SUBAGENT_BUDGET_TOKENS": "10k"}
        )
    assert "Possible loop" in said(api.turns[3]) and "Possible loop" not in said(api.turns[2])
    assert "Stop cleanly now" in said(api.turns[5])
    assert re.search("the tests pass.*/compact .*Port the parser", said(api.turns[-1]))
    assert len(api.turns) == len(replies) + 1
    assert_no_fault(installed)


def test_all_that_is_resident_stays_under_500_tokens(box):
    def resident():
        with plain_provider() as api:
            box.run(api, "-p", "hello")
        body = api.turns[0].body
        parts = [body["system"], body["tools"], body["messages"]]
        return body, count(json.dumps(parts, ensure_ascii=False), "claude-2")

    _, before = resident()
    box.elbowroom("install", "claude-code")
    body, after = resident()
    assert "mcp__elbowroom__recall" in [tool["name"] for tool in body["tools"]]
    assert 0 < after - before < 500
    print("resident tokens:", after - before)


@pytest.mark.parametrize(
    ("name", "expected"), [("audit", "resident"), ("cost", "tokens"), ("handoff", "## Dialogue")]
)
def test_a_slash_command_brings_its_report(installed, name, expected):
    with plain_provider() as api:
        installed.converse(api, [INSTRUCTION, f"/elbowroom:{name}"])
    asked = json.dumps(api.turns[-1].body["messages"][2:])
    assert expected.lower() in asked.lower() and "!`" not in asked


@pytest.mark.parametrize("scope", ["user", "project", "local"])
def test_uninstall_leaves_the_settings_as_they_were_after_a_session(box, scope):
    mine = '{\r\n\t"statusLine": {"type": "command", "command": "echo mine"},\r\n\t"env": {"A": "é"}\r\n}'
    files = [box.write(name, "") for name in (".claude/settings.json", "project/.claude/settings.json")]
    for path in files:
        path.write_bytes(mine.encode())
    box.write("project/log.txt", failing_log(2_000))
    before = sorted(box.project.rglob("*"))
    box.elbowroom("install", "claude-code", "--scope", scope)
    with plain_provider(then_recall(bash("cat log.txt; exit 1"), lines="7")) as api:
        box.run(api, "-p", "go", *BASH)
    assert "test_case_number_6 " in api.turns[-1].results[1]
    doctor = box.elbowroom("doctor")
    assert doctor.returncode == 0 and doctor.stdout.count("ok     claude-code") == 6, doctor.stdout

    box.elbowroom("uninstall", "claude-code", "--scope", scope)
    assert [path.read_bytes() for path in files] == [mine.encode()] * 2
    assert sorted(box.project.rglob("*")) == before
    assert '"elbowroom"' not in (box.config / ".claude.json").read_text()
    with plain_provider(script(bash("echo still works"))) as api:
        box.run(api, "-p", "go", *BASH)
    assert api.turns[-1].results == ["still works"]
    assert "mcp__elbowroom" not in json.dumps(api.turns[0].body)


def test_the_plugin_is_valid_installs_and_works_alone(box):
    repository = Path(__file__).resolve().parents[3]
    market = box.root / "market"
    for folder in (PLUGIN, repository / ".claude-plugin"):
        shutil.copytree(folder, market / folder.relative_to(repository))
    for folder in (PLUGIN, market):
        assert box.run(None, "plugin", "validate", folder).returncode == 0
    box.run(None, "plugin", "marketplace", "add", market)
    assert box.run(None, "plugin", "install", "elbowroom@elbowroom").returncode == 0
    box.write("project/job.sh", "cat log.txt")
    box.write("project/log.txt", failing_log(2_000))
    tool = "mcp__plugin_elbowroom_elbowroom__recall"
    with plain_provider(then_recall(bash("sh job.sh"), tool, lines="7")) as api:
        box.run(api, "-p", "go", *BASH, env=WITH_ELBOWROOM)
    assert "test_case_number_6 " in api.turns[-1].results[1]
    assert "The plug-in is enabled" in box.elbowroom("install", "claude-code").stdout
    assert box.elbowroom("doctor", env=WITH_ELBOWROOM).returncode == 0


def test_a_hook_runs_once_with_two_scopes_and_the_plugin(installed):
    installed.elbowroom("install", "claude-code", "--scope", "project")
    installed.write("project/job.sh", "cat log.txt")
    installed.write("project/log.txt", failing_log(2_000))
    with plain_provider(script(bash("sh job.sh"))) as api:
        installed.run(api, "-p", "go", "--plugin-dir", PLUGIN, *BASH, env=WITH_ELBOWROOM)
    assert len(events(installed, "compress")) == 1


@pytest.mark.parametrize(
    ("model", "size", "capped", "chosen", "percent"),
    [
        ("claude-opus-5-6", 1_000_000, True, 0, 0),
        ("claude-opus-5-6", 1_000_000, True, 0, 50),
        ("claude-opus-5-6", 1_000_000, True, 200_000, 50),
        ("claude-opus-5-6", 1_000_000, True, 50_000, 0),
        ("claude-opus-4-6", 200_000, False, 0, 0),
    ],
)
def test_the_client_compacts_where_elbowroom_expects(box, model, size, capped, chosen, percent):
    env = {"CLAUDE_CODE_AUTO_COMPACT_WINDOW": chosen, "CLAUDE_AUTOCOMPACT_PCT_OVERRIDE": percent}

    def compacts(tokens):
        full = Reply([call("Bash", command="true")], usage={"input_tokens": tokens})
        with plain_provider(script(bash("true"), full)) as api:
            box.run(api, "-p", "go", "--model", model, *BASH, env={k: str(v) for k, v in env.items() if v})
        return len(api.turns) > 3

    point = compaction_point(size, chosen, percent, capped=capped)
    assert compacts(point + 1_000) and not compacts(point - 1_000)
