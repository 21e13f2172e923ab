"""What is particular to a file: permissions, locks, damage and space."""

import os
import random
import sqlite3
import stat
import subprocess
import sys
import zlib
from contextlib import closing
from pathlib import Path

import pytest

from elbowroom import BadInput, Forgotten, StoreError
from elbowroom.store import open_store, sqlite
from tests.store.saving import found, keep

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX")


@pytest.fixture
def location(tmp_path):
    return tmp_path / "new folder" / "store.db"


def noise(seed, size=50_000):
    return random.Random(seed).randbytes(size // 2).hex(" ", 4)


def on_disk(location):
    return b"".join(path.read_bytes() for path in location.parent.iterdir())


def test_the_default_store_is_in_elbowroom_home(scratch_home):
    open_store().close()
    assert (scratch_home / ".elbowroom" / "store.db").exists()


def test_a_missing_store_is_not_made_unless_that_is_wanted(location):
    with pytest.raises(BadInput, match="no store at"):
        open_store(location, create=False)
    assert not location.parent.exists()


@posix_only
def test_only_the_owner_can_read_it(location):
    before = os.umask(0)
    try:
        store = open_store(location)
    finally:
        os.umask(before)
    keep(store, "private")
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in location.parent.iterdir()}
    assert modes == {"store.db": 0o600, "store.db-wal": 0o600, "store.db-shm": 0o600}
    assert stat.S_IMODE(location.parent.stat().st_mode) == 0o700
    store.close()
    location.chmod(0o644)
    open_store(location).close()
    assert stat.S_IMODE(location.stat().st_mode) == 0o600


