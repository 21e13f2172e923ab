"""What a release installed in a host is served by today's code, and taken out again to the byte."""

import json
import shlex
import subprocess
import tomllib
from importlib.metadata import entry_points

import anyio
import pytest
from mcp import ClientSession, StdioServerParameters, stdio_client

from elbowroom.cli import main
from tests.promises.homes import Home
from tests.promises.releases import RELEASES, each, recorded

LOG = (
    "".join(f"tests/test_import.py::test_row_{n} PASSED\n" for n in range(3000))
    + "=== 3000 passed in 2s ===\n"
)


def installed(tmp_path, release, name):
    home = Home(tmp_path)
    home.write(recorded(release, "installs.json")[name]["after"])
    return home


def users_files(home):
    return {name: file for name, file in home.files().items() if not name.startswith(".elbowroom/")}


def tools_served(home, server):
    async def ask():
        env = {"HOME": str(home.root), "ELBOWROOM_HOME": str(home.root / ".elbowroom")}
        launch = StdioServerParameters(
            command=server["command"], args=server["args"], env=env, cwd=home.project
        )
        async with stdio_client(launch, subprocess.DEVNULL) as streams, ClientSession(*streams) as session:
            await session.initialize()
            return {tool.name for tool in (await session.list_tools()).tools}

    return anyio.run(ask)


@pytest.mark.parametrize("upgraded", [False, True], ids=["as it is", "installed again"])
@pytest.mark.parametrize(("release", "name"), each("installs.json"))
def test_uninstall_gives_back_every_byte(tmp_path, release, name, upgraded, monkeypatch):
    home, install = installed(tmp_path, release, name), recorded(release, "installs.json")[name]
    assert install["after"] != install["before"]
    for variable, place in (("HOME", ""), ("CLAUDE_CONFIG_DIR", ".claude"), ("CODEX_HOME", ".codex")):
        monkeypatch.setenv(variable, str(home.root / place))
    monkeypatch.chdir(home.project)
    if upgraded:
        assert main(["install", *install["arguments"]]) == 0
    assert main(["uninstall", *install["arguments"]]) == 0
    assert users_files(home) == install["before"]


@pytest.mark.parametrize("release", RELEASES)
def test_claude_code_is_served(tmp_path, release):
    home = installed(tmp_path, release, "claude-code")
    settings = json.loads((home.root / ".claude/settings.json").read_text())

    response = {"stdout": LOG, "stderr": "", "interrupted": False}
    event = home.hook_input(
        "PostToolUse", tool_name="Bash", tool_input={"command": "pytest -v"}, tool_response=response
    )
    answer = json.loads(home.run(settings["hooks"]["PostToolUse"][0]["hooks"][0]["command"], event))
    assert len(answer["hookSpecificOutput"]["updatedToolOutput"]["stdout"]) < len(LOG) / 10

    mine, ours = home.run(settings["statusLine"]["command"], home.hook_input("")).splitlines()
    assert mine == "mine" and ours

    home.write({"project/run.log": LOG})
    script = f"true && eval {shlex.quote('cat run.log; pytest -v 2>&-; exit 3')} < /dev/null && pwd -P >| cwd"
    with open(home.root / "task.output", "ab") as output:
        home.run(
            [settings["env"]["CLAUDE_CODE_SHELL_PREFIX"], script], stdout=output, stderr=output, check=False
        )
    assert (home.root / "task.output").read_text().startswith("[elbowroom")

    server = json.loads((home.root / ".claude/.claude.json").read_text())["mcpServers"]["elbowroom"]
    assert tools_served(home, server) >= {"recall", "search", "note"}


@pytest.mark.parametrize("release", RELEASES)
def test_the_hooks_state_and_the_settings_are_read(tmp_path, release):
    home = Home(tmp_path)
    home.write(recorded(release, "home.json"))
    assert "loop" in home.elbowroom("hook", given=home.repeated_call())
    request = json.dumps({"model": "my-local-model", "messages": [{"role": "user", "content": "Hello."}]})
    assert json.loads(home.elbowroom("fit", "-", "--json", given=request))["budget"] < 32_768


@pytest.mark.parametrize("release", RELEASES)
def test_codex_is_served(tmp_path, release):
    home = installed(tmp_path, release, "codex")
    server = tomllib.loads((home.root / ".codex/config.toml").read_text())["mcp_servers"]["elbowroom"]
    assert tools_served(home, server) >= {"recall", "search", "note"}


def test_the_openclaw_plug_in_of_0_1_0_is_served(tmp_path):
    """These are the requests that its `engine.js` makes."""
    home = installed(tmp_path, "0.1.0", "openclaw")
    launch = json.loads((home.root / ".openclaw/elbowroom-plugin/launch.json").read_text())
    messages = [{"role": "user", "content": "The east gate opens at dusk.", "timestamp": 1}]
    calls = {
        "assemble": {
            "messages": messages,
            "model": "gpt-5",
            "window": 64_000,
            "running": 0,
            "system": "",
            "tools": [],
            "record": True,
        },
        "shrink": {
            "text": LOG,
            "name": "exec",
            "arguments": {"command": "pytest -v"},
            "failed": False,
            "model": "gpt-5",
            "cut": True,
        },
        "commit": {"key": "turn 1", "messages": messages},
        "compact": {"focus": ""},
        "tool": {"name": "elbowroom_search", "arguments": {"query": "east gate"}},
    }
    lines = [
        json.dumps({"id": method, "protocol": 1, "method": method, "params": {"session": "s", **params}})
        for method, params in calls.items()
    ]
    # The plug-in waits for a turn to be committed before the next one can search.
    printed = home.run(launch["command"], "\n".join(lines[:-1])) + home.run(launch["command"], lines[-1])
    answers = {one["id"]: one["result"] for one in map(json.loads, printed.splitlines())}
    assert answers["assemble"]["messages"] == [0] and answers["commit"] == "committed"
    assert len(answers["shrink"]["text"]) < len(LOG) / 10
    assert "opens at dusk" in answers["tool"]


def test_hermes_finds_its_plug_in():
    (entry,) = entry_points(group="hermes_agent.plugins", name="elbowroom")
    assert callable(entry.load().register)
