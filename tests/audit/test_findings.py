import pytest

from tests.audit.scratch import attachment, call, named
from tests.audit.setups import SETTINGS, Writer, agent, front, marketplace, plugin_root, server, skill

PAGE = Writer(0).page(30)


def needs(project, *arguments):
    return {
        name: (each["bucket"], each["evidence"][0]) for name, each in project.components(*arguments).items()
    }


def test_each_bucket_has_its_evidence(project):
    project.write({"project/CLAUDE.md": "Ask the planner first. 发布前使用审稿。", "project/app.py": ""})
    project.write({"project/.claude/commands/ship.md": "Run the `packer` agent, then review it."})
    project.write(*map(agent, ("planner", "packer", "review", "审稿", "python-critic", "rust-critic")))
    project.write(skill("rows", "Tune a Postgres database."), skill("go-to-market", "Plan a launch."))
    assert needs(project) == {
        "CLAUDE.md": ("always", "applies to every request"),
        "planner": ("always", "named in CLAUDE.md"),
        "审稿": ("always", "named in CLAUDE.md"),
        "packer": ("always", "backs the command ship"),
        "python-critic": ("always", "matches the project's type: Python (app.py)"),
        "rows": ("sometimes", "specific to postgres"),
        "rust-critic": ("rarely", "is for Rust, which this project does not use"),
        "review": ("rarely", "unreferenced"),
        "go-to-market": ("rarely", "unreferenced"),
        "ship": ("rarely", "unreferenced"),
    }


def test_nothing_is_foreign_to_a_project_of_unknown_type(project):
    project.write(agent("rust-critic"))
    assert needs(project) == {"rust-critic": ("sometimes", "specific to Rust")}


def test_a_thin_claude_md_does_not_condemn_a_daily_tool(project):
    project.write({"project/app.py": "", "project/.mcp.json": {"mcpServers": {"notes": server()}}})
    project.write(agent("rust-critic"), skill("tidy"), skill("spare"))
    project.log_session(call("Agent", subagent_type="rust-critic"), call("mcp__notes__find"))
    project.log_session(call("Skill", skill="tidy"), call("Skill", skill="tidy"), directory="/elsewhere")
    assert needs(project) == {
        "rust-critic": ("always", "used 1 time"),
        "tidy": ("always", "used 2 times"),
        "notes": ("always", "used 1 time"),
        "spare": ("rarely", "unreferenced"),
    }
    assert needs(project, "--keep", "sp*")["spare"] == ("always", "kept on request")


@pytest.mark.parametrize(
    ("check", "threshold", "limit", "make"),
    [
        ("long-description", "description_words", 30, lambda n: agent("a", "word " * n)),
        ("long-description", "description_words", 30, lambda n: skill("a", "词语" * n)),
        ("long-agent", "agent_lines", 200, lambda n: agent("a", body="x\n" * (n - 5))),
        ("long-skill", "skill_lines", 400, lambda n: skill("a", body="x\n" * (n - 5))),
        ("long-rule", "rule_lines", 100, lambda n: {"project/.claude/rules/a.md": "x\n" * n}),
        (
            "long-instructions",
            "instruction_lines",
            300,
            lambda n: {"project/CLAUDE.md": "@a.md\n", "project/a.md": "x\n" * (n - 1)},
        ),
        (
            "many-servers",
            "servers",
            10,
            lambda n: {"project/.mcp.json": {"mcpServers": {f"s{i}": server() for i in range(n)}}},
        ),
    ],
)
def test_thresholds_are_exact_and_adjustable(project, check, threshold, limit, make):
    project.write(make(limit))
    assert not project.findings(check)
    project.write(make(limit + 1))
    assert project.findings(check)
    assert not project.findings(check, "--threshold", f"{threshold}={limit + 1}")
    project.write({".elbowroom/settings.toml": f"[audit]\n{threshold} = {limit + 1}"})
    assert not project.findings(check)


def test_a_server_with_many_tools_is_found(project):
    project.write({"project/.mcp.json": {"mcpServers": {"a": server(), "b": server()}}})
    tools = [f"mcp__{name}__t{n}" for name, count in (("a", 20), ("b", 21)) for n in range(count)]
    project.log_session(attachment("deferred_tools_delta", addedNames=tools))
    assert list(map(named, project.findings("many-tools"))) == [["b"]]


