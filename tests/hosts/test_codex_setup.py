import time
import tomllib

import pytest

from elbowroom.errors import BadInput
from elbowroom.hosts.codex import setup
from tests.hosts.claude_code.client import snapshot
from tests.provider import Call, Provider, script
from tests.proxy.agents import Codex
from tests.rig.fixtures import box

__all__ = ["box"]

MINE = '# Mine, é\nmodel = "gpt-5.4"\n\n[mcp_servers.docs]\ncommand = "docs"  # keep\n'


@pytest.fixture
def config(scratch_home, monkeypatch):
    (scratch_home / ".codex").mkdir()
    (scratch_home / "project").mkdir()
    monkeypatch.chdir(scratch_home / "project")
    return scratch_home / ".codex/config.toml"


@pytest.mark.parametrize(
    "data",
    [MINE.encode(), MINE.rstrip().encode(), MINE.replace("\n", "\r\n").encode("utf-8-sig"), b""],
    ids=range(4),
)
def test_install_is_idempotent_and_uninstall_restores_every_byte(config, data):
    config.write_bytes(data)
    setup.install()
    assert "already" in setup.install()[0]
    assert tomllib.loads(config.read_text("utf-8-sig"))["mcp_servers"]["elbowroom"]["args"][-1] == "mcp"
    setup.uninstall()
    assert config.read_bytes() == data


def test_a_project_is_left_as_it_was_and_the_server_answers(config, scratch_home):
    before = snapshot(scratch_home)
    assert setup.check() == []
    setup.install("project")
    assert setup.check()[1] == (True, "the MCP server offers recall, search, note")
    setup.uninstall("project")
    assert snapshot(scratch_home) == before


@pytest.mark.parametrize("mine", [MINE, MINE.rstrip()], ids=range(2))
def test_what_was_added_later_stays(config, mine):
    config.write_text(mine)
    setup.install()
    later = '\n# Trust\n[projects."/a"]\ntrust_level = "trusted"\n'
    config.write_text(config.read_text() + '\n[mcp_servers.elbowroom.env]\nA = "1"\n' + later)
    setup.uninstall()
    assert config.read_text().startswith(mine) and config.read_text().endswith(later)
    assert "elbowroom" not in config.read_text()


def test_installing_after_a_move_keeps_what_the_user_added_to_the_entry(config):
    added = 'startup_timeout_sec = 30  # slow disk\n\n[mcp_servers.elbowroom.env]\nA = "1"\n'
    start = 'command = "/old/python"\nargs = [\n  "-m", "elbowroom", "mcp",\n  "--store", "my.db",\n]\n'
    config.write_text(f"{MINE}\n[mcp_servers.elbowroom]\n{start}{added}")
    setup.install()
    text = config.read_text()
    assert text.startswith(MINE) and text.endswith(added) and "/old/" not in text
    assert tomllib.loads(text)["mcp_servers"]["elbowroom"]["args"][-3:] == ["mcp", "--store", "my.db"]
    assert "already" in setup.install()[0]


def test_a_read_only_file_is_left_alone(config):
    config.write_text(MINE)
    config.chmod(0o400)
    with pytest.raises(BadInput, match="read-only"):
        setup.install()
    assert config.read_text() == MINE


@pytest.mark.parametrize(
    ("text", "cause"), [("model = ", "not valid TOML"), ('mcp_servers = { a = { command = "a" } }', "inline")]
)
def test_a_file_that_cannot_take_the_entry_is_left_alone(config, text, cause):
    config.write_text(text)
    with pytest.raises(BadInput, match=cause):
        setup.install()
    assert config.read_text() == text


@pytest.mark.slow
def test_the_real_client_saves_a_note_and_finds_it_again(box):
    note = "await tools.mcp__elbowroom__note({text: 'The staging port is 8471.'})"
    search = "text(await tools.mcp__elbowroom__search({query: 'staging'}))"
    turns = script([Call("exec", note)], [Call("exec", search)])

    def model(seen):
        # Codex does not wait for its servers, and says when one has come.
        if "mcp__elbowroom" in seen.text:
            return turns(seen)
        time.sleep(0.5)
        return [Call("exec", "text('waiting')")]

    with Provider(model) as provider:
        agent = Codex(box)
        variables = agent.point_at(provider.url)
        assert box.elbowroom("install", "codex", env=variables).returncode == 0
        finished = box.execute([*agent.program, *agent.arguments], env=variables)
    assert "port is 8471" in provider.turns[-1].results[-1], finished.stderr
    assert "port is 8471" in box.elbowroom("handoff", env=variables).stdout


def test_the_users_hooks_stay_and_the_budget_is_taken_back(config):
    config.write_text(f"model_auto_compact_token_limit = 200000\n{MINE}")
    config.with_name("hooks.json").write_text('{"hooks": {"PreCompact": [{"hooks": [{"command": "mine"}]}]}}')
    before = snapshot(config.parent)
    lines = setup.install(budget=10_000)
    assert "under the floor" in lines[-2] and "/hooks" in lines[-1] and "trust" not in config.read_text()
    assert tomllib.loads(config.read_text())["model_auto_compact_token_limit"] == 32_000
    assert "already" in setup.install()[-1] and "mine" in config.with_name("hooks.json").read_text()
    setup.uninstall()
    assert snapshot(config.parent) == before
