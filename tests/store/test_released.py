"""Stores that released versions wrote, with a folded conversation in each, must go on working."""

import gzip
import json
import sqlite3
from contextlib import closing

import pytest

from elbowroom import Engine
from tests.store.write_release import FOLDER


@pytest.fixture(params=sorted({"0.1.0", *(p.name.removesuffix(".db.gz") for p in FOLDER.glob("*.db.gz"))}))
def release(request, tmp_path):
    (tmp_path / "store.db").write_bytes(gzip.decompress((FOLDER / f"{request.param}.db.gz").read_bytes()))
    expected = json.loads(gzip.decompress((FOLDER / f"{request.param}.json.gz").read_bytes()))
    with Engine(tmp_path / "store.db", 5000, clock=lambda: 1_800_000_001.0) as engine:
        yield engine, expected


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


def test_its_words_can_be_taken_out_of_the_index(release, tmp_path):
    """They are removed by being named again, so this fails if texts are split into terms differently."""
    engine, _ = release
    engine.store.gc(unused_since=float("inf"))
    with closing(sqlite3.connect(tmp_path / "store.db")) as connection:
        connection.execute("CREATE VIRTUAL TABLE temp.vocabulary USING fts5vocab(main, words, row)")
        assert connection.execute("SELECT term FROM vocabulary").fetchall() == []
