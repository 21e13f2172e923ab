"""A switch before a command, the settings, and running a command again each leave an output whole."""

import pytest

from elbowroom import BadInput, Engine
from elbowroom.compress.exemptions import Exemptions
from elbowroom.hosts.claude_code.service import Service as Mod
from elbowroom.hosts.codex import hook as codex
from elbowroom.hosts.openclaw.service import Service as OpenClaw
from tests.home import write_settings
from tests.hosts.claude_code.client import Client, Shell, faults, serve

RUN = "".join(f"tests/test_shop.py::test_{n} PASSED\n" for n in range(200)) + "200 passed in 1s\n"
EDIT = "sed -i s/a/b/ shop.py"


def claude_hook(folder):
    client = Client(folder)
    return lambda command: (
        client.bash(command, RUN).get("hookSpecificOutput", {}).get("updatedToolOutput") is None
    )


def _failed(client, command, call):
    client.send(
        "PostToolUseFailure", tool_name="Bash", tool_input={"command": command}, tool_use_id=call, error=""
    )


def claude_prefix(folder):
    client = Client(folder)
    (folder / "log").write_text(RUN)

    def is_whole(command):
        script = f"pytest() {{ cat {folder}/log; return 1; }}; sed() {{ :; }}; {command}"
        output = Shell(folder).run(script, session=client.session)[1]
        _failed(client, script, "call")
        return output == RUN

    return is_whole


def claude_mod(folder):
    client = Client(folder)

    def is_whole(command):
        _failed(client, command, "call")
        return not Mod().shrink(
            client.session, str(folder), "", text=f"Exit code 1\n{RUN}", tool="Bash", call="call"
        )

    return is_whole


def codex_hook(folder):
    def is_whole(command):
        event = {
            "hook_event_name": "PostToolUse",
            "session_id": "s",
            "cwd": str(folder),
            "tool_response": RUN,
        }
        event |= {
            "tool_name": "apply_patch" if command == EDIT else "Bash",
            "tool_input": {"command": command},
        }
        return not serve(codex, event)

    return is_whole


def openclaw(_):
    service = OpenClaw()

    def is_whole(command):
        with service.engine:
            return (
                service.shrink("s", RUN, name="Bash", arguments={"command": command}, failed=False, cut=True)[
                    "text"
                ]
                == RUN
            )

    return is_whole


def fit(_):
    """As the proxy, the bridge and every adapter use it. Each request meets a new engine."""
    messages, sent = [{"role": "user", "content": "Mend it."}], []

    def is_whole(command):
        call = {"type": "tool_use", "id": f"t{len(messages)}", "name": "Bash", "input": {"command": command}}
        result = {"type": "tool_result", "tool_use_id": call["id"], "content": RUN}
        messages.extend([{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}])
        with Engine() as engine:
            now = engine.fit({"model": "claude-opus-4-5", "messages": messages}).request["messages"]
        assert now[: len(sent)] == sent
        sent[:] = now
        return now[-1]["content"][0]["content"] == RUN

    return is_whole


@pytest.fixture(params=[claude_hook, claude_prefix, claude_mod, codex_hook, openclaw, fit])
def host(request, tmp_path):
    yield lambda: request.param(tmp_path)
    assert not faults()


def test_one_command_is_left_whole(host):
    is_whole = host()
    assert is_whole("ELBOWROOM_COMPRESS_OUTPUTS=0 pytest -v")
    assert not is_whole("ELBOWROOM_COMPRESS_OUTPUTS=1 pytest -v")


def test_a_command_that_is_run_again_is_whole_until_something_is_changed(host):
    is_whole = host()
    assert not is_whole("pytest -v")
    assert is_whole("pytest -v")
    is_whole(EDIT)
    assert not is_whole("pytest -v")


def test_the_settings_exclude_commands(host):
    write_settings('[compress]\nexclude_commands = ["pytest * slow"]\n')
    is_whole = host()
    assert is_whole("cd . && pytest -m slow")
    assert not is_whole("pytest -m quick")


@pytest.mark.parametrize("setting", ['exclude_tools = ["ba*"]', "enabled = false", ""])
def test_the_settings_and_the_environment_exclude_more(host, setting, monkeypatch):
    write_settings(f"[compress]\n{setting}\n")
    monkeypatch.setenv("ELBOWROOM_COMPRESS_OUTPUTS", "on" if setting else "off")
    assert host()("pytest -v")


def test_a_running_conversation_keeps_what_it_was_sent_when_the_settings_change():
    is_whole = fit(None)
    assert not is_whole("pytest -v")
    write_settings("[compress]\nenabled = false\n")
    assert is_whole("pytest -vv")


def test_a_look_or_a_recall_between_two_runs_is_no_change():
    is_whole = fit(None)
    for command in ("pytest -v", "elbowroom recall er_0", "git status"):
        is_whole(command)
    assert is_whole("pytest -v")


def test_compress_obeys_the_switch_but_a_cap_comes_first():
    command = "ELBOWROOM_COMPRESS_OUTPUTS=off pytest"
    with Engine() as engine:
        assert (
            engine.recall(engine.compress(RUN, command=command).ref)
            == engine.compress(RUN, command=command).text
        )
        assert len(engine.compress(RUN, command=command, max_chars=900).text) <= 900


def test_a_mistake_in_the_settings_is_named_and_a_hook_then_cuts_nothing(tmp_path):
    write_settings('[compress]\nexclude_commands = "pytest"\n')
    with Engine() as engine, pytest.raises(BadInput, match="exclude_commands"):
        engine.compress(RUN)
    assert claude_hook(tmp_path)("make test") and "exclude_commands" in str(faults())


def test_a_hook_cuts_nothing_in_a_project_that_is_kept_out_of_the_archive(tmp_path):
    write_settings(f'[archive]\nexclude = ["{tmp_path}"]\n')
    assert codex_hook(tmp_path)("pytest -v")


@pytest.mark.parametrize(
    ("command", "is_covered"),
    [
        ("git diff HEAD", True),
        ("cd a&&/usr/bin/git  diff|cat", True),
        ("git difftool", False),
        ("legit diff", False),
        ("curl 'a?[1]'", True),
        ("export ELBOWROOM_COMPRESS_OUTPUTS='off'; make", True),
        ('$env:ELBOWROOM_COMPRESS_OUTPUTS = "0"; make', True),
        ("MY_ELBOWROOM_COMPRESS_OUTPUTS=0 make", False),
    ],
)
def test_a_pattern_matches_whole_words(command, is_covered):
    assert Exemptions({"exclude_commands": ["git diff", "a?[1]"]}, {}).cover("Bash", command) is is_covered
