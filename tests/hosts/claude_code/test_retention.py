"""`forget` and `gc` reach the files that the hooks keep."""

import json
import os
from pathlib import Path

from elbowroom import Engine
from elbowroom._base.home import handoff_path, state_path
from elbowroom.cli import main
from tests.hosts.claude_code.client import Client, context

SECRET = "The project is called hunter2, by the way."


def prompt(client, text):
    client.row("user", text)
    client.send("UserPromptSubmit", prompt=text)
    client.answer()


def quoting(word="hunter2"):
    return [path for path in Path(state_path()).rglob("*") if path.is_file() and word in path.read_text()]


def archived():
    with Engine() as engine:
        return engine.search("hunter2")


def test_forgetting_a_session_leaves_no_word_of_it_or_of_its_subagents(client):
    other = Client(client.root)
    log = client.transcript.with_suffix("") / "subagents/agent-a1.jsonl"
    log.parent.mkdir(parents=True)
    client.row("user", "Try hunter2 on the staging host.", transcript=log)
    for each, text in ((client, SECRET), (other, "Write the manual, all of it.")):
        prompt(each, text)
        each.send("PreCompact")
    client.send("PreCompact", agent_id="a1")
    client.send("SessionEnd", reason="clear")
    assert len(quoting()) == 3 and archived()
    assert main(["forget", "--session", client.session]) == 0
    assert not quoting() and not quoting(client.session) and not archived()
    assert len(quoting("Write the manual")) == 2


def test_a_forgotten_session_does_not_come_back_through_the_one_after_clear(client):
    prompt(client, SECRET)
    forgotten = client.session
    client.clear()
    prompt(client, "Now write the manual.")
    client.send("PreCompact")
    assert Path(handoff_path(client.session)) in quoting()
    assert main(["forget", "--session", forgotten]) == 0
    assert not quoting()
    note = context(client.send("SessionStart", source="compact"))
    assert "Now write the manual." in note and "hunter2" not in note and not archived()


def test_a_session_that_archived_nothing_can_be_forgotten(client, capsys):
    prompt(client, SECRET)
    assert main(["forget", "--session", client.session]) == 0
    assert "1 of the hooks' files" in capsys.readouterr().out and not quoting()


def test_gc_deletes_old_files_but_not_in_a_dry_run_or_for_another_archive(client, capsys, tmp_path):
    prompt(client, SECRET)
    (path,) = quoting()
    os.utime(path, (path.stat().st_mtime - 7_200,) * 2)
    with Engine(tmp_path / "other.db") as engine:
        engine.search("anything")

    def removed(*arguments):
        assert main(["gc", "--json", "--older-than", *arguments]) == 0
        return json.loads(capsys.readouterr().out)["hook_files"]

    assert removed("3h") == removed("1h", "--compact") == removed("1h", "--tenant", "team") == 0
    assert removed("1h", "--store", str(tmp_path / "other.db")) == 0
    assert removed("1h", "--dry-run") == 1 and quoting()
    assert removed("1h") == 1 and not quoting()
