"""`forget` and `gc`, on both databases."""

import random
import time

import pytest

from elbowroom import BadInput, Forgotten
from elbowroom._base.references import ref_of
from elbowroom.store import Document, Event, Removed
from tests.store.saving import found, keep


def test_a_forgotten_text_is_gone_from_every_session_until_it_is_saved_again(store):
    secret, other = keep(store, "secret é", "other", session="a")
    keep(store, "secret é", session="b")
    assert store.forget(ref=secret) == Removed(0, 1, 9)
    assert store.forget(ref=secret) == Removed(0, 0, 0)
    with pytest.raises(Forgotten, match="do not retry"):
        store.read(secret)
    assert found(store, "secret") == found(store, "secret", session="b") == []
    assert store.read(other) == "other"
    keep(store, "secret é", session="b")
    assert (store.read(secret), found(store, "secret"), store.check()) == ("secret é", [secret], [])


def test_a_forgotten_session_leaves_what_others_use(store):
    own, shared = keep(store, "own text", "shared text", session="a", project="p")
    keep(store, "shared text", session="b", project="p")
    store.save(session="a", records={"own": b"1", "shared": b"2"}, events=[Event("fit", 1.0, {})])
    store.save(session="b", records={"shared": b"2"})
    store.update_state("a's", lambda _: b"x", session="a")
    assert store.forget(session="a") == Removed(1, 1, 8)
    with pytest.raises(Forgotten):
        store.read(own)
    assert found(store, "text") == found(store, "text", project="p") == [shared]
    assert (store.records(["own", "shared"]), store.events(), store.state("a's")) == (
        {"shared": b"2"},
        [],
        None,
    )
    assert store.check() == []


def test_gc_takes_only_sessions_that_have_not_been_used(store):
    old = keep(store, *(f"old {n}" for n in range(700)), session="old")
    (revived,) = keep(store, "revived", session="revived")
    moment = time.time()
    store.save(session="revived")
    preview = store.gc(unused_since=moment, dry_run=True)
    assert store.read(old[0]) == "old 0"
    assert store.gc(unused_since=moment) == preview
    assert (preview.sessions, preview.documents) == (1, 700)
    assert (store.read(revived), found(store, "old"), store.check()) == ("revived", [], [])


@pytest.mark.parametrize("arguments", [{}, {"ref": "er_0123456789abcdef", "session": "s"}])
def test_forget_needs_one_target(store, arguments):
    with pytest.raises(BadInput, match="either"):
        store.forget(**arguments)


def test_search_agrees_with_a_model_through_random_saves_and_removals(store):
    chance = random.Random(4)
    projects = {"a": "p", "b": "p", "c": "q", "d": "q"}
    held = {session: set() for session in projects}
    for _ in range(120):
        session, text = chance.choice("abcd"), f"word {chance.randrange(6)}"
        if (roll := chance.random()) < 0.75:
            held[session].update(keep(store, text, session=session, project=projects[session], label=session))
        elif roll < 0.9:
            store.forget(session=session)
            held[session] = set()
        elif ref_of(text) in held[session]:
            store.forget(ref=ref_of(text))
            held = {name: refs - {ref_of(text)} for name, refs in held.items()}
        assert set(found(store, "word", session=session)) == held[session]
        assert set(found(store, "word", project="p")) == held["a"] | held["b"]
        assert set(found(store, "word")) == set().union(*held.values())
    assert store.check() == []


def test_gc_spares_what_a_session_in_use_cites_and_all_that_leads_on_from_it(store):
    cited, deep, behind, _ = keep(store, "cited log", "deep text", "first message", "other", session="idle")
    page = f"[elbowroom summary] ref={deep}"
    store.save(
        session="idle",
        documents=[Document(page, "summary", searchable=False)],
        records={f"digest/{ref_of(page)}": behind.encode(), "view/1": b"x"},
    )
    moment = time.time()
    keep(store, f"The log is in {cited}.", session="fork")
    store.save(session="fork", records={"view/2": f"all of them: ref={ref_of(page)}".encode()})
    preview = store.gc(unused_since=moment, dry_run=True)
    assert store.gc(unused_since=moment) == preview == Removed(1, 1, len("other"))
    assert [store.read(ref) for ref in (cited, deep, behind)] == ["cited log", "deep text", "first message"]
    assert list(store.records([f"digest/{ref_of(page)}", "view/1"])) == [f"digest/{ref_of(page)}"]
    assert (found(store, "deep", session="fork"), store.check()) == ([deep], [])
    assert store.gc(unused_since=time.time()).documents == 5


def test_quotes_go_with_a_text_and_words_that_another_original_has_prove_nothing(store):
    common = "from the standard library import everything"
    text, _ = keep(store, f"{common}\nthe vault opens at dawn", common, label="Bash: cat")
    written = [f"[elbowroom] {quote}" for quote in ("The vault opens\n at dawn", f"see {text}", common)]
    store.save(
        session="s",
        documents=[Document(one, "shown", searchable=False) for one in written],
        records={"view/1": b'["the vault opens at dawn"]', "view/2": b"[]", "digest/1": b"[]"},
        events=[Event("recall", 1.0, {"query": "the vault opens at dawn", "tokens": 5})],
    )
    (labelled,) = keep(store, "done", label="Bash: echo the vault opens at dawn")
    store.forget(ref=text)
    assert store.forgotten(map(ref_of, written)) == set(map(ref_of, written[:2]))
    assert list(store.records(["view/1", "view/2", "digest/1"])) == ["digest/1"]
    assert store.events()[0].data == {"query": "[forgotten]", "tokens": 5}
    assert (found(store, "vault"), found(store, "done"), store.check()) == ([], [labelled], [])
    assert store.purge(text="library import").removed.documents == 1


def test_an_import_dates_its_session_and_brings_back_only_what_expired(store):
    forgotten, expired = keep(store, "forgotten", "expired")
    store.forget(ref=forgotten)
    store.gc(unused_since=time.time())
    documents = [Document("forgotten", "user", time=100.0), Document("expired", "user", time=200.0)]
    store.save(session="log", documents=documents, imported=True)
    assert (found(store, "forgotten"), found(store, "expired")) == ([], [expired])
    assert [(one.first_used, one.last_used) for one in store.sessions()] == [(100.0, 200.0)]
