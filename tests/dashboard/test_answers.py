import pytest

from elbowroom import Engine
from elbowroom._base.references import REFERENCE
from elbowroom.dashboard import sessions, texts
from tests.dashboard.serving import (
    TEST_LOG,
    fill_archive,
    write_costly_session,
    write_project,
    write_transcripts,
)
from tests.replay import samples


def test_an_empty_home_gives_empty_views_and_no_archive(site, scratch_home):
    assert site.ask("spend")["rows"] == site.ask("conversations")["conversations"] == []
    assert site.ask("search", q="anything")["hits"] == []
    assert not (scratch_home / ".elbowroom" / "store.db").exists()
    fill_archive()
    assert site.ask("search", q="needle_in_log")["hits"]


def test_conversations_of_every_source_are_listed_by_their_first_prompt(site, scratch_home):
    write_transcripts(scratch_home)
    fill_archive()
    listed = {each["id"]: each for each in site.ask("conversations")["conversations"]}
    assert {id: each["source"] for id, each in listed.items()} == {
        "live": "store",
        "s1": "claude-code",
        "s2": "claude-code",
        "c1": "codex",
    }
    assert listed["c1"]["title"] == listed["s2"]["title"] == samples.ASK
    assert listed["c1"]["project"] == "/src/tool"


def test_a_subagents_conversation_is_listed_as_one(site, scratch_home):
    write_costly_session(scratch_home)
    titles = {each["id"]: each["title"] for each in site.ask("conversations")["conversations"]}
    assert titles == {"s10": samples.ASK, "agent-a7": f"Subagent: {samples.ASK}"}


def test_a_slash_command_is_a_title_and_a_clients_notice_is_not(site, scratch_home):
    said = [
        "<system-reminder>Be careful.</system-reminder>",
        "<command-name>/clear</command-name>\n<command-args></command-args>",
        "<command-name>/review</command-name>\n<command-args>the parser</command-args>",
    ]
    rows = samples.claude_rows([{"role": "user", "content": text} for text in said])
    samples.write_rows(scratch_home / ".claude" / "projects" / "p" / "s.jsonl", rows)
    assert site.ask("conversations")["conversations"][0]["title"] == "/review the parser"


def test_an_archived_sessions_window_is_what_the_engine_sent(site):
    fitted = fill_archive()
    view = site.ask("conversation", key="store:live")
    assert [(turn["tokens"], turn["cut"] == "fold") for turn in view["turns"]] == [
        (each.tokens_after, each.folded) for each in fitted
    ]
    assert site.ask("text", ref=view["turns"][-1]["digest"])["text"] == fitted[-1].digest
    (output,) = view["compressed"]
    assert site.ask("text", ref=output["ref"])["text"] == TEST_LOG
    sent = fitted[1].request["messages"][2]["content"][0]["content"]
    assert site.ask("text", ref=output["shown"])["text"] == sent != TEST_LOG


@pytest.mark.parametrize("reported", [50_000, 100])
def test_a_transcripts_window_adds_up_to_what_the_provider_counted(site, scratch_home, reported):
    rows = samples.claude_rows(samples.conversation(samples.reads(6)), compact_at=9, prompt_tokens=reported)
    samples.write_rows(scratch_home / ".claude" / "projects" / "p" / "s1.jsonl", rows)
    view = site.ask("conversation", key=site.key_of("s1"))
    turns = view["turns"]
    assert {sum(turn["kinds"].values()) for turn in turns} == {turn["tokens"] for turn in turns} == {reported}
    assert [turn["cut"] for turn in turns] == [None] * 4 + ["compaction", None, None]
    assert turns[3]["kinds"]["results"] and "results" not in turns[4]["kinds"]
    assert view["texts"][turns[5]["digest"]]["text"] == "So far: files read."


def test_a_transcript_shows_what_the_hooks_compressed_in_its_session(site, scratch_home):
    write_transcripts(scratch_home)
    with Engine() as engine:
        short = engine.compress(TEST_LOG, tool="Bash", command="pytest -v", session="s2")
    assert [each["ref"] for each in site.ask("conversation", key=site.key_of("s2"))["compressed"]] == [
        short.ref
    ]
    assert site.ask("conversation", key=site.key_of("s1"))["compressed"] == []


