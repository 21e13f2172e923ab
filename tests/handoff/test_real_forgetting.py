"""Forgetting and excluding, with the real Claude Code and pi."""

import json
import sqlite3
import zlib
from contextlib import closing

import pytest

from tests.cli.test_forget import SAID, WORD
from tests.handoff.desk import Tree
from tests.hosts.adapters.coding_agents import Pi
from tests.hosts.claude_code.test_mod import TOOLS
from tests.provider import Provider, call, plain_provider, script
from tests.rig.fixtures import box

__all__ = ["box"]
pytestmark = pytest.mark.slow

JOB = f"seq -f 'INFO copied block %g' 900; echo ERROR gate refused {WORD}"


def holders(box):
    home, needle = box.home / ".elbowroom", WORD[3:].encode()
    found = [path.name for path in home.rglob("*") if path.is_file() and needle in path.read_bytes()]
    with closing(sqlite3.connect(home / "store.db")) as database:
        packed = database.execute("SELECT body FROM passages")
        return found + ["a passage" for (body,) in packed if needle in zlib.decompress(body)]


def test_a_compacted_session_is_forgotten_whole_and_not_offered_again(box):
    Tree.new(box.project).write("job.sh", JOB)
    box.elbowroom("install", "claude-code")
    with plain_provider(script([call("Bash", command="sh job.sh")], *[["Shall I go on?"]] * 3)) as api:
        box.run(api, "-p", SAID, *TOOLS)
        assert "[elbowroom" in api.turns[1].results[-1]
        box.run(api, "-p", "/compact", "--continue")
    [log] = box.home.rglob("projects/*/*.jsonl")
    box.elbowroom("handoff", log.stem)
    assert {"store.db", "a passage", f"{log.stem}.md"} <= set(holders(box))
    with plain_provider(script(["Hello."])) as api:
        box.run(api, "-p", "What is left to do?")
    assert WORD in api.turns[0].text
    box.elbowroom("forget", "--session", log.stem)
    assert holders(box) == []
    with plain_provider(script(["Hello."])) as api:
        box.run(api, "-p", "Go on.")
    box.elbowroom("import")
    assert WORD not in api.turns[0].text and holders(box) == []


def test_pi_works_as_it_would_alone_in_an_excluded_project(box):
    Tree.new(box.project).write("job.sh", JOB)
    (box.home / ".elbowroom").mkdir(exist_ok=True)
    (box.home / ".elbowroom/settings.toml").write_text(
        f"[archive]\nexclude = [{json.dumps(str(box.project))}]"
    )
    with Provider(
        script([call("bash", command="sh job.sh")], ["Done."]), skips_asides=True, thinks=False
    ) as api:
        host = Pi(box, api.url)
        host.elbowroom("install", "pi")
        host.turn(SAID)
    assert "INFO copied block 450\n" in api.turns[1].results[-1]
    files = [path for path in (box.home / ".elbowroom").rglob("*") if path.is_file()]
    assert not any(
        path.name in ("store.db", "faults.jsonl") or WORD.encode() in path.read_bytes() for path in files
    )
