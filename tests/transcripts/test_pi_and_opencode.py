import shutil

import pytest

from elbowroom.cost import cost_report
from elbowroom.transcripts import find_transcripts, read_recording
from elbowroom.transcripts.opencode import NOTES_TITLE
from tests.transcripts.other_logs import OpenCodeLog, PiLog


def said(project):
    [transcript] = find_transcripts(project=project, subagents=False)
    recording = read_recording(transcript.path)
    return recording, [message["content"] for message in recording.request["messages"]]


@pytest.mark.parametrize("kind", [PiLog, OpenCodeLog])
def test_a_session_is_found_by_its_project_and_counted_as_it_grows(kind, tmp_path):
    kind("other", tmp_path / "elsewhere").user("Not this.")
    log = kind("mine", tmp_path)
    log.user("Start.")
    log.reply("One.")
    assert cost_report()["grand_total"]["requests"] == 1
    log.reply("Two.")
    recording, texts = said(tmp_path)
    assert (recording.id, recording.model, texts) == ("mine", "gpt-5", ["Start.", "One.", "Two."])
    assert recording.prompt_tokens == [None, 1_150, 1_150]
    report = cost_report(source=recording.client)
    assert report["grand_total"]["requests"] == 2 and report["warnings"] == []


def test_pi_is_read_along_its_last_branch_and_through_compactions(tmp_path):
    log = PiLog("s", tmp_path)
    start = log.user("Start.")
    log.reply("Abandoned.")
    log.last = start
    log.reply("Kept.")
    log.entry("compaction", summary="So far.")
    log.reply("Broke off.", stopReason="error")
    log.user("Go on.")
    recording, texts = said(tmp_path)
    assert texts == ["Start.", "Kept.", "Go on."]
    assert (recording.compactions, recording.summaries) == ([2], ["So far."])
    assert cost_report()["grand_total"]["requests"] == 3


def test_a_fork_of_pi_is_counted_once_and_a_reused_reply_id_every_time(tmp_path):
    log = PiLog("s", tmp_path)
    log.reply("One.", responseId="same")
    log.reply("Two.", responseId="same")
    shutil.copy(log.path, log.path.with_name("fork.jsonl"))
    assert cost_report()["grand_total"]["requests"] == 2


def test_damage_in_a_log_of_pi_costs_only_the_damaged_entries(tmp_path):
    log = PiLog("s", tmp_path)
    log.user("Start.")
    log.entry("message", message={"role": "toolResult", "content": 7})
    log.last = "lost"
    log.reply("Still here.")
    recording, texts = said(tmp_path)
    assert texts == ["Start.", "Still here."]
    assert recording.warnings == ["skipped 1 message of an unknown shape"]


def test_opencode_gives_results_their_own_messages_and_leaves_out_what_was_undone(tmp_path):
    log = OpenCodeLog("s", tmp_path, revert={"messageID": "s-4"})
    log.user("Start.")
    state = {"status": "completed", "input": {"command": "ls"}, "output": "a.py", "metadata": {"exit": 0}}
    log.reply("Looking.", {"type": "tool", "tool": "bash", "callID": "c", "state": state})
    log.reply("So far.", summary=True)
    log.user("Undone.")
    recording, texts = said(tmp_path)
    assert texts == ["Start.", "Looking.", "a.py"] and recording.summaries == ["So far."]


def test_the_children_of_an_opencode_session_are_counted_with_it(tmp_path):
    OpenCodeLog("s", tmp_path).reply("Main.", output=1)
    OpenCodeLog("child", tmp_path, parent="s").reply("Child.", output=20)
    OpenCodeLog("notes", tmp_path, parent="child", title=NOTES_TITLE).reply("Notes.", output=300)
    [row] = cost_report("session")["rows"]
    assert (row["session"], row["requests"], row["output"]) == ("s", 3, 336)
    assert said(tmp_path)[1] == ["Main."]


def test_a_damaged_database_of_opencode_is_named(tmp_path):
    log = OpenCodeLog("s", tmp_path)
    log.database.write_text("This is no database. " * 100)
    assert "opencode.db" in cost_report()["warnings"][0]
    assert find_transcripts() == []