def test_a_replay_carries_every_text_that_its_digests_lead_to(site, scratch_home):
    write_transcripts(scratch_home)
    answer = site.ask("replay", key=site.key_of("s1"), budget=4_000)
    digests = {turn["digest"] for turn in answer["details"][0]["windows"]["elbowroom"]} - {None}
    cited = {ref for text in answer["texts"].values() for ref in REFERENCE.findall(text["text"])}
    assert digests and cited and digests | cited <= answer["texts"].keys()
    assert site.ask("search", q="needle_in_log")["hits"] == []


def test_a_replay_says_how_many_texts_had_no_room(site, scratch_home, monkeypatch):
    write_transcripts(scratch_home)
    monkeypatch.setattr(sessions, "MOST_TEXT_CHARS", 9_000)
    answer = site.ask("replay", key=site.key_of("s1"), budget=4_000)
    assert 0 < sum(len(each["text"]) for each in answer["texts"].values()) <= 9_000
    assert "did not fit" in answer["scope"]


def test_a_very_long_original_is_marked_as_cut(site, monkeypatch):
    monkeypatch.setattr(texts, "MOST_SHOWN_CHARS", 4)
    with Engine() as engine:
        ref = engine.compress("a\ud800\x00bcdef").ref
    text = site.ask("text", ref=ref)
    assert (text["text"], text["chars"], text["whole"]) == ("a\ud800\x00b", 8, False)


def test_of_a_very_long_original_the_part_around_a_hit_is_shown(site, monkeypatch):
    monkeypatch.setattr(texts, "MOST_SHOWN_CHARS", 100)
    with Engine() as engine:
        ref = engine.compress("needle\n" + "hay\n" * 300 + "x" * 500 + " needle " + "y" * 500).ref
    part = site.ask("text", ref=ref, line=302, words="needle")
    assert ("x needle y" in part["text"], part["first_line"], part["whole"]) == (True, 302, False)


def test_spend_is_grouped_and_filtered(site, scratch_home):
    write_transcripts(scratch_home)
    report = site.ask("spend")
    assert [row["input"] for row in report["rows"]] == [16 * 20_000, 3 * 20_000]
    assert [row["project"] for row in report["projects"]] == ["/src/app"]
    assert site.ask("spend", source="proxy")["rows"] == site.ask("spend", days=1)["rows"] == []


def test_the_audit_is_of_the_given_directory(site, tmp_path):
    write_project(tmp_path)
    assert {"reviewer", "planner"} <= {each["name"] for each in site.ask("audit")["components"]}


def test_a_damaged_archive_is_named_and_transcripts_still_show(site, scratch_home):
    write_transcripts(scratch_home)
    (scratch_home / ".elbowroom").mkdir()
    (scratch_home / ".elbowroom" / "store.db").write_bytes(b"not a database" * 500)
    for answer in (
        site.ask("conversations"),
        site.ask("spend"),
        site.ask("conversation", key=site.key_of("s2")),
    ):
        assert "store.db" in answer["warnings"][0]
    assert "store.db" in site.ask("search", 400, q="x")["error"]


@pytest.mark.parametrize(
    ("question", "parameters", "cause"),
    [
        ("spend", {"days": "-1"}, "days must be"),
        ("spend", {"by": "hour"}, "by must be"),
        ("spend", {"source": "x"}, "source"),
        ("replay", {"budget": "9" * 5_000}, "budget must be"),
        ("sessions", {"since": "May"}, "since must be"),
        ("session", {"id": "none"}, "no session"),
        ("audit", {"client": "x"}, "client must be"),
        ("conversation", {"key": "store:none"}, "no session"),
    ],
)
def test_a_bad_question_gets_its_cause(site, question, parameters, cause):
    assert cause in site.ask(question, 400, **parameters)["error"]
