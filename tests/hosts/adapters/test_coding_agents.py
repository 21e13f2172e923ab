"""pi and OpenCode, with the real hosts."""

import json
import re

import pytest

from tests.home import stored_events
from tests.hosts.adapters.coding_agents import OpenCode, Pi
from tests.hosts.adapters.errand import (
    GATE_WORD,
    LOG_ERROR,
    QUESTION,
    TASK,
    Errand,
    reading,
    rewrites,
    write_files,
)
from tests.hosts.claude_code.client import snapshot
from tests.hosts.claude_code.test_mod import RULES
from tests.provider import NOTES, Provider, script
from tests.rig.fixtures import box

__all__ = ["box"]
pytestmark = [pytest.mark.slow, pytest.mark.parametrize("kind", [Pi, OpenCode])]

BUDGET = 26_000
FILES = 30


def events(host, kind):
    return stored_events(host.box.home / ".elbowroom/store.db", kinds=[kind])


def errand(kind, count=FILES):
    """The errand in two turns, with a finding at each step."""
    rounds = reading(
        count,
        lambda name: ("read", {kind.path_key: name}),
        ("bash", {"command": "cat < sync.log | cat", "description": "Log"}),
    )
    played, steps = Errand(rounds[: count // 2], rounds[count // 2 :], []), iter(range(1_000))
    return played, lambda seen: [f"Finding {next(steps)}: the marsh is wet.", *played(seen)]


@pytest.mark.parametrize("api", ["chat", "anthropic"])
def test_three_folds_keep_every_rule_word_and_finding_and_an_original_is_recalled(box, kind, api):
    write_files(box.project, FILES, 100)
    box.write("project/AGENTS.md", "\n".join(RULES))
    played, model = errand(kind)
    with Provider(model, skips_asides=True, thinks=False) as provider:
        host = kind(box, provider.url, api)
        host.elbowroom("install", kind.name, "--budget", str(BUDGET))
        host.turn(TASK)
        host.turn("Use port 8471.", goes_on=True)
        assert f"The word is {GATE_WORD}." in host.turn(QUESTION, goes_on=True).stdout

    turns, asked = provider.turns, played.asked
    assert provider.rejections == [] and events(host, "fault") == []
    assert max(seen.tokens for seen in turns) <= BUDGET and GATE_WORD not in asked.text
    assert 3 <= rewrites(turns) == sum(event.data["folded"] for event in events(host, "fit"))
    assert len(provider.calls_for_notes) == rewrites(turns)
    assert all(any(call.extends(turn) for turn in turns) for call in provider.calls_for_notes)
    wanted = [*RULES, TASK, "Use port 8471.", NOTES, *(f"Finding {number}:" for number in range(FILES))]
    assert [line for line in wanted if line not in asked.raw.decode()] == []
    assert LOG_ERROR in turns[2].text and turns[2].text.count("synced batch") < 60

    spent = json.loads(host.elbowroom("cost", "--json", "--source", kind.name))
    assert spent["grand_total"]["requests"] == len(turns) + len(provider.calls_for_notes)
    assert spent["warnings"] == []
    note = host.elbowroom("handoff")
    assert re.search(r"```user[^\n]*\n\"?Use port 8471", note) and "Finding 31:" in note
    assert json.loads(host.elbowroom("replay", "--latest", "--json"))["scores"][0]["requests"] == len(turns)


def test_a_broken_archive_leaves_the_host_working(box, kind):
    write_files(box.project, 4, 100)
    box.write(".elbowroom/store.db", "This is no database. " * 100)
    with Provider(errand(kind, 4)[1], skips_asides=True, thinks=False) as provider:
        host = kind(box, provider.url)
        host.elbowroom("install", kind.name)
        assert "I have read those." in host.turn(TASK).stdout
    assert provider.turns[-1].text.count("synced batch") > 200


def test_once_elbowroom_is_removed_the_host_works_without_errors(box, kind):
    with Provider(script(["Hello."]), skips_asides=True, thinks=False) as provider:
        host = kind(box, provider.url)
        host.elbowroom("install", kind.name)
        [launch] = box.home.rglob("elbowroom*/launch.json")
        launch.write_text(launch.read_text().replace("__main__.py", "gone.py"))
        done = host.turn(TASK)
    assert (
        "Hello." in done.stdout
        and "lbowroom" not in done.stderr
        and "elbowroom_recall" not in provider.turns[0].tools
    )


def test_uninstall_restores_every_byte_and_a_floor_is_stated(box, kind):
    host = kind(box, "http://127.0.0.1:1")
    box.write(".elbowroom/settings.toml", "# Mine\n")
    box.project.mkdir()
    before = snapshot(box.home)
    assert "under the floor" in host.elbowroom("install", kind.name, "--budget", "1k")
    assert "already installed" in host.elbowroom("install", kind.name)
    host.elbowroom("uninstall", kind.name)
    assert snapshot(box.home) == before
