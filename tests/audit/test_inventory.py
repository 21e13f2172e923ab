"""What loads and what does not. test_real_client.py holds the same model against the client itself."""

from pathlib import Path

import pytest

from tests.audit import setups
from tests.audit.scratch import attachment
from tests.audit.setups import SETTINGS, agent, front, marketplace, memory_path, plugin_root, server, skill


def test_an_empty_project_adds_nothing(project):
    report = project.audit()
    assert (report["resident_chars"], report["resident_tokens"], report["score"]) == (0, 0, 100)
    assert report["components"] == report["findings"] == report["warnings"] == []


def test_every_scope_is_found_and_the_components_add_up(project):
    project.write(setups.every_scope(project.home), {"managed/CLAUDE.md": "Policy."})
    report, components = project.audit(), project.components()
    assert {name: (each["scope"], each["state"]) for name, each in components.items() if ".md" in name} == {
        "~/managed/CLAUDE.md": ("managed", "resident"),
        "~/.claude/CLAUDE.md": ("user", "resident"),
        "~/notes.md": ("user", "resident"),
        "~/.claude/rules/all.md": ("user", "resident"),
        "~/CLAUDE.md": ("parent", "resident"),
        "CLAUDE.md": ("project", "resident"),
        "a.md": ("project", "resident"),
        "~/far.md": ("project", "not loaded"),
        "AGENTS.md": ("project", "not loaded"),
        "CLAUDE.local.md": ("local", "resident"),
        "src/CLAUDE.md": ("project", "on demand"),
        ".claude/rules/scoped.md": ("project", "on demand"),
        ".claude/rules/python.md": ("project", "resident"),
        ".claude/rules/old.md": ("project", "off"),
        "MEMORY.md": ("local", "resident"),
    }
    assert (components["craft-0"]["scope"], components["helper-0"]["scope"]) == ("user", "project")
    assert (components["Terse"]["state"], components["craft-1"]["state"]) == ("resident", "off")
    for field in ("resident_chars", "resident_tokens"):
        assert report[field] == sum(each[field] for each in report["components"])


def test_only_the_description_of_a_skill_or_agent_is_resident(project):
    body = "Many words here. " * 500
    project.write(skill("s", "Short.", body), agent("a", "Brief.", body, tools="Read"))
    report = project.audit()
    assert report["resident_chars"] == len("- s: Short.\n- a: Brief. (Tools: Read)\n")
    assert report["on_use_tokens"] == report["components"][0]["on_use_tokens"] > 2000


def test_agents_md_is_a_fallback(project):
    project.write({"project/AGENTS.md": "Hello.", ".claude/CLAUDE.md": "Mine."})
    assert project.states()["AGENTS.md"] == "resident"
    project.write({"project/CLAUDE.local.md": "Local."})
    assert project.states()["AGENTS.md"] == "not loaded"


def test_imports_stop_after_four_hops_and_at_denied_files(project):
    project.write({f"project/{n}.md": f"@{n + 1}.md" for n in range(1, 7)})
    project.write({"project/CLAUDE.md": "@1.md @.env", "project/.env": "A=1"})
    project.write({SETTINGS: {"permissions": {"deny": ["Read(./.env)"]}}})
    resident = [name for name, state in project.states().items() if state == "resident"]
    assert resident == ["CLAUDE.md", "1.md", "2.md", "3.md", "4.md"]


@pytest.mark.parametrize(
    ("letter", "options", "described"),
    [("x", (), 211), ("中", (), 106), ("x", ("--model", "claude-sonnet-4-5"), 0)],
)
def test_the_skill_list_has_a_budget_in_columns(project, letter, options, described):
    project.write(*(skill(f"s{n:03}", letter * 100) for n in range(300)))
    (finding,) = project.findings("skill-list-full", *options)
    assert sorted(each["name"] for each in finding["subjects"]) == [f"s{n:03}" for n in range(described, 300)]


