import io
import json

import pytest

from elbowroom.audit import fix
from elbowroom.audit.components import Switch
from elbowroom.errors import BadInput
from tests.audit import setups
from tests.audit.scratch import attachment, call
from tests.audit.setups import SETTINGS, agent, marketplace, plugin_root, server, skill

LOCAL = "project/.claude/settings.local.json"


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def fixed(project, *arguments):
    project.audit("--fix", "--yes", *arguments)
    return json.loads(project.local.read_bytes()) if project.local.exists() else {}


def test_the_fix_uses_the_switch_that_works_for_each_kind(project):
    project.write({"project/app.py": "", "project/.claude/rules/java [old].md": "Use tabs."})
    project.write(
        agent("spare"), skill("idle"), skill("rust-tips"), {"project/.claude/commands/hi.md": "Hi."}
    )
    project.write(marketplace("kit"), skill("s", root=plugin_root("kit")))
    project.write(
        {"project/.mcp.json": {"mcpServers": {"a": server(), "unseen": server(), "elbowroom": server()}}}
    )
    project.write(
        {".claude/.claude.json": {"mcpServers": {"b": server()}}, SETTINGS: {"disableBundledSkills": True}}
    )
    project.log_session(
        attachment("deferred_tools_delta", addedNames=["mcp__a__x", "mcp__b__x", "mcp__elbowroom__x"])
    )
    before = project.audit()
    assert fixed(project) == {
        "claudeMdExcludes": [f"{project.path.as_posix()}/.claude/rules/java ?old?.md"],
        "permissions": {"deny": ["Agent(spare)"]},
        "skillOverrides": {
            "idle": "name-only",
            "rust-tips": "user-invocable-only",
            "hi": "user-invocable-only",
        },
        "enabledPlugins": {"kit@shop": False},
        "disabledMcpjsonServers": ["a"],
        "deniedMcpServers": [{"serverName": "b"}],
        "disableBundledSkills": False,
    }
    after = project.audit()
    assert before["resident_chars"] - after["resident_chars"] == before["fix"]["saves_chars"] > 11_000
    assert after["fix"]["switches"] == 0


def test_a_rule_is_excluded_only_if_none_of_it_is_lost(project):
    page = setups.Writer(0).page(20)
    project.write({"project/CLAUDE.md": page, "project/.claude/rules/same.md": page})
    project.write({"project/.claude/rules/more.md": f"{page}\nNo tabs."})
    assert [path.rpartition("/")[2] for path in fixed(project)["claudeMdExcludes"]] == ["same.md"]


PAGE = setups.Writer(0).page(20)
RULES = "project/.claude/rules"


@pytest.mark.parametrize(
    ("files", "excluded", "reason"),
    [
        ({f"{RULES}/java.md": PAGE, f"{RULES}/python.md": PAGE}, ["java.md"], "no other copy"),
        ({f"{RULES}/java.md": "See @../../team.md", "project/team.md": PAGE}, [], "team.md would be lost"),
        ({f"{RULES}/java(1).md": "Use tabs.", f"{RULES}/java-1-.md": PAGE}, [], "java-1-.md would be lost"),
        (skill("twin", body=PAGE) | agent("spare", body=PAGE), [], "no other copy"),
    ],
    ids=[
        "a copy of a foreign rule",
        "an import",
        "a pattern that matches more",
        "a skill like a denied agent",
    ],
)
def test_a_switch_that_would_lose_something_else_is_left_out(project, files, excluded, reason):
    project.write({"project/app.py": ""}, files)
    keep = "--keep", "*java-1-*"
    [spared] = project.audit(*keep)["fix"]["spared"]
    assert reason in spared["detail"] and reason in project.run("--fix", "--dry-run", *keep)[1]
    settings = fixed(project, *keep)
    assert [path.rpartition("/")[2] for path in settings.get("claudeMdExcludes", [])] == excluded
    assert "skillOverrides" not in settings


def test_the_same_lines_under_another_heading_are_no_copy(project):
    lines = "- run the migrations on the shared database\n- push straight to the release branch"
    project.write({"project/CLAUDE.md": f"## In staging\n{lines}", f"{RULES}/a.md": f"## Never\n{lines}"})
    assert fixed(project) == {}


