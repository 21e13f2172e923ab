"""Saving and reading, on both databases."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from elbowroom import BadInput, StoreError, UnknownReference
from elbowroom._base.references import ref_of
from elbowroom.store import Document, Event, database, open_store, passages
from tests.store.saving import found, keep

AWKWARD = [
    "",
    "\n",
    "nul \0 byte",
    "lone \ud800 and reversed \udc00\ud800 surrogates",
    "\ud83d\ude00 is not 😀",
    "\ufeffBOM\r\nCRLF\rCR\u2028",
    "'); DROP TABLE documents; -- %s ? \\",
    "x" * 100_000,
    "漢字" * 30_000,
    "".join(f"line {n}\n" for n in range(20_000)),
    "".join(map(chr, range(0x3100))),
]


def test_every_text_comes_back_exactly_after_a_restart(location):
    with closing(open_store(location)) as store:
        refs = keep(store, *AWKWARD)
    with closing(open_store(location)) as store:
        assert [store.read(ref) for ref in refs] == AWKWARD
        assert store.check() == []


def test_any_text_comes_back_exactly(store):
    @settings(max_examples=60)
    @given(st.text(st.characters(exclude_categories=())), st.sampled_from([1, 7, 900]))
    def holds(piece, repeats):
        (ref,) = keep(store, piece * repeats)
        assert store.read(ref) == piece * repeats
        store.search(piece)

    holds()


def test_names_and_events_may_hold_any_character(store):
    odd = "a\0b \ud800 '%s?"
    event = Event(odd, 5.0, {"text": odd})
    store.save(session=odd, project=odd, documents=[Document("needle", odd, odd)], events=[event])
    (hit,) = store.search("needle", session=odd)
    assert (hit.kind, hit.label, hit.session) == (odd, odd, odd)
    assert store.events(kinds=[odd]) == [Event(odd, 5.0, {"text": odd}, odd, odd)]


def test_a_text_is_stored_once(store):
    for session in "aab":
        keep(store, "the same text", "the same text", session=session)
    assert len(store.search("same")) == 1
    assert store.gc(unused_since=float("inf"), dry_run=True).documents == 1


@pytest.mark.parametrize("ref", ["er_0123456789abcdef", "er_ffffffffffffffff", "er_12", "", None, 7])
def test_an_unknown_reference_is_an_error(store, ref):
    with pytest.raises(UnknownReference):
        store.read(ref)


def test_the_first_writer_of_a_record_wins(store):
    assert store.save(session="a", records={"k": b"first", "same": b"x"}) == {}
    assert store.save(session="b", records={"k": b"second", "same": b"x", "new": b""}) == {"k": b"first"}
    assert store.records(["k", "new", "absent"]) == {"k": b"first", "new": b""}


def test_many_records_are_read_at_once(store):
    records = {f"key {n}": b"%d" % n for n in range(1200)}
    store.save(session="s", records=records)
    assert store.records(records) == records


def test_a_save_is_all_or_nothing(store):
    documents = [Document("good", "result"), Document("bad", "k" * 5000)]
    with pytest.raises(BadInput, match="at most 2,048 bytes"):
        store.save(session="s", documents=documents, records={"k": b"v"}, events=[Event("fit", 1.0, {})])
    assert (store.records(["k"]), store.events(), store.sessions(), found(store, "good")) == ({}, [], [], [])


def test_sizes_past_the_limits_are_refused(store, monkeypatch):
    monkeypatch.setattr(passages, "MAX_DOCUMENT_CHARS", 100)
    with pytest.raises(BadInput, match="at most 100 characters"):
        keep(store, "x" * 101)
    with pytest.raises(BadInput, match="session may have at most"):
        keep(store, "text", session="s" * 3000)
    with pytest.raises(BadInput, match="must be a string"):
        store.save(session="s", documents=[Document(b"bytes", "result")])


def test_state_changes_atomically_across_connections(location, store):
    def add_one(_):
        with closing(open_store(location)) as own:
            for target in (own, store) * 5:
                target.update_state("n", lambda old: b"%d" % (int(old or 0) + 1))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add_one, range(6)))
    assert store.update_state("n", lambda _: None) == b"60"
    assert store.state("n") is None


def test_a_failed_change_leaves_the_state(store):
    store.update_state("k", lambda _: b"kept")
    with pytest.raises(ZeroDivisionError):
        store.update_state("k", lambda _: 1 / 0)
    assert store.state("k") == b"kept"


def test_events_are_filtered_and_oldest_first(store):
    store.save(session="a", project="p", events=[Event("fit", 3.0, {"n": 3}), Event("usage", 1.0, {"n": 1})])
    store.save(session="b", events=[Event("fit", 2.0, {"n": 2})])

    def numbers(**filters):
        return [event.data["n"] for event in store.events(**filters)]

    assert numbers() == [1, 2, 3]
    assert numbers(kinds=["fit"]) == numbers(since=2.0) == [2, 3]
    assert numbers(session="a") == [1, 3]
    assert [(session.id, session.project) for session in store.sessions()] == [("b", ""), ("a", "p")]


def test_tenants_share_nothing(store):
    ours, theirs = store.for_tenant("ours"), store.for_tenant("theirs")
    secret, common = keep(ours, "secret plan", "common text", project="p")
    ours.save(session="s", records={"k": b"ours"}, events=[Event("fit", 1.0, {})])
    ours.update_state("k", lambda _: b"ours")
    for other in (theirs, store):
        keep(other, "common text", project="p")
        with pytest.raises(UnknownReference):
            other.read(secret)
        with pytest.raises(UnknownReference):
            other.forget(ref=secret)
        for query, scope in itertools.product(("secret", "ecre"), ({}, {"session": "s"}, {"project": "p"})):
            assert found(other, query, **scope) == []
        assert (other.records(["k"]), other.state("k"), other.events()) == ({}, None, [])
        assert other.save(session="s", records={"k": b"other"}) == {}
        other.forget(ref=common)
        other.gc(unused_since=float("inf"))
    assert (ours.read(secret), ours.read(common)) == ("secret plan", "common text")
    assert (found(ours, "common"), ours.records(["k"]), ours.check()) == ([common], {"k": b"ours"}, [])


def test_many_open_a_new_store_at_once(location):
    def open_and_save(n):
        with closing(open_store(location)) as store:
            return keep(store, f"text {n}")[0]

    with ThreadPoolExecutor(8) as pool:
        refs = list(pool.map(open_and_save, range(8)))
    with closing(open_store(location)) as store:
        assert sorted(found(store, "text")) == sorted(refs)


def test_an_older_store_is_upgraded_once_and_then_refused_by_older_code(location, store, monkeypatch):
    (ref,) = keep(store, "from before")
    with monkeypatch.context() as later:
        step = ("ALTER TABLE sessions ADD COLUMN note {bytes}",)
        later.setattr(database, "MIGRATIONS", [*database.MIGRATIONS, step])
        for _ in range(2):
            with closing(open_store(location)) as upgraded:
                assert upgraded.read(ref) == "from before"
    with pytest.raises(StoreError, match="upgrade Elbowroom"):
        open_store(location)


def test_a_failed_upgrade_changes_nothing(location, store, monkeypatch):
    (ref,) = keep(store, "from before")
    with monkeypatch.context() as later, pytest.raises(StoreError):
        later.setattr(database, "MIGRATIONS", [*database.MIGRATIONS, ("DROP TABLE passages", "NOT SQL")])
        open_store(location)
    with closing(open_store(location)) as reopened:
        assert reopened.read(ref) == "from before"


def test_a_closed_store_says_so(store):
    store.close()
    with pytest.raises(StoreError, match="is closed"):
        store.read(ref_of("x"))


@pytest.mark.parametrize("place", ["mysql://user:hunter2@host/db", "", "a\0b", 5])
def test_a_place_that_is_no_store_is_refused(place):
    with pytest.raises(BadInput) as caught:
        open_store(place)
    assert "hunter2" not in str(caught.value)
