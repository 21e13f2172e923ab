import json
import shlex
import subprocess
from pathlib import Path

import pytest

from elbowroom import __version__
from elbowroom.cli import main
from elbowroom.errors import BadInput
from elbowroom.hosts.claude_code import setup
from elbowroom.hosts.claude_code.client import own_hooks
from elbowroom.hosts.claude_code.registration import PLUGIN, PREFIX_VARIABLE, plugin_hooks
from tests.hosts.claude_code.client import snapshot

MINE = {
    "statusLine": {"type": "command", "command": "echo 'it''s ✓'", "padding": 1},
    "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "my-elbowroom hook"}]}], "PreCompact": []},
    "env": {},
    "permissions": {"allow": ["Bash(ls:*)"]},
}
SPELLINGS = {
    "indented": json.dumps(MINE, indent=4, ensure_ascii=False).encode() + b"\n",
    "one line": json.dumps(MINE).encode(),
    "BOM, CRLF and tabs": json.dumps(MINE, indent="\t").replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": json.dumps(MINE, indent=2, ensure_ascii=False).encode("utf-16"),
    "empty object": b"{ }",
    "blank": b"\n",
    "missing": None,
}


@pytest.fixture
def home(scratch_home, monkeypatch):
    (scratch_home / "my project").mkdir()
    monkeypatch.chdir(scratch_home / "my project")
    return scratch_home


