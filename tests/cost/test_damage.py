import os

import pytest

from tests.cost.reports import inputs, report, totals
from tests.transcripts.logs import ClaudeLog, CodexLog


def test_cut_off_corrupt_and_unknown_rows_are_skipped_and_counted():
    log = ClaudeLog().answer(input=1).raw("not json").raw("[1]").raw('{"a":' * 20_000).raw("\0\0\0").raw("")
    log.raw({"type": "hologram"}).raw({"type": "hologram", "message": [1]}).raw(
        {"type": "summary", "data": 3}
    )
    log.answer(input=2).save().path.write_text(log.text() + '{"type": "assis')
    for _ in ("read", "from the index"):
        result = report()
        assert result["totals"]["input"] == 3
        assert result["warnings"] == [
            f"skipped 7 rows (1 cut off, 4 corrupt, 2 unknown), for example in {log.path}"
        ]


def test_a_cut_off_row_counts_once_it_is_finished():
    log = ClaudeLog().answer(input=1).answer(input=2).save()
    log.path.write_text(log.text()[:-30])
    assert totals()[1] == 1
    log.path.write_text(log.text()[:-1])
    assert (totals()[1], report()["warnings"]) == (3, [])


@pytest.mark.parametrize("count", [-5, "7", 1.5, True, 10**30, [1]])
def test_a_count_that_cannot_be_one_is_corrupt(count):
    ClaudeLog().answer(input=count).answer(input=1).save()
    CodexLog().row("token_usage_record", usage={"input_tokens": count}).count(10).save()
    result = report()
    assert (result["totals"]["input"], result["skipped_rows"]["corrupt"]) == (11, 2)


@pytest.mark.parametrize(
    "oddity",
    [
        {"content": [{"type": "text", "text": "half a pair: \ud83d"}]},
        {"content": [{"type": "web_search_tool_result", "content": {"error_code": "x"}}]},
        {"content": [3, None]},
        {"row": {"cwd": 5, "uuid": {}, "version": [], "data": "x"}},
        {"read": None, "cache_creation": None},
        {"model": "\ud83d"},
    ],
)
def test_usage_survives_oddities_elsewhere_in_its_row(oddity):
    ClaudeLog().answer(input=4, **oddity).save()
    assert (totals()[:2], report()["warnings"]) == ((1, 4), [])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "latin-1"])
def test_a_log_gives_the_same_report_however_it_was_saved(encoding):
    log = ClaudeLog().prompt("go").tool("Bash", {"command": "ls"}, "x" * 900, input=4).answer(input=5)
    log.prompt("CAFE").save()
    clean = report()
    log.path.write_bytes(log.text().replace("CAFE", "café").replace("\n", "\r\n \r\n").encode(encoding))
    assert report() == clean


@pytest.mark.skipif(
    os.name == "nt" or os.uname().sysname == "Darwin", reason="names there are always Unicode"
)
def test_a_file_name_that_is_not_unicode():
    log = ClaudeLog("x")
    log.path = log.path.with_name(os.fsdecode(b"caf\xe9.jsonl"))
    log.answer(input=1).raw("oops").save()
    assert inputs("session") == {"caf\ufffd": 1}


def test_a_compressed_log_is_not_passed_over_in_silence():
    log = CodexLog().count(1).save()
    packed = log.path.rename(f"{log.path}.zst")
    assert report()["warnings"] == [f"could not read 1 of the logs and folders, such as {packed}"]
