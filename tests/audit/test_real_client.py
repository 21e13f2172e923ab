"""The audit's model beside the real clients."""

import json
import shutil
from pathlib import Path

import pytest

from tests.audit import setups
from tests.audit.first_request import (
    audit,
    compare,
    empty_request_chars,
    first_request,
    pieces,
    request_chars,
    write_files,
)
from tests.audit.setups import SETTINGS, Writer, agent, front, server, skill
from tests.provider import Reply, call, plain_provider, script
from tests.rig.sandbox import Sandbox

pytestmark = pytest.mark.slow

TOOLS = Path(__file__).resolve().parents[2] / ".tools"
SETUPS = {**setups.WRITTEN, "ecc": setups.kit(TOOLS / "ecc"), "generated": setups.generated(1)}


@pytest.mark.parametrize(
    ("name", "arguments"), [*((name, ()) for name in SETUPS), ("ecc", ("--model", "claude-sonnet-4-5"))]
)
def test_the_size_and_the_promised_saving_hold(box, name, arguments):
    modelled, real, promised, saved = compare(box, SETUPS[name], *arguments)
    assert modelled == pytest.approx(real, rel=0.01)
    assert saved > 0 and promised == pytest.approx(saved, rel=0.02)


class InWorktree(Sandbox):
    @property
    def project(self):
        return self.home / "project/.claude/worktrees/fix"


def test_a_nested_worktree_is_counted_as_the_client_loads_it(box):
    box, files = InWorktree(box.binary, box.root), setups.nested_worktree()
    repository = {name: text for name, text in files.items() if ".git" in name}
    write_files(box.home, repository)
    empty = empty_request_chars(box)
    write_files(box.home, files)
    assert audit(box)["resident_chars"] == pytest.approx(request_chars(box) - empty, rel=0.01)
    assert audit(box, "--fix", "--yes")["applied"]
    assert "".join(first_request(box)).count(files["project/.claude/rules/style.md"].strip()) == 1


def test_undo_gives_the_same_request_back(box):
    write_files(box.home, setups.small(box.home))
    before = first_request(box)
    audit(box, "--fix", "--yes")
    assert first_request(box) != before
    audit(box, "--undo")
    assert first_request(box) == before


def test_the_same_skills_lose_their_description(box):
    write_files(box.home, SETUPS["ecc"](box.home))
    lines = set("\n".join(first_request(box)).split("\n"))
    listed = [each for each in audit(box)["components"] if each["kind"] in ("skill", "command")]
    bare = {line[2:].partition(" (")[0] for line in lines if line.startswith("- ") and ": " not in line}
    expected = {each["name"] for each in listed if each["name"] in bare}
    assert len(expected) > 100
    assert {each["name"] for each in listed if each["state"] == "name only"} == expected


def test_servers_and_hook_output_are_learnt_from_a_transcript(box):
    empty = empty_request_chars(box)
    hook = {"type": "command", "command": f"echo {'hello ' * 500}"}
    files = setups.plugins_and_servers(box.home) | {
        SETTINGS: {"hooks": {"SessionStart": [{"hooks": [hook]}]}}
    }
    write_files(box.home, files)
    real = request_chars(box) - empty
    assert audit(box)["resident_chars"] == pytest.approx(real, rel=0.01)


def test_a_plugin_that_the_client_installed_is_found(box):
    empty = empty_request_chars(box)
    listing = {"name": "shop", "owner": {"name": "shop"}, "plugins": [{"name": "kit", "source": "./kit"}]}
    write_files(
        box.home, {"shop/.claude-plugin/marketplace.json": listing, **Writer(1).library("shop/kit", 3, 9, 3)}
    )
    with plain_provider() as api:
        box.run(api, "plugin", "marketplace", "add", box.home / "shop").check_returncode()
        box.run(api, "plugin", "install", "kit@shop").check_returncode()
    assert audit(box)["resident_chars"] == request_chars(box) - empty > 2000


