import pytest

from elbowroom.transcripts import latest_usage
from tests.transcripts.logs import OPUS, ClaudeLog, CodexLog


def test_the_newest_usage_is_found_behind_a_long_result_and_a_cut_off_row():
    log = ClaudeLog().answer(input=999).answer(input=1, output=2, read=30, write_1h=400)
    log.result("a", "x" * 300_000).answer(model="<synthetic>").answer(input=7, row={"isSidechain": True})
    latest = latest_usage(log.raw('{"type": "assistant", "message": {"usage": {"inp').save().path)
    assert (latest.model, latest.context_tokens) == (OPUS, 433)


@pytest.mark.parametrize(("metadata", "expected"), [({"postTokens": 900}, 900), ({}, None)])
def test_a_compaction_replaces_the_usage_before_it(metadata, expected):
    latest = latest_usage(ClaudeLog().answer(input=90_000).compact(**metadata).save().path)
    assert latest.context_tokens == expected


def test_codex_counts_cached_tokens_once():
    assert latest_usage(CodexLog().count(1000, 600, 5).save().path).context_tokens == 1005


def test_no_usage_is_unknown_and_not_zero(tmp_path):
    assert latest_usage(ClaudeLog().prompt('"usage"').save().path) is None
    assert latest_usage(tmp_path / "missing.jsonl") is None
    assert latest_usage(tmp_path) is None