def test_a_locked_store_can_be_read_and_says_why_it_cannot_be_written(location, store, monkeypatch):
    monkeypatch.setattr("elbowroom.store.deadlines.WAIT_SECONDS", 0.05)
    (ref,) = keep(store, "before")
    with closing(sqlite3.connect(location, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreError, match="locked by another process"):
            keep(store, "during")
        with closing(open_store(location)) as reader:
            assert (reader.read(ref), found(reader, "before")) == ("before", [ref])
    assert store.read(keep(store, "after")[0]) == "after"


def test_a_full_disk_is_named_and_loses_nothing(location, store, monkeypatch):
    connect = sqlite.Sqlite._connect

    def on_a_small_disk(database):
        connection = connect(database)
        connection.execute("PRAGMA max_page_count = 200")
        return connection

    saved = {}
    with monkeypatch.context() as patch:
        patch.setattr(sqlite.Sqlite, "_connect", on_a_small_disk)
        with closing(open_store(location)) as small:
            with pytest.raises(StoreError, match="disk is full"):
                for seed in range(100):
                    saved[keep(small, noise(seed))[0]] = noise(seed)
            assert saved and {ref: small.read(ref) for ref in saved} == saved
    assert store.check() == []
    assert store.read(keep(store, noise(-1))[0]) == noise(-1)


def test_a_file_that_is_not_a_store_is_left_as_it_is(tmp_path):
    notes, foreign = tmp_path / "notes.txt", tmp_path / "app.db"
    notes.write_text("my notes\n" * 100)
    with closing(sqlite3.connect(foreign)) as connection:
        connection.execute("CREATE TABLE orders (id)")
    for path, cause in ((notes, "not a store"), (foreign, "another program's database")):
        before = path.read_bytes(), path.stat().st_mode
        with pytest.raises(StoreError, match=cause):
            open_store(path)
        assert (path.read_bytes(), path.stat().st_mode) == before
    with pytest.raises(StoreError, match="is a folder"):
        open_store(tmp_path)
    with pytest.raises(StoreError, match="cannot be created"):
        open_store(notes / "store.db")


@pytest.mark.parametrize("body", [b"garbage", zlib.compress(b"another word")])
def test_a_damaged_text_is_reported_and_can_be_replaced(location, store, body):
    damaged, sound = keep(store, "first word", "second word")
    with closing(sqlite3.connect(location)) as connection, connection:
        connection.execute("UPDATE passages SET body = ? WHERE id = (SELECT min(id) FROM passages)", (body,))
    with pytest.raises(StoreError, match="damaged"):
        store.read(damaged)
    assert store.check() == [f"{damaged} is not what was saved"]
    assert sound in found(store, "word")
    store.forget(ref=damaged)
    keep(store, "first word")
    assert (store.read(damaged), store.check()) == ("first word", [])


def test_random_damage_never_gives_a_wrong_text_or_a_stray_exception(location, store):
    texts = [noise(seed, 3000) for seed in range(30)]
    refs = keep(store, *texts)
    store.close()
    sound, noticed = location.read_bytes(), 0
    for seed in range(60):
        chance, data = random.Random(seed), bytearray(sound)
        for _ in range(20):
            at = (
                chance.randrange(len(data) // 4096) * 4096
                + chance.choice([8, 100, 4000])
                + chance.randrange(90)
            )
            data[at] = chance.randrange(256)
        copy = location.with_name(f"{seed}.db")
        copy.write_bytes(data if seed % 10 else sound[: len(sound) // 2])
        try:
            with closing(open_store(copy)) as damaged:
                damaged.check()
                damaged.search(texts[0][:8])
                damaged.sessions()
                assert [damaged.read(ref) for ref in refs] == texts
                keep(damaged, "more")
        except (StoreError, LookupError) as error:
            assert type(error).__module__ == "elbowroom.errors"
            noticed += 1
    assert noticed > 20


def test_a_forgotten_secret_leaves_no_trace_in_the_files(location, store):
    keep(store, noise(1))
    (ref,) = keep(store, "password zqxjkvbwhunter", label="Bash: cat vaultfilename")
    keep(store, noise(2))
    traces = [b"qxjkvbwhunter", b"vaultfilename", zlib.compress(b"password zqxjkvbwhunter", 3)]
    assert all(trace in on_disk(location) for trace in traces)
    store.forget(ref=ref)
    assert not any(trace in on_disk(location) for trace in traces)
    with pytest.raises(Forgotten):
        store.read(ref)


def test_a_large_file_leaves_its_index_to_gc_and_says_so(location, store, monkeypatch):
    monkeypatch.setattr(sqlite, "QUICK_SCRUB_BYTES", 0)
    (ref,) = keep(store, "password zqxjkvbwhunter")
    assert store.forget(ref=ref).traces_remain and b"qxjkvbwhunter" in on_disk(location)
    assert found(store, "zqxjkvbwhunter") == []
    assert not store.gc(unused_since=0).traces_remain and b"qxjkvbwhunter" not in on_disk(location)


def test_texts_are_compressed_and_gc_gives_the_space_back(location, store):
    log = "".join(f"2026-01-01 12:00:{n % 60:02} INFO request handled without error\n" for n in range(20_000))
    keep(store, log)
    store.close()
    full = len(on_disk(location))
    assert full < len(log) / 2
    with closing(open_store(location)) as reopened:
        reopened.gc(unused_since=float("inf"))
        assert len(on_disk(location)) < full / 2


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_uses_its_own_connection(store):
    keep(store, "parent")
    if not (child := os.fork()):
        try:
            keep(store, "child")
            store.close()
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    keep(store, "parent again")
    assert (len(found(store, "child")), store.check()) == (1, [])


def test_a_store_in_memory_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with closing(open_store(":memory:", create=False)) as store:
        assert store.read(keep(store, "text")[0]) == "text"
    assert not list(Path().iterdir())


def test_saving_loads_neither_search_nor_the_other_database():
    script = "from elbowroom.store import *; open_store().save(session='s'); import sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split()
    assert "elbowroom.store.sqlite" in loaded
    assert not {"elbowroom.store.search", "psycopg"} & set(loaded)
