"""What is particular to a server: restarts, locks, rights and secrets."""

import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from elbowroom import BadInput, ElbowroomError, StoreError
from elbowroom.store import open_store, postgres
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


def test_no_message_holds_the_password(postgres_server, location, store):
    assert postgres_server.password not in repr(store)
    for wrong in ("hunter2", "hunter2%zz", "hun@ter2", "hunter2/x"):
        with pytest.raises(ElbowroomError) as caught:
            open_store(location.replace(postgres_server.password, wrong))
        assert "ter2" not in "".join(traceback.format_exception(caught.value, limit=0))
        assert isinstance(caught.value, StoreError if wrong == "hunter2" else BadInput)


def test_one_tenant_that_holds_its_lock_stalls_no_other(store, monkeypatch):
    monkeypatch.setattr(postgres, "LOCK_WAIT_SECONDS", 0.2)

    def while_locked(_):
        keep(store.for_tenant("other"), "goes through")
        with pytest.raises(StoreError, match="locked by another process"):
            keep(store, "has to wait")
        return b"done"

    store.update_state("k", while_locked)
    assert len(found(store.for_tenant("other"), "through")) == 1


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
