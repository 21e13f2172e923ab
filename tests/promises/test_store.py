"""Stores that released versions wrote, with a folded conversation in each, must go on working."""

import pickle
import sqlite3
from contextlib import closing

import pytest

from elbowroom import Engine
from elbowroom.recall.definitions import definitions
from tests.promises.record import proxy_for, take_turn
from tests.promises.releases import RELEASES, recorded
from tests.provider import PATHS, Provider, call


@pytest.fixture(params=RELEASES)
def release(request, tmp_path):
    (tmp_path / "store.db").write_bytes(recorded(request.param, "library.db"))
    with Engine(tmp_path / "store.db", 5000, clock=lambda: 1_800_000_001.0) as engine:
        yield engine, recorded(request.param, "library.json")


def test_its_originals_are_recalled_and_found(release):
    engine, expected = release
    assert engine.store.check() == []
    assert {ref: engine.recall(ref) for ref in expected["originals"]} == expected["originals"]
    assert "step_0_7" in engine.search("step_0_7", "run")[0].snippet
    assert [hit.session for hit in engine.search("连接超时")] == ["hook"]
    assert any(event.data["folded"] for event in engine.store.events(kinds=["fit"]))


def test_its_conversation_goes_on_as_it_was_sent(release):
    engine, expected = release
    events = len(engine.store.events(kinds=["compress"]))
    fitted = engine.fit(expected["request"], "run")
    assert fitted.digest and fitted.request == expected["sent"]
    assert len(engine.store.events(kinds=["compress"])) == events


def test_its_conversation_grows_and_folds_again_with_the_users_words(release):
    engine, expected = release
    request, sent = expected["request"], expected["sent"]["messages"]
    request["messages"] += [
        {"role": "assistant", "content": "They pass."},
        {"role": "user", "content": "Go on."},
    ]
    assert engine.fit(request, "run").request["messages"] == [*sent, *request["messages"][-2:]]
    for n in range(10):
        request["messages"] += [
            {"role": "assistant", "content": f"Step {n} is done. " * 80},
            {"role": "user", "content": "Go on."},
        ]
    fitted = engine.fit(request, "run")
    assert fitted.folded and "Never touch legacy_api.py." in fitted.digest
    assert "\n## Dialogue\n" in fitted.digest


def test_its_conversation_keeps_the_first_recall_tools_until_it_folds(release):
    engine, expected = release
    first, newest = definitions("anthropic", version=1), engine.tools("anthropic")
    request = expected["request"] | {"tools": newest}
    assert engine.fit(request, "run").request["tools"] == first != newest
    for n in range(4):
        request["messages"] += [
            {"role": "assistant", "content": f"Step {n} is done. " * 300},
            {"role": "user", "content": "Go on."},
        ]
    assert engine.fit(request, "run").request["tools"] == newest


@pytest.mark.parametrize("version", RELEASES)
def test_the_proxy_goes_on_with_the_same_tools_digest_and_recall_rounds(version, tmp_path):
    (tmp_path / "store.db").write_bytes(recorded(version, "proxy.db"))
    with (
        Provider(lambda seen: [call("Read", file_path="a.py")]) as provider,
        proxy_for(provider, tmp_path / "store.db") as url,
    ):
        for api in PATHS:
            before = recorded(version, "proxy.json")[api]
            take_turn(url, api, before["request"], "pass")
            assert provider.turns[-1].fixed == before["fixed"]
            assert provider.turns[-1].steps[: len(before["steps"])] == before["steps"]
    assert provider.rejections == []


@pytest.mark.parametrize("version", RELEASES)
def test_a_pickled_engine_keeps_its_settings_and_works(version, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pickle.loads(recorded(version, "engine.pickle")) as engine:
        assert (engine.budget, engine.tokenizer, engine.project) == (5000, "o200k", "importer")
        assert engine.fit(recorded(version, "library.json")["request"]).folded
        assert engine.search("step_0_7", project="importer")
        assert pickle.loads(pickle.dumps(engine)).budget == 5000
    assert (tmp_path / "archive.db").exists()


def test_its_words_can_be_taken_out_of_the_index(release, tmp_path):
    """They are removed by being named again, so this fails if texts are split into terms differently."""
    engine, _ = release
    engine.store.gc(unused_since=float("inf"))
    with closing(sqlite3.connect(tmp_path / "store.db")) as connection:
        connection.execute("CREATE VIRTUAL TABLE temp.vocabulary USING fts5vocab(main, words, row)")
        assert connection.execute("SELECT term FROM vocabulary").fetchall() == []