def test_the_settings_called_ineffective_are_ineffective(box):
    files = {
        **setups.marketplace("kit"),
        **skill("lent", root=setups.plugin_root("kit")),
        **skill("tidy"),
        "project/.claude/rules/r.md": "A rule.",
        "project/.mcp.json": {"mcpServers": {"db": server()}},
    }
    write_files(box.home, files)
    before = request_chars(box)
    settings = {
        "permissions": {"deny": ["Skill(tidy)"]},
        "disabledMcpServers": ["db"],
        "mcpServers": {"more": server()},
        "skillOverrides": {"kit:lent": "off"},
        "claudeMdExcludes": [".claude/rules/r.md"],
    }
    write_files(box.home, {SETTINGS: settings, "project/.claudeignore": "*"})
    write_files(box.home, {"project/.mcp.json": {"mcpServers": {"db": server(disabled=True)}}})
    write_files(box.home, {"project/.claude/rules/r.md": front("A rule.", globs="a/*")})
    assert request_chars(box) == before
    assert sum(each["check"] == "ineffective-setting" for each in audit(box)["findings"]) == 8


def test_compaction_does_what_the_audit_says(box):
    page = Writer(1).page(450)
    files = {
        "project/CLAUDE.md": "ROOT-TEXT",
        **{f"project/{'src/' * n}CLAUDE.md": f"NESTED-{n}" for n in range(1, 7)},
        **{f"project/.claude/rules/{n}.md": front(f"RULE-{n}", paths="src/**") for n in range(6)},
        **agent("critic", "AGENT-TEXT"),
        **skill("short", body=f"{page[:19_000]} SHORT-END"),
        **skill("long", body=f"LONG-START {page[:21_000]} LONG-END"),
    }
    reads = ["src/" * 6 + "a.py", *"bcdefg"]
    write_files(box.home, files | {f"project/{name}": "pass" for name in reads})
    replies = [
        *([call("Read", file_path=str(box.project / name))] for name in reads),
        *([call("Skill", skill=name)] for name in ("short", "long")),
        Reply([call("Bash", command="true")], usage={"input_tokens": 390_000}),
        ["<summary>So far.</summary>"],
    ]
    with plain_provider(script(*replies)) as api:
        box.run(api, "-p", "hello", "--allowedTools", "Read,Skill,Bash")
    before, after = ("".join(pieces(turn.body)) for turn in (api.turns[len(replies) - 2], api.turns[-1]))
    marks = {"ROOT-TEXT", "AGENT-TEXT", "SHORT-END", "LONG-START", "LONG-END"}
    assert all(mark in before for mark in marks) and "So far." in after
    assert {mark for mark in marks if mark not in after} == {"LONG-END"}
    # The client brings five recent files back by itself, and these can be among them.
    for mark in ("RULE-", "NESTED-"):
        assert after.count(mark) < before.count(mark) == 6
    assert {each["name"]: each["after_compaction"] for each in audit(box)["components"]} == {
        **dict.fromkeys(("CLAUDE.md", "critic", "short"), "reloaded"),
        **{f".claude/rules/{n}.md": "dropped until a file is read" for n in range(6)},
        **{f"{'src/' * n}CLAUDE.md": "dropped until a file is read" for n in range(1, 7)},
        "long": "truncated",
    }


def codex_request_chars(box, settings=""):
    with plain_provider() as api:
        provider = (
            f'name = "mock"\nbase_url = "{api.url}/v1"\nenv_key = "ANTHROPIC_API_KEY"\nwire_api = "responses"'
        )
        config = (
            f'model_provider = "mock"\n{settings}\n[analytics]\nenabled = false\n[model_providers.mock]\n'
        )
        box.write(
            ".codex/config.toml", f"{config}{provider}\nrequest_max_retries = 0\nstream_max_retries = 0"
        )
        command = [
            shutil.which("node"),
            TOOLS / "codex/node_modules/.bin/codex",
            "exec",
            "--skip-git-repo-check",
            "hi",
        ]
        finished = box.execute(command, api)
    assert api.requests, finished.stderr
    items = api.requests[0].body["input"]
    tools = "".join(json.dumps(item.get("tools", ""), ensure_ascii=False) for item in items)
    return len(tools) + sum(len(block["text"]) for item in items for block in item.get("content", ()))


@pytest.mark.parametrize("lines", [20, 900])
def test_the_size_holds_for_codex(box, lines):
    empty, writer = codex_request_chars(box), Writer(1, "zh")
    files = {".codex/AGENTS.md": writer.page(20), "project/AGENTS.md": writer.page(lines)}
    write_files(box.home, files | writer.library("project/.agents", 0, 12, 0))
    config = server()
    settings = (
        f"[mcp_servers.db]\ncommand = {json.dumps(config['command'])}\nargs = {json.dumps(config['args'])}"
    )
    real = codex_request_chars(box, settings) - empty
    assert audit(box, "--client", "codex", "--probe")["resident_chars"] == pytest.approx(real, rel=0.02)