def test_servers_that_wrap_a_cli_are_found(project):
    servers = {
        "code": {"command": "npx", "args": ["-y", "@modelcontextprotocol/server-github"]},
        "history": {"command": "uvx", "args": ["mcp-server-git"]},
        "hosting": {"type": "http", "url": "https://mcp.vercel.com"},
        "supabase": {"command": "node"},
        "fetched": {"command": "uvx", "args": ["--from", "git+https://github.com/a/b", "digit-mcp"]},
        "started": {"command": "npm", "args": ["exec", "weather-server"]},
    }
    project.write({"project/.mcp.json": {"mcpServers": servers}})
    found = {
        subject["name"]: subject["detail"]
        for each in project.findings("cli-wrapper")
        for subject in each["subjects"]
    }
    assert found == {"code": "gh", "history": "git", "hosting": "vercel", "supabase": "supabase"}


def test_a_repeated_line_is_reported_without_its_secret(project):
    line = "Log in to the staging database with the password hunter2go first"
    project.write({"project/CLAUDE.md": line, "project/.claude/rules/r.md": line})
    assert project.components()[".claude/rules/r.md"]["repeated_lines"] == [
        line.replace("hunter2go", "[secret]")
    ]


def test_repeats_are_found_with_their_lines(project):
    line = "Never commit secrets to the repository"
    project.write({"project/CLAUDE.md": f"1. {line}.", "project/.claude/rules/r.md": f"- **{line}**\n{PAGE}"})
    project.write(agent("critic", body=PAGE), skill("critique", "Other.", PAGE + "\nMore."), skill("own"))
    assert named(*project.findings("repeated-instructions")) == [".claude/rules/r.md"]
    assert named(*project.findings("skill-repeats-agent")) == ["critique"]
    assert project.components()[".claude/rules/r.md"]["repeated_lines"] == [f"- **{line}**"]


def test_a_hook_registered_twice_is_found(project):
    def hooks(command, matcher="Edit"):
        return {
            "hooks": {
                "PostToolUse": [{"matcher": matcher, "hooks": [{"type": "command", "command": command}]}]
            }
        }

    project.write(
        marketplace("kit"), {f"{plugin_root('kit')}/hooks/hooks.json": hooks("lint ${CLAUDE_PLUGIN_ROOT}/x")}
    )
    project.write({SETTINGS: hooks("lint ./x", matcher="Bash")})
    assert not project.findings("duplicate-hook")
    project.write({SETTINGS: hooks("lint ./x")})
    assert "Both copies run" in project.findings("duplicate-hook")[0]["message"]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({SETTINGS: {"permissions": {"deny": ["Skill(tidy)"]}}}, "leaves it in the list"),
        ({SETTINGS: {"disabledMcpServers": ["a"]}}, "does nothing"),
        ({SETTINGS: {"mcpServers": {"a": server()}}}, "does nothing"),
        ({SETTINGS: {"disableBundledSkills": True}}, "larger"),
        ({SETTINGS: {"claudeMdExcludes": ["docs/a.md"]}}, "matches nothing"),
        ({SETTINGS: {"outputStyle": "Terse"}}, "no such style"),
        ({SETTINGS: {"env": {"CLAUDE_AUTOCOMPACT_PCT_OVERRIDE": "50"}}}, "later"),
        ({SETTINGS: {"env": {"ENABLE_TOOL_SEARCH": "false"}}}, "sent in full"),
        ({SETTINGS: {"statusLine": "x"}}, "whole settings file"),
        ({"project/.claude/rules/r.md": front(globs="a/*")}, "does not scope"),
        ({"project/.mcp.json": {"mcpServers": {"a": server(disabled=True)}}}, "does not stop"),
        ({"project/.claudeignore": "dist"}, "does not read"),
    ],
)
def test_settings_that_mislead_are_found(project, files, words):
    project.write(files)
    (finding,) = (each for each in project.audit()["findings"] if words in each["message"])
    assert finding["path"] == str(project.home / next(iter(files)))


def test_findings_are_ranked_by_resident_tokens_and_not_by_file_size(project):
    project.write({"project/CLAUDE.md": "Use huge.", "project/.claude/rules/r.md": Writer(1).page(150)})
    project.write(skill("huge", body=Writer(2).page(3000)), agent("spare"))
    report = project.audit()
    assert [each["check"] for each in report["findings"]] == ["long-rule", "rarely-needed", "long-skill"]
    assert [each["text"].split()[-1] for each in report["actions"]] == [
        ".claude/rules/r.md.",
        "spare.",
        "huge.",
    ]
    assert report["findings"][2]["saves_tokens"] == 0 < report["findings"][2]["saves_on_use_tokens"]


def test_one_file_is_not_the_subject_of_two_actions(project):
    project.write({"project/app.py": "", "project/.claude/rules/java.md": front(PAGE, globs="a/*")})
    report = project.audit()
    assert (len(report["findings"]), len(report["actions"])) == (2, 1)
