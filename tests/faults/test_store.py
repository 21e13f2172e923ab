"""Faults of archives and summarisers that users report in similar tools."""

import threading
import time

import pytest

from elbowroom import Engine, Forgotten
from elbowroom._base.references import RECALL_TOOL, SEARCH_TOOL, ref_of
from elbowroom.engine import fold
from elbowroom.engine.summaries import ModelSummarizer
from elbowroom.store import open_store
from tests.engine.summarizing import agent_history, prompt_of, summarize_well
from tests.provider import Provider
from tests.store.saving import keep

BUDGET = 6000
HISTORY = agent_history(40)


def fold_with(summarizer, store):
    """Returns the digest and the recorded faults, having checked the budget and that nothing is lost."""
    engine = Engine(store, BUDGET, compress=False, summarizer=summarizer)
    fitted = engine.fit({"model": "gpt-5", "max_tokens": 100, "messages": HISTORY})
    assert fitted.folded and fitted.tokens_after <= BUDGET
    assert "never touch legacy_api.py" in fitted.digest
    for message in HISTORY[2::2]:
        output = message["content"][1]["content"]
        assert engine.recall(ref_of(output)) == output
    return fitted.digest, [event.data["error"] for event in store.events(kinds=["fault"])]


def test_dangling_reference(tmp_path, monkeypatch):
    original = "".join(f"INFO worker {n % 3} is idle\n" for n in range(2000))
    with Engine(tmp_path / "store.db") as engine:
        ref = engine.compress(original, tool="Bash").ref
        next_month = time.time() + 31 * 86_400
        monkeypatch.setattr(time, "time", lambda: next_month)
        keep(engine.store, *(f"entry {n}" for n in range(5000)))
    with Engine(tmp_path / "store.db") as engine:
        assert engine.recall(ref) == original
        engine.store.forget(ref=ref)
        assert "do not retry" in engine.call_tool(RECALL_TOOL, {"ref": ref})
        with pytest.raises(Forgotten):
            engine.recall(ref)


def test_hidden_search_scope():
    engine = Engine(":memory:")
    (ref,) = keep(engine.store, "zeppelin", session="A", project="p")
    keep(engine.store, "balloon", session="B", project="p")

    def search(**scope):
        return engine.call_tool(SEARCH_TOOL, {"query": "zeppelin"}, **scope)

    assert ref in search() and "every conversation" in search()
    assert ref in (elsewhere := search(session="B", project="p")) and ", another conversation)" in elsewhere
    assert "no hits. Scope: this conversation only" in search(session="B")
    assert "no hits" in search(project="q") and "other projects were not searched" in search(project="q")


def test_summary_loop():
    store = open_store(":memory:")
    with Provider(summarize_well) as server:
        server.model = lambda seen: [prompt_of(seen)]
        digest, (fault,) = fold_with(ModelSummarizer(store, url=server.url, model="echo"), store)
    assert len(server.requests) == 2
    assert "## Summary" not in digest and "two answers were refused" in fault


def test_a_good_summary_joins_the_digest():
    store = open_store(":memory:")
    with Provider(summarize_well) as server:
        digest, faults = fold_with(ModelSummarizer(store, url=server.url, model="good"), store)
    assert "## Goal\nFix the build" in digest and not faults


@pytest.mark.parametrize("way", ["raises", "hangs", "returns nothing"])
def test_half_done_compaction(way, monkeypatch):
    monkeypatch.setattr(fold, "SUMMARY_SECONDS", 0.2)
    released = threading.Event()

    def summarizer(messages, previous):
        if way == "raises":
            raise RuntimeError("out of credit")
        if way == "hangs":
            released.wait()

    digest, faults = fold_with(summarizer, open_store(":memory:"))
    released.set()
    assert "## Summary" not in digest and len(faults) == (way != "returns nothing")