def test_a_used_skill_keeps_its_description_first(project):
    project.write(*(skill(name, "x" * 1000) for name in "abc"))
    project.write({SETTINGS: {"env": {"SLASH_COMMAND_TOOL_CHAR_BUDGET": "7600"}}})
    project.write({".claude/.claude.json": {"skillUsage": {"c": {"usageCount": 1, "lastUsedAt": 0}}}})
    assert project.states() == {"a": "name only", "b": "name only", "c": "listed"}


def test_identical_copies_count_once(project):
    project.write(skill("tidy", body="Tidy up. " * 50))
    alone = project.audit()
    project.write(
        *(skill("tidy", body="Tidy up. " * 50, root=root) for root in ("project/.agents", ".claude"))
    )
    report = project.audit()
    assert (report["resident_chars"], report["on_use_tokens"]) == (
        alone["resident_chars"],
        alone["on_use_tokens"],
    )
    assert [len(each["copies"]) for each in report["components"]] == [2]


def test_memory_is_cut_at_its_limits(project):
    project.write({memory_path(project.home): "- note\n" * 250})
    assert "200 of its 250 lines" in project.findings("past-the-cut")[0]["message"]
    project.write({memory_path(project.home): ("中" * 999 + "\n") * 30})
    assert "25 of its 30 lines" in project.findings("past-the-cut")[0]["message"]


def test_plugins_bring_prefixed_components_while_enabled(project):
    root = plugin_root("kit")
    project.write(marketplace("kit"), skill("s", root=root), agent("a", root=root))
    project.write({f"{root}/commands/c.md": "No description.", f"{root}/CLAUDE.md": "Ignored."})
    project.write({f"{root}/.mcp.json": {"db": server()}})
    expected = {"kit:a": "listed", "kit:c": "on demand", "kit:s": "listed", "plugin:kit:db": "deferred"}
    assert project.states() == expected
    project.write({SETTINGS: {"enabledPlugins": {"kit@shop": False}}})
    assert project.states() == {}
    assert project.states("--plugin-dir", project.home / root) == expected


def test_an_unseen_server_is_an_estimate_of_500_tokens_a_tool(project):
    project.write({"project/.mcp.json": {"mcpServers": {"db": server()}}})
    deferred = project.components()["db"]
    assert deferred["estimated"] and deferred["resident_tokens"] < 200 and deferred["on_use_tokens"] == 5000
    project.write({"project/.mcp.json": {"mcpServers": {"db": server(alwaysLoad=True)}}})
    assert project.components()["db"]["resident_tokens"] == 5000


def test_a_server_is_known_from_the_last_transcript(project):
    project.write({"project/.mcp.json": {"mcpServers": {"db": server()}}})
    project.log_session(attachment("deferred_tools_delta", addedNames=["mcp__db__query", "mcp__other__x"]))
    component = project.components()["db"]
    assert component["resident_chars"] == len("mcp__db__query\n")
    assert component["parts"] == [{"name": "mcp__db__query", "tokens": 500}]


def test_each_component_says_what_compaction_does_to_it(project):
    project.write(
        skill("short"), skill("long", body="word after word\n" * 3000), {"project/CLAUDE.md": "Hi."}
    )
    project.write({"project/.claude/rules/r.md": front(paths="src/*")})
    assert {name: each["after_compaction"] for name, each in project.components().items()} == {
        "CLAUDE.md": "reloaded",
        ".claude/rules/r.md": "dropped until a file is read",
        "short": "reloaded",
        "long": "truncated",
    }


