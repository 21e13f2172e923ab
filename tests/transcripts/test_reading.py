import pytest

from elbowroom.errors import BadInput
from elbowroom.transcripts import is_transcript, read_recording, reading, rows
from tests.transcripts.logs import OPUS, START, ClaudeLog, CodexLog


def said(log):
    recording = read_recording(log.save().path)
    messages = recording.request.get("messages") or recording.request["input"]
    return [
        (each["role"], *(block.get("text", block["type"]) for block in each["content"])) for each in messages
    ]


def call(name):
    return [{"type": "tool_use", "id": name, "name": "Bash", "input": {}}]


def test_a_claude_code_log_becomes_one_request():
    log = ClaudeLog().prompt("go").answer(input=3, read=4, write=5).save()
    recording = read_recording(log.path)
    assert said(log) == [("user", "go"), ("assistant", "ok")]
    assert (recording.id, recording.model, recording.project) == ("main", OPUS, "/home/dev/app")
    assert (recording.times, recording.prompt_tokens) == ([START + 1, START + 2], [None, 12])


def test_results_logged_between_the_blocks_of_an_answer_follow_it():
    log = ClaudeLog().prompt("go").answer("m", content=call("a")).result("a", "1")
    log.answer("m", content=call("b")).prompt("also").result("b", "2")
    assert said(log)[1:] == [
        ("assistant", "tool_use", "tool_use"),
        ("user", "tool_result", "tool_result", "also"),
    ]


def test_a_rewound_branch_is_left_out_with_a_warning():
    log = ClaudeLog().prompt("one").answer()
    fork = log.last
    log.prompt("mistake").answer().prompt("two", parentUuid=fork).answer()
    assert [text for role, text in said(log) if role == "user"] == ["one", "two"]
    assert "rewind" in read_recording(log.path).warnings[0]


def test_the_history_runs_through_a_compaction():
    log = ClaudeLog().prompt("one").answer().compact("what happened").prompt("two").answer()
    assert len(said(log)) == 4
    recording = read_recording(log.path)
    assert (recording.compactions, recording.summaries) == ([2], ["what happened"])


def test_side_chains_error_messages_and_repeated_rows_are_not_history():
    log = ClaudeLog().prompt("go").answer()
    log.raw(log.rows[-1]).answer(model="<synthetic>").prompt("aside", isSidechain=True)
    assert said(log) == [("user", "go"), ("assistant", "ok")]


def test_a_codex_log_becomes_one_request():
    log = CodexLog().say("user", "one").say("assistant", "a").count(100).say("user", "mistake")
    log.say("assistant", "b").row("event_msg", type="thread_rolled_back", num_turns=1)
    log.row("compacted", message="so far").say("user", "two")
    assert said(log) == [("user", "one"), ("assistant", "a"), ("user", "two")]
    recording = read_recording(log.path)
    assert (recording.id, recording.model, recording.request["instructions"]) == (
        "thread",
        "gpt-5.5",
        "Be brief.",
    )
    assert (recording.prompt_tokens, recording.compactions) == ([None, 100, None], [2])


def test_a_codex_fork_says_that_its_start_is_elsewhere():
    log = CodexLog(history_base={"thread_id": "parent"}).say("user", "go").save()
    assert read_recording(log.path).warnings == ["this is a fork; its earlier history is in session parent"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_a_log_is_read_however_it_was_saved(encoding):
    log = ClaudeLog().prompt("你好").answer().save()
    clean = read_recording(log.path)
    log.path.write_bytes(log.text().replace("\n", "\r\n\r\n").encode(encoding))
    assert read_recording(log.path) == clean


def test_damaged_rows_are_counted_and_half_a_surrogate_pair_is_not_damage(monkeypatch):
    monkeypatch.setattr(rows, "MAX_LINE_BYTES", 100_000)
    log = (
        ClaudeLog().prompt("cut \ud83d").raw('{"type": "us').raw("[" * 50_000).prompt("x" * 250_000).answer()
    )
    assert said(log) == [("user", "cut \ud83d"), ("assistant", "ok")]
    assert read_recording(log.path).warnings == ["skipped 3 cut-off or corrupt rows"]


def test_rows_of_an_unknown_type_or_shape_are_counted():
    claude = ClaudeLog().prompt("go").row("usr", message={"content": "lost"}).row("ai-title")
    claude.row("user", message={"contnt": "lost"}).prompt([{"text": "lost"}]).answer()
    codex = CodexLog().say("user", "go").row("usr").row("world_state")
    codex.row("response_item", role="user").row("response_item", type=1).say("assistant", "ok")
    for log in (claude, codex):
        assert said(log) == [("user", "go"), ("assistant", "ok")]
        assert read_recording(log.path).warnings == [
            "skipped 2 cut-off or corrupt rows",
            "skipped 1 unknown row, of types such as 'usr'",
        ]


def test_other_files_are_refused_by_name(tmp_path, monkeypatch):
    path = tmp_path / "notes.jsonl"
    with pytest.raises(BadInput, match="cannot read"):
        read_recording(path)
    path.write_text('{"role": "user"}\n')
    assert not is_transcript(path)
    with pytest.raises(BadInput, match="not a transcript of"):
        read_recording(path)
    monkeypatch.setattr(reading, "MAX_RECORDING_BYTES", 5)
    with pytest.raises(BadInput, match="larger than the limit"):
        read_recording(path)
