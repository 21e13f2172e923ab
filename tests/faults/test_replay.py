"""Known faults, as they would show in `replay` and the dashboard."""

import json

import pytest

from elbowroom import Engine
from elbowroom.cli import main
from tests.dashboard.serving import fill_archive, serving
from tests.replay import samples


@pytest.fixture
def site(tmp_path):
    with serving(tmp_path) as running:
        yield running


def test_broken_cache():
    messages = samples.conversation(samples.reads(30))
    messages[9]["content"].insert(
        0, {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
    )
    messages[4]["content"][0]["cache_control"] = {"type": "ephemeral"}
    turns = samples.play(messages).windows["elbowroom"]
    assert [turn.cached for turn in turns[1:]] == [turn.tokens for turn in turns[:-1]]


def test_orphaned_call():
    calls = [samples.exchange(n, "out", command=f"run {n}") for n in range(3)]
    asking = {"role": "assistant", "content": [call["content"][0] for call, _ in calls]}
    scores = samples.scores(samples.conversation([asking, calls[0][1], {"role": "user", "content": "Stop."}]))
    assert (scores["never"].invalid, scores["elbowroom"].invalid, scores["elbowroom"].repairs) == (1, 0, 2)


def test_dangling_reference(site):
    with Engine() as engine:
        ref = engine.compress("the original").ref
        assert site.ask("text", ref=ref)["text"] == "the original"
        engine.store.forget(ref=ref)
    assert "deleted" in site.ask("text", 404, ref=ref)["error"]


def test_inflated_savings(site, tmp_path, scratch_home):
    messages = samples.conversation(samples.exchange(1, samples.passing_tests(), command="pytest -v"))
    (tmp_path / "r.json").write_text(json.dumps({"model": samples.MODEL, "messages": messages}))
    assert (
        main(["replay", str(tmp_path / "r.json"), "--store", str(scratch_home / ".elbowroom" / "store.db")])
        == 0
    )
    assert site.ask("search", q="test_case_7")["hits"]
    assert site.ask("spend")["why"]["saved"] is None


def test_assumed_schema(site, scratch_home):
    rows = samples.claude_rows(samples.conversation(samples.reads(2)), prompt_tokens=None)
    samples.write_rows(scratch_home / ".claude" / "projects" / "p" / "s1.jsonl", rows)
    turns = site.ask("conversation", key=site.key_of("s1"))["turns"]
    assert len(turns) == 3 and all(turn["tokens"] > 0 and turn["cached"] is None for turn in turns)


def test_hidden_search_scope(site):
    fill_archive()
    assert site.ask("search", q="needle_in_log")["hits"][0]["session"] == "live"
    elsewhere = site.ask("search", q="needle_in_log", session="other")
    assert elsewhere["hits"] == [] and "the session other" in elsewhere["scope"]