def test_codex_has_a_chain_of_its_own(project):
    config = "project_doc_max_bytes = 50\n[mcp_servers.db]\ncommand = 'x'\n[mcp_servers.old]\nenabled = false"
    project.write(
        {".codex/config.toml": config, ".codex/AGENTS.md": "Mine.", "project/CLAUDE.md": "Not for Codex."}
    )
    project.write({"project/AGENTS.md": "Displaced.", "project/AGENTS.override.md": "x" * 80})
    project.write(skill("s", root="project/.agents"))
    assert project.states("--client", "codex") == {
        str(project.home / ".codex/AGENTS.md"): "resident",
        "AGENTS.override.md": "resident",
        "s": "name only",
        "db": "deferred",
        "old": "off",
    }
    assert "50 of its 80 bytes" in project.findings("past-the-cut", "--client", "codex")[0]["message"]


RULE = "project/.claude/rules/bad.md"


@pytest.mark.parametrize(
    ("path", "content", "cause"),
    [
        ("project/.claude/skills/bad/SKILL.md", "---\ndescription: 'open\n---\nBody", "front matter"),
        ("project/.claude/agents/bad.md", "---\ndescription: d\n---\n", "`name`"),
        (RULE, "---\npaths: a\n", "never closed"),
        (RULE, "One.\r\nTwo.\r\n", "CRLF"),
        (RULE, "\ufeffOne.", "byte-order mark"),
        (RULE, "One.".encode("utf-16"), "UTF-16"),
        (RULE, "café".encode("latin-1"), "not valid UTF-8"),
        (RULE, b"\x89PNG\r\n\0\0\xff", "binary"),
        (RULE, b"x" * (5 << 20), "limit"),
        (RULE, Path("bad.md"), "circle"),
        (RULE, Path("gone.md"), "nothing"),
        (RULE, "@bad.md", "cycle"),
        ("project/.claude/rules/规则.md", "@规则.md", "write @./规则.md"),
        ("project/.claude/rules/loop", Path("."), "circle"),
        ("project/.claude/skills/loop", Path("loop"), "circle"),
        ("project/CLAUDE.md/file", "", "not a regular file"),
        (SETTINGS, '{"a": 1,}', "not valid JSON"),
        (SETTINGS, "[]", "object"),
        (SETTINGS, "[" * 100_000, "nested"),
        (SETTINGS, {"skillOverrides": {"good": "off"}, "model": 5}, "ignored as a whole"),
        (SETTINGS, {"claudeMdExcludes": ["{a,b}" * 40]}, "too involved"),
        (SETTINGS, {"enabledPlugins": {"a@b": True}}, "not installed"),
        ("project/.mcp.json", {"mcpServers": {"x": 3}}, "`command`"),
        (".claude/.claude.json", "{", "not valid JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_a_bad_file_is_named_and_the_rest_of_the_report_stands(project, path, content, cause):
    project.write(skill("good", "Fine."), {path: content})
    report = project.audit()
    (warning,) = report["warnings"]
    assert warning.startswith(str(project.home / path.removesuffix("/file"))) and cause in warning
    assert project.components()["good"]["resident_chars"] == len("- good: Fine.\n")


def test_an_unreadable_file_is_named(project, monkeypatch):
    project.write(skill("good"), {RULE: "Secret."})

    # File modes do not stop root, whom CI runs as.
    def guarded(path, mode):
        if path.endswith("bad.md"):
            raise PermissionError(13, "Permission denied")
        return open(path, mode)

    monkeypatch.setattr("elbowroom.audit.files.open", guarded, raising=False)
    assert project.audit()["warnings"] == [f"{project.home / RULE}: cannot be read: Permission denied"]
    assert project.states() == {"good": "listed"}


def test_files_saved_on_windows_give_the_same_tokens_and_score(project):
    files = setups.small(project.home) | {SETTINGS: '{\n"skillOverrides": {"craft-0": "off"}\n}'}
    project.write(files)
    clean = project.audit()
    project.write({path: "\ufeff" + text.replace("\n", "\r\n") for path, text in files.items()})
    saved = project.audit()
    for field in ("resident_tokens", "on_use_tokens", "score", "actions"):
        assert saved[field] == clean[field]