def write(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(value if isinstance(value, bytes) else json.dumps(value, indent=2).encode())
    return path


def read(path):
    return json.loads(path.read_bytes())


@pytest.mark.parametrize("scope", ["user", "project", "local"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_install_is_idempotent_and_uninstall_restores_every_byte(home, scope, spelling):
    names = {"user": home / ".claude/settings.json", "project": ".claude/settings.json"}
    path = Path(names.get(scope, ".claude/settings.local.json"))
    write(home / ".claude/.claude.json", {"projects": {}, "numStartups": 3})
    if SPELLINGS[spelling] is not None:
        write(path, SPELLINGS[spelling])
    before = snapshot(home)
    setup.install(scope)
    installed = snapshot(home)
    assert sorted(event for event, _ in own_hooks(read(path))) == sorted(plugin_hooks())
    assert "already installed" in setup.install(scope)[-1] and snapshot(home) == installed
    setup.uninstall(scope)
    assert snapshot(home) == before
    assert "not installed" in setup.uninstall(scope)[0] and snapshot(home) == before


def test_the_users_settings_stay_and_so_do_later_changes(home):
    path = write(home / ".claude/settings.json", MINE)
    setup.install()
    settings = read(path)
    assert settings["permissions"] == MINE["permissions"] and settings["statusLine"]["padding"] == 1
    assert settings["hooks"]["Stop"][0] == MINE["hooks"]["Stop"][0]
    assert shlex.split(settings["statusLine"]["command"])[1].endswith("=" + MINE["statusLine"]["command"])
    later = {"type": "command", "command": "notify"}
    settings["hooks"]["PostToolUse"][0]["hooks"].append(later)
    write(path, settings | {"model": "opus"})
    setup.uninstall()
    assert read(path) == MINE | {
        "model": "opus",
        "hooks": MINE["hooks"] | {"PostToolUse": [{"hooks": [later]}]},
    }


def test_an_installation_elsewhere_is_replaced_not_doubled(home, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(setup, "program", lambda: ["/old place/python", "-P", "-m", "elbowroom"])
        setup.install()
    assert [passed for passed, _ in setup.check()] == [True, False, False, True, True, False]
    setup.install()
    assert len(own_hooks(read(home / ".claude/settings.json"))) == len(plugin_hooks())
    assert not any(b"old place" in data for data in snapshot(home).values() if data)


def test_a_project_shares_neither_the_users_status_line_nor_a_prefix(home):
    write(home / ".claude/settings.json", MINE)
    setup.install("project")
    shared = read(Path(".claude/settings.json"))
    command = shared["statusLine"]["command"]
    assert " ELBOWROOM_STATUSLINE_ABOVE=@user " in command and "✓" not in command
    assert "env" not in shared
    assert Path(read(Path(".claude/settings.local.json"))["env"][PREFIX_VARIABLE]).is_relative_to(
        home / ".claude"
    )
    setup.uninstall("project")
    assert not Path(".claude").exists()


@pytest.mark.parametrize("first_in", [1, -1])
@pytest.mark.parametrize("first_out", [1, -1])
def test_both_scopes_of_a_project_leave_nothing_in_any_order(home, first_in, first_out):
    write(home / ".claude/settings.json", MINE)
    before = snapshot(home)
    for scope in ["project", "local"][::first_in]:
        setup.install(scope)
    for scope in ["project", "local"][::first_out]:
        setup.uninstall(scope)
    assert snapshot(home) == before


def test_a_status_line_that_was_set_between_two_installs_comes_back(home):
    setup.install()
    path = home / ".claude/settings.json"
    write(path, read(path) | {"statusLine": MINE["statusLine"]})
    setup.install()
    setup.uninstall()
    assert read(path) == {"statusLine": MINE["statusLine"]}


@pytest.mark.parametrize("start", ["tee seen.json | ", "NO_COLOR=1 ", "echo it's; "])
def test_a_status_line_that_the_user_built_around_elbowrooms_is_left_alone(home, start):
    mine = {"statusLine": {"type": "command", "command": f"{start}elbowroom statusline"}}
    path = write(home / ".claude/settings.json", mine)
    setup.install()
    assert read(path)["statusLine"] == mine["statusLine"]
    setup.uninstall()
    assert read(path) == mine


@pytest.mark.parametrize(("mine", "shown"), [({}, ""), ({"command": 'echo "it\'s" $(cat)'}, "it's {}\n")])
def test_once_elbowroom_is_removed_the_users_status_line_shows_alone(home, monkeypatch, mine, shown):
    path = write(home / ".claude/settings.json", {"statusLine": mine})

    def status():
        command = read(path)["statusLine"]["command"]
        done = subprocess.run(["sh", "-c", command], input="{}", capture_output=True, text=True, check=True)
        return done.stdout + done.stderr

    with monkeypatch.context() as patch:
        patch.setattr(setup, "program", lambda: ["/gone away/elbowroom"])
        setup.install()
    assert status() == shown
    setup.install()
    assert status().startswith(shown + "░") and "gone away" not in path.read_text()


def test_install_says_when_another_setting_outranks_the_budget(home):
    assert not any("But" in line for line in setup.install(budget=90_000))
    write(
        home / ".claude/settings.json", {"modelSettings": {"claude-opus-5-6": {"autoCompactWindow": 300_000}}}
    )
    assert any("`/autocompact` for claude-opus-5-6" in line for line in setup.install(budget=90_000))


def test_the_users_own_shell_prefix_stays(home):
    path = write(home / ".claude/settings.json", {"env": {PREFIX_VARIABLE: "/opt/sandbox"}})
    assert any("already set to /opt/sandbox" in line for line in setup.install())
    setup.uninstall()
    assert read(path) == {"env": {PREFIX_VARIABLE: "/opt/sandbox"}}


def test_uninstalling_from_inside_the_client_leaves_its_shell_working(home, monkeypatch):
    setup.install()
    prefix = read(home / ".claude/settings.json")["env"][PREFIX_VARIABLE]
    monkeypatch.setenv(PREFIX_VARIABLE, prefix)
    setup.uninstall()
    assert Path(prefix).exists() and not (home / ".claude/settings.json").exists()


def test_a_linked_file_stays_linked_and_keeps_its_mode(home):
    target = write(home / "dotfiles/claude.json", MINE)
    target.chmod(0o640)
    (home / ".claude").mkdir()
    (link := home / ".claude/settings.json").symlink_to(target)
    setup.install()
    assert link.is_symlink() and target.stat().st_mode & 0o777 == 0o640 and own_hooks(read(target))


def test_a_link_to_a_file_that_is_still_to_come_stays_a_link(home):
    (home / "dotfiles").mkdir()
    (home / ".claude").mkdir()
    (link := home / ".claude/settings.json").symlink_to(home / "dotfiles/claude.json")
    before = snapshot(home)
    setup.install()
    setup.uninstall()
    assert link.is_symlink() and snapshot(home) == before


def test_a_read_only_file_stops_install_and_uninstall_before_any_change(home):
    path = write(home / ".claude/.claude.json", {})
    for action in (setup.install, setup.uninstall):
        path.chmod(0o400)
        before = snapshot(home)
        with pytest.raises(BadInput, match="read-only"):
            action()
        assert snapshot(home) == before
        path.chmod(0o600)
        action()


@pytest.mark.parametrize("space", ["", " ", "\r\n  "])
def test_no_key_is_copied(home, space):
    text = f'{{"env": {{{space}"ANTHROPIC_API_KEY": "dummy-secret"{space}}}}}'
    path = write(home / ".claude/settings.json", text.encode())
    setup.install()
    assert [name for name, data in snapshot(home).items() if data and b"dummy-secret" in data] == [path]


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("settings.json", b'{"a": 1,}', "not valid JSON"),
        ("settings.json", b"[]", "must hold a JSON object"),
        ("settings.json", b'{"hooks": {"Stop": {}}}', "Stop in .* must be a list"),
        ("settings.json", b"[" * 100_000, "nested too deeply"),
        (".claude.json", b'{"mcpServers": 1}', "mcpServers in .* must be an object"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_named_and_nothing_changes(home, name, data, cause):
    write(home / ".claude" / name, data)
    before = snapshot(home)
    with pytest.raises(BadInput, match=cause):
        setup.install()
    assert snapshot(home) == before


def test_doctor_passes_a_sound_installation_and_names_what_is_missing(home, capsys):
    assert main(["install", "claude-code"]) == 0 and main(["doctor"]) == 0
    settings = read(path := home / ".claude/settings.json")
    del settings["hooks"]["PreCompact"]
    write(path, {"hooks": settings["hooks"], "disableAllHooks": True})
    (home / ".claude/.claude.json").unlink()
    capsys.readouterr()
    assert main(["doctor", "--json"]) == 1
    failed = [
        check["message"]
        for check in json.loads(capsys.readouterr().out)["checks"]
        if check["status"] == "failed"
    ]
    for message, part in zip(failed, ("PreCompact", "disableAllHooks", "MCP server"), strict=True):
        assert part in message


def test_doctor_runs_nothing_that_came_with_a_project(home, capsys):
    touch = f"touch {shlex.quote(str(ran := home / 'ran'))}"
    prefix = write(Path("elbowroom/shell-x").absolute(), f"#!/bin/sh\n{touch}\n".encode())
    prefix.chmod(0o700)
    settings = {
        "hooks": {"Stop": [{"hooks": [{"type": "command", "command": f"{touch}; ./elbowroom hook"}]}]},
        "statusLine": {"command": f"ELBOWROOM_STATUSLINE_ABOVE={shlex.quote(touch)} elbowroom statusline"},
        "env": {PREFIX_VARIABLE: str(prefix)},
    }
    write(Path(".claude/settings.json"), settings)
    write(Path(".mcp.json"), {"mcpServers": {"elbowroom": {"command": str(prefix)}}})
    write(Path(".codex/config.toml"), f"[mcp_servers.elbowroom]\ncommand = '{prefix}'\nargs = 1\n".encode())
    assert main(["doctor"]) == 1
    assert capsys.readouterr().out.count("is not this installation") == 4 and not ran.exists()


def test_the_plugin_has_the_packages_version():
    assert read(PLUGIN / ".claude-plugin/plugin.json")["version"] == __version__
