"""What is particular to a server: restarts, locks, rights and secrets."""

import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import psycopg
import pytest

from elbowroom import BadInput, ElbowroomError, StoreError
from elbowroom.store import Document, deadlines, open_store, postgres
from tests.store.saving import found, keep

pytestmark = pytest.mark.slow


@pytest.fixture
def location(postgres_url):
    return postgres_url


def test_it_outlives_a_crash_of_the_server(postgres_server, store):
    (ref,) = keep(store, "before")
    postgres_server.stop()
    try:
        with pytest.raises(StoreError, match="cannot be reached"):
            store.read(ref)
    finally:
        postgres_server.start()
    assert store.read(ref) == "before"
    postgres_server.stop()
    postgres_server.start()
    assert store.read(keep(store, "after")[0]) == "after"


def test_no_call_hangs_on_a_frozen_server(postgres_server, location, store, monkeypatch):
    (ref,) = keep(store, "before")
    monkeypatch.setattr("elbowroom.store.deadlines.WAIT_SECONDS", 0.2)
    calls = [
        lambda: store.read(ref),
        lambda: keep(store, "meanwhile"),
        lambda: store.search("before"),
        lambda: store.gc(unused_since=0),
        lambda: open_store(location),
    ]
    with ThreadPoolExecutor(len(calls)) as pool, postgres_server.frozen():
        for outcome in [pool.submit(call) for call in calls]:
            assert "cannot be reached" in str(outcome.exception(30))
    monkeypatch.undo()
    assert store.read(keep(store, "after")[0]) == "after"


def test_a_freeze_in_the_middle_of_a_transaction_ends_it(postgres_server, store):
    with ExitStack() as thaw, deadlines.at_most(1), pytest.raises(StoreError, match="no answer"):
        store.update_state("k", lambda _: thaw.enter_context(postgres_server.frozen()) or b"half done")
    assert store.update_state("k", lambda _: b"done") is None


def test_a_freeze_in_the_middle_of_many_rows_ends_it_too(postgres_server, store):
    with ExitStack() as thaw, deadlines.at_most(1), pytest.raises(StoreError, match="no answer"):  # noqa: SIM117
        with store._database.writing(b"") as db:
            thaw.enter_context(postgres_server.frozen())
            db.run_many(
                "INSERT INTO state VALUES ('', ?, NULL, ?)", [(b"%d" % n, bytes(99_999)) for n in range(200)]
            )
    assert store.state("0") is None


def test_upkeep_may_take_longer_than_other_statements(store, monkeypatch):
    monkeypatch.setattr("elbowroom.store.deadlines.WAIT_SECONDS", 0.2)
    with deadlines.upkeep(), store._database.reading() as db:
        assert db.run("SELECT 1 FROM pg_sleep(1)") == [(1,)]
    with pytest.raises(StoreError, match="no answer"), store._database.reading() as db:
        db.run("SELECT 1 FROM pg_sleep(5)")


def test_no_message_holds_the_password(postgres_server, location, store):
    assert postgres_server.password not in repr(store)
    for wrong in ("hunter2", "hunter2%zz", "hun@ter2", "hunter2/x"):
        with pytest.raises(ElbowroomError) as caught:
            open_store(location.replace(postgres_server.password, wrong))
        assert "ter2" not in "".join(traceback.format_exception(caught.value, limit=0))
        assert isinstance(caught.value, StoreError if wrong == "hunter2" else BadInput)


def test_one_tenant_that_holds_its_lock_stalls_no_other(location, store, monkeypatch):
    monkeypatch.setattr("elbowroom.store.deadlines.WAIT_SECONDS", 0.5)
    with closing(postgres.Postgres(location)) as replica, replica.writing(b""):
        keep(store.for_tenant("other"), "goes through")
        with pytest.raises(StoreError, match="locked by another process"):
            keep(store, "has to wait")
    assert len(found(store.for_tenant("other"), "through")) == 1


def test_a_write_waits_only_for_those_that_touch_the_same(store, monkeypatch):
    monkeypatch.setattr("elbowroom.store.deadlines.WAIT_SECONDS", 0.5)
    many = [str(number) for number in range(100)]

    def while_locked(_):
        keep(store, "goes through", session="other")
        for blocked in (
            lambda: keep(store, "the same session", session="busy"),
            lambda: store.update_state("k", lambda _: b"the same key"),
            lambda: keep(store, *many, session="too much to name"),
            lambda: store.forget(session="other"),
        ):
            with pytest.raises(StoreError, match="lock timeout"):
                blocked()
        return b"done"

    store.update_state("k", while_locked, session="busy")
    assert len(found(store, "through")) == 1


def test_sessions_that_save_the_same_at_once_store_and_index_it_once(location, store):
    def save(number):
        texts = [f"common {number // 8} {part}" for part in "abc"]
        documents = [Document(text, "result") for text in texts[:: 1 if number % 2 else -1]]
        records = {f"key {number // 8}": b"%d" % number}
        return not replicas[number % 2].save(session=str(number), documents=documents, records=records)

    with closing(open_store(location)) as other, ThreadPoolExecutor(8) as pool:
        replicas = store, other
        assert sum(pool.map(save, range(80))) == 10
    assert (len(found(store, "common", limit=100)), store.check()) == (30, [])


def test_more_threads_than_connections(store):
    with ThreadPoolExecutor(30) as pool:
        texts = list(pool.map(lambda n: store.read(keep(store.for_tenant(""), str(n))[0]), range(90)))
    assert texts == [str(n) for n in range(90)]


def test_it_needs_only_a_schema_and_leaves_other_tables_alone(postgres_server, location):
    with psycopg.connect(location, autocommit=True) as admin:
        admin.execute("CREATE TABLE sessions AS SELECT 'theirs' AS owner")
        admin.execute("CREATE ROLE limited LOGIN PASSWORD 'dummy'")
        url = location.replace(f"tester:{postgres_server.password}", "limited:dummy")
        with pytest.raises(StoreError, match="refuses this user"):
            open_store(url)
        admin.execute("CREATE SCHEMA elbowroom AUTHORIZATION limited")
        with closing(open_store(url)) as store:
            assert store.read(keep(store, "text")[0]) == "text"
        assert admin.execute("SELECT * FROM sessions").fetchall() == [("theirs",)]


@pytest.mark.parametrize(("newest_rows", "few_matches"), [(500, 5000), (2, 5000), (2, 3)])
def test_each_way_of_asking_the_index_gives_the_newest(store, monkeypatch, newest_rows, few_matches):
    monkeypatch.setattr(postgres, "_NEWEST_ROWS", newest_rows)
    monkeypatch.setattr(postgres, "_FEW_MATCHES", few_matches)
    refs = keep(store, *(f"item {n}" for n in range(100, 200)))
    assert found(store, "item", limit=5) == refs[:-6:-1]


def test_the_check_notices_a_damaged_index(location, store):
    keep(store, "text")
    with psycopg.connect(location) as admin:
        admin.execute("DELETE FROM elbowroom.words")
    assert store.check() == ["1 entries of the search index have no counterpart"]