def test_a_fix_pushes_no_description_out_of_a_full_list(project, monkeypatch):
    project.write(skill("m-long", "word " * 100), skill("z-short", "word " * 10))
    project.write(skill("idle", "word " * 20))
    keep, spared = ("--keep", "*-*"), 0
    for budget in range(5000, 7400, 40):
        monkeypatch.setenv("SLASH_COMMAND_TOOL_CHAR_BUDGET", str(budget))
        fix = project.audit(*keep)["fix"]
        assert fix["descriptions_lost"] == 0
        spared += len(fix["spared"])
    assert spared


def test_a_nested_worktree_keeps_its_only_copy_of_a_rule(project):
    outer = project.path
    project.write(setups.nested_worktree())
    size = project.audit()["resident_chars"]
    project.path = outer / ".claude/worktrees/fix"
    assert project.audit()["resident_chars"] == pytest.approx(size, abs=100)
    assert "claudeMdExcludes" not in project.audit("--fix", "--dry-run")["diff"]


def test_a_plugin_with_hooks_stays_on(project):
    hooks = {"Stop": [{"hooks": [{"type": "command", "command": "guard"}]}]}
    project.write(marketplace("kit"), skill("s", root=plugin_root("kit")))
    project.write({f"{plugin_root('kit')}/hooks/hooks.json": {"hooks": hooks}})
    assert fixed(project) == {}


def test_a_built_in_tool_is_denied_only_after_many_sessions_without_it(project):
    for n in range(9):
        project.log_session(name=str(n))
    assert fixed(project) == {}
    project.log_session(call("Workflow"))
    assert fixed(project) == {"permissions": {"deny": ["ScheduleWakeup"]}}


@pytest.mark.parametrize(
    ("answer", "options", "applied"),
    [("y\n", (), True), ("n\n", (), False), ("", (), False), ("y\n", ("--dry-run",), False)],
)
def test_the_fix_shows_a_diff_and_asks(project, monkeypatch, answer, options, applied):
    project.write(agent("spare"))
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    status, output, _ = project.run("--fix", *options)
    assert (status, project.local.exists()) == (0, applied)
    assert '+      "Agent(spare)"' in output


@pytest.mark.parametrize("encoding", [None, "utf-8", "utf-8-sig", "utf-16"])
def test_undo_restores_every_byte_one_fix_at_a_time(project, encoding):
    if encoding:
        project.write({LOCAL: '{\r\n\t"permissions": {"deny": ["Bash(rm:*)"]}, "x": "é"}'.encode(encoding)})
    project.write(agent("one"), agent("two"))
    original = snapshot(project.path)
    fixed(project, "--keep", "two")
    halfway = snapshot(project.path)
    assert fixed(project)["permissions"]["deny"][-2:] == ["Agent(one)", "Agent(two)"]
    assert not encoding or '"Agent(two)"]}, "x": "é"}' in project.local.read_bytes().decode(encoding)
    for expected in (halfway, original, original):
        assert project.run("--undo")[0] == 0
        assert snapshot(project.path) == expected


def test_undo_keeps_what_was_edited_since(project):
    project.write(agent("spare"), skill("a"), skill("b"), {LOCAL: {"skillOverrides": {"a": "on"}}})
    settings = fixed(project, "--keep", "none")
    settings["permissions"]["allow"] = ["Bash(ls)"]
    settings["skillOverrides"]["b"] = "off"
    project.write({LOCAL: settings})
    project.run("--undo")
    assert json.loads(project.local.read_text()) == {
        "skillOverrides": {"a": "on", "b": "off"},
        "permissions": {"allow": ["Bash(ls)"]},
    }


@pytest.mark.parametrize(
    "content", ["{oops", "[]", {"permissions": "all"}, setups.Path("../../outside.json")]
)
def test_settings_that_cannot_be_edited_safely_are_left_alone(project, content):
    project.write(agent("spare"), {LOCAL: content, "outside.json": {}})
    before = snapshot(project.home)
    status, _, errors = project.run("--fix", "--yes")
    assert status == 2 and "settings.local.json" in errors
    assert snapshot(project.home) == before


def test_a_file_that_changes_while_the_user_decides_is_not_overwritten(project):
    edit = fix.plan_fix(str(project.path), [Switch(("a",), 1)])
    project.write({LOCAL: {"b": 2}})
    with pytest.raises(BadInput, match="changed after the diff"):
        fix.apply(edit)
    assert json.loads(project.local.read_text()) == {"b": 2}
