from datetime import date

from elbowroom._base.home import default_store
from tests.cost.reports import counts, inputs, proxied, record, report, totals
from tests.transcripts.logs import DAY, OPUS, ClaudeLog, CodexLog


def test_a_request_in_both_counts_once_and_each_source_can_be_seen_alone():
    ClaudeLog().answer("both", input=1).answer(input=10).save()
    proxied("both", input=1)
    proxied("only", "other", input=100)
    assert inputs("session") == {"main": 11, "other": 100}
    assert (totals(source="claude-code")[1], totals(source="proxy")[1]) == (11, 101)


def test_the_proxys_counts_win_where_the_client_saw_several_rounds_as_one():
    log = ClaudeLog().answer("first", input=30, output=12).save()
    ClaudeLog("resumed").raw(log.rows[0]).save()
    proxied("first", "named-by-the-user", input=20, output=5)
    proxied("second", "named-by-the-user", input=30, output=7)
    assert (totals(), inputs("session")) == ((2, 50, 12, 0, 0), {"main": 50})


def test_a_compaction_that_the_proxy_saw_is_not_added_again_from_the_running_total():
    ClaudeLog().answer("m", input=1).compact().running_total(**{OPUS: (901, 0)}).save()
    proxied("m", at=1, input=1)
    proxied("summary", at=2, input=900)
    assert counts(report()["grand_total"])[:2] == (2, 901)


def test_a_request_that_straddles_the_first_day_counts_once():
    ClaudeLog().wait(DAY / 2).answer("m", input=1).save()
    proxied("m", at=DAY / 2 - 5, input=1, output=9)
    assert totals(since=date(2026, 7, 2)) == (1, 1, 9, 0, 0)


def test_codex_requests_match_by_id_or_else_by_their_counts():
    CodexLog("new").count(1, 0, 1, "resp_1").save()
    CodexLog("old").count(100, 40, 2).save()
    proxied("resp_1", "a", input=1, output=1)
    for reply in ("resp_2", "resp_3"):
        proxied(reply, "b", input=60, cache_read=40, output=2)
    assert inputs("session") == {"new": 1, "old": 120}


def test_replies_that_share_an_id_are_each_a_request_and_subagents_join_their_session():
    proxied("chatcmpl-1", input=1)
    proxied("chatcmpl-1", input=1)
    proxied("", "main/agent", cache_write=1000, cache_write_1h=1000)
    result = report("session")
    assert [(row["session"], row["source"], row["requests"]) for row in result["rows"]] == [
        ("main", "proxy", 3)
    ]
    assert result["parts"]["subagents"]["cost"] == 0.01


def test_a_corrupt_record_or_archive_is_a_warning(tmp_path):
    ClaudeLog().answer(input=1).save()
    record("usage", input="many")
    assert report()["warnings"] == ["skipped 1 of the archive's records, which are corrupt"]
    (tmp_path / "store.db").write_bytes(b"junk" * 999)
    result = report(store=tmp_path / "store.db")
    assert result["totals"]["input"] == 1
    assert result["warnings"][0].startswith("left out the proxy's records")


def test_a_report_creates_no_archive(scratch_home):
    ClaudeLog().answer(input=1).save()
    report()
    assert not (scratch_home / default_store()).exists()
