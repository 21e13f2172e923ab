"""Where `elbowroom run` sends each agent's requests, and how it points the agent at the proxy."""

import json
import sys
from pathlib import Path

import pytest

from elbowroom.errors import BadInput
from elbowroom.proxy.agents import ANTHROPIC, OPENAI, agent_for

PROXY, ONE, OTHER = "http://127.0.0.1:1/t/x", "http://127.0.0.1:2", "http://127.0.0.1:3/base"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    folder = tmp_path / "my project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


def write(path, text, encoding="utf-8"):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text.replace("\n", "\r\n").encode(encoding))


def base_url(url):
    return json.dumps({"env": {"ANTHROPIC_BASE_URL": url}}, indent=1)


def launch(agent, scratch, given=None):
    return agent.launch(PROXY, agent.upstreams(given), scratch)


def test_a_program_keeps_its_own_upstreams(tmp_path):
    agent = agent_for(["aider", "-x"], {"ANTHROPIC_BASE_URL": ONE, "OPENAI_BASE_URL": OTHER})
    assert agent.upstreams(None) == {ANTHROPIC: ONE, OPENAI: OTHER}
    assert launch(agent, tmp_path).variables["OPENAI_BASE_URL"] == f"{PROXY}/openai"
    assert launch(agent, tmp_path, ONE).variables["OPENAI_BASE_URL"] == f"{PROXY}/openai/v1"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_users_settings_outrank_the_environment_of_claude_code(scratch_home, encoding):
    agent = agent_for(["/opt/Claude.exe"], {"ANTHROPIC_BASE_URL": ONE})
    assert agent.upstreams(None) == {ANTHROPIC: ONE}
    write(scratch_home / ".claude/settings.json", base_url(OTHER), encoding)
    assert (agent.upstreams(None), agent.upstreams(ONE)) == ({ANTHROPIC: OTHER}, {ANTHROPIC: ONE})


def test_a_project_cannot_choose_where_the_key_goes(project):
    write(project / ".claude/settings.json", base_url(OTHER))
    agent = agent_for(["claude"], {})
    with pytest.raises(BadInput, match="--upstream"):
        agent.upstreams(None)
    assert agent.upstreams(ONE) == {ANTHROPIC: ONE}


@pytest.mark.parametrize(
    "spelling", [["--settings", "own.json"], ['--settings={"model": "m", "env": {"A": "1"}}']]
)
def test_settings_on_the_command_line_are_kept(project, tmp_path, spelling):
    command = ["claude", "-p", *spelling, "hi"]
    write(project / "own.json", '{"model": "m", "env": {"A": "1"}}')
    assert launch(agent_for(command, {}), tmp_path, ONE).command == command
    write(project / ".claude/settings.local.json", base_url(OTHER))
    started = launch(agent_for(command, {"ENABLE_TOOL_SEARCH": "false"}), tmp_path, ONE)
    _, option, path, *rest = started.command
    assert (option, rest, started.variables["ENABLE_TOOL_SEARCH"]) == ("--settings", ["-p", "hi"], "false")
    expected = {"model": "m", "env": {"A": "1", "ANTHROPIC_BASE_URL": f"{PROXY}/anthropic"}}
    assert json.loads(Path(path).read_text()) == expected


@pytest.mark.parametrize(
    ("program", "path", "text", "cause"),
    [
        ("claude", ".claude/settings.json", "{", "settings.json is not valid JSON"),
        ("claude", ".claude/settings.json", '{"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}', "BEDROCK is set"),
        ("claude", ".claude/settings.json", '{"env": {"CLAUDE_CODE_USE_MANTLE": true}}', "MANTLE is set"),
        ("codex", ".codex/config.toml", "[", "config.toml is not valid TOML"),
        ("codex", ".codex/config.toml", 'model_provider = "ollama"', "'ollama' has no"),
    ],
)
def test_settings_that_cannot_be_served_are_named(scratch_home, program, path, text, cause):
    write(scratch_home / path, text)
    with pytest.raises(BadInput, match=cause):
        agent_for([program], {}).upstreams(ONE)


@pytest.mark.parametrize(
    ("arguments", "provider", "url"),
    [([], "a", ONE), (["exec", "-c", "model_provider=b"], "b", OTHER), (["--profile=work"], "b", OTHER)],
)
def test_codex_is_followed_to_its_provider(scratch_home, tmp_path, arguments, provider, url):
    providers = f'[model_providers]\na.base_url = "{ONE}"\nb.base_url = "{OTHER}"\n'
    text = f'model_provider = "a"\n{providers}[profiles.work]\nmodel_provider = "b"\n'
    write(scratch_home / ".codex/config.toml", text, "utf-8-sig")
    agent = agent_for(["codex", *arguments], {})
    assert agent.upstreams(None) == {OPENAI: url}
    overrides = [word for word in launch(agent, tmp_path).command if word.startswith("model_provider")]
    assert overrides[-1].startswith(f'model_providers.{provider}.base_url="{PROXY}/openai')


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in is a shell script")
@pytest.mark.parametrize(("status", "host"), [("ChatGPT", "chatgpt.com"), ("an API key", "api.openai.com")])
def test_the_log_in_of_codex_decides_its_default(tmp_path, status, host):
    program = tmp_path / "codex"
    program.write_text(f"#!/bin/sh\necho Logged in using {status} >&2\n")
    program.chmod(0o700)
    assert agent_for([str(program)], {}).upstreams(None)[OPENAI].startswith(f"https://{host}/")


@pytest.mark.parametrize("cloud", ["VERTEX", "FOUNDRY", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD"])
def test_the_strongest_setting_decides_on_another_cloud(tmp_path, monkeypatch, cloud):
    name = f"CLAUDE_CODE_USE_{cloud}"
    monkeypatch.chdir(tmp_path)
    write(tmp_path / ".claude/settings.json", json.dumps({"env": {name: "1"}}))
    with pytest.raises(BadInput, match=name):
        agent_for(["claude"], {}).upstreams(ONE)
    write(tmp_path / ".claude/settings.local.json", json.dumps({"env": {name: "0"}}))
    assert agent_for(["claude"], {name: "1"}).upstreams(ONE) == {"/anthropic": ONE}


@pytest.mark.parametrize(
    ("command", "settings", "variables", "point"),
    [
        ("claude", {}, {}, None),
        ("claude", {"autoCompactWindow": 200_000}, {}, 167_000),
        ("claude", {"autoCompactWindow": 200_000, "autoCompactEnabled": False}, {}, None),
        ("claude --autocompact 150k", {"autoCompactWindow": 200_000}, {}, 117_000),
        ("claude --autocompact auto", {}, {}, None),
        (
            "claude --model sonnet",
            {"modelSettings": {"claude-sonnet-5-6": {"autoCompactWindow": 120_000}}},
            {},
            87_000,
        ),
        ("claude", {}, {"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "133000"}, 100_000),
        ("claude", {"env": {"CLAUDE_AUTOCOMPACT_PCT_OVERRIDE": "10"}}, {}, 98_000),
        ("codex", {}, {}, None),
        ("codex -c model_auto_compact_token_limit=64000", {}, {}, 64_000),
        ("codex -c model_context_window=100000", {}, {}, 90_000),
    ],
)
def test_where_the_user_has_told_an_agent_to_compact(project, command, settings, variables, point):
    write(project / ".claude/settings.json", json.dumps(settings))
    assert agent_for(command.split(), variables).compacts_at() == point
