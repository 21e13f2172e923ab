import os
import random
import shutil
import sqlite3
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from elbowroom.cost import index
from elbowroom.models import ModelTable
from tests.cost.reports import inputs, report, totals
from tests.transcripts.logs import ClaudeLog


@pytest.fixture
def cache(scratch_home):
    return scratch_home / ".elbowroom/cost-cache"


@pytest.fixture
def opened(monkeypatch):
    """The names of the logs that were read."""
    names, read_log = [], index._read_log

    def spy(client, log):
        names.append(Path(os.fsdecode(log.path)).stem)
        return read_log(client, log)

    monkeypatch.setattr(index, "_read_log", spy)
    return names


def settle():
    """A log that changed a moment ago is not trusted to have stopped."""
    time.sleep(0.03)


def test_later_runs_read_only_changed_logs_and_look_up_no_prices(opened, monkeypatch):
    log = ClaudeLog("a").answer(input=1).save()
    ClaudeLog("a", agent="x").answer(input=10).save()
    ClaudeLog("b").answer(input=100).save()
    settle()
    first = report()
    opened.clear()
    monkeypatch.delattr(ModelTable, "tiers")
    assert (report(), opened) == (first, [])
    log.answer(input=1000).save()
    assert (totals()[1], opened) == (1111, ["a"])


def test_a_rewrite_that_keeps_the_size_and_the_time_is_seen():
    log = ClaudeLog().prompt("x" * 50_000).answer(input=111).prompt("x" * 50_000).save()
    settle()
    before = log.path.stat()
    assert totals()[1] == 111
    log.path.write_text(log.text().replace('"input_tokens": 111', '"input_tokens": 222'))
    os.utime(log.path, ns=(before.st_atime_ns, before.st_mtime_ns))
    settle()
    assert totals()[1] == 222


def test_a_request_passes_to_its_copy_when_the_original_is_deleted():
    original = ClaudeLog("a").answer("m", input=1, output=9).save()
    ClaudeLog("b").answer("m", input=1, output=2).answer(input=10).save()
    settle()
    assert inputs("session") == {"a": 1, "b": 10}
    original.path.unlink()
    assert (inputs("session"), totals()[2]) == ({"b": 11}, 2)


@pytest.mark.parametrize("seed", range(3))
def test_after_any_changes_the_index_agrees_with_a_plain_count_and_a_fresh_index(seed, cache):
    chance, logs = random.Random(seed), {}
    for _ in range(12):
        name = chance.choice("abc"), chance.choice([None, "x"])
        log = logs.setdefault(name, ClaudeLog(name[0], agent=name[1])).save()
        action = chance.choice(["append", "append", "truncate", "delete"])
        if action == "delete":
            logs.pop(name).path.unlink()
        else:
            del log.rows[len(log.rows) // 2 if action == "truncate" else len(log.rows) :]
            for _ in range(4):
                log.answer(f"m{chance.randrange(12)}", input=1, output=chance.randrange(4))
            log.save()
        settle()
        best = {}
        for message in (row["message"] for log in logs.values() for row in log.rows):
            best[message["id"]] = max(best.get(message["id"], 0), message["usage"]["output_tokens"])
        assert totals()[:3] == (len(best), len(best), sum(best.values()))
    incremental = report("session")
    shutil.rmtree(cache)
    assert report("session") == incremental


def run_sql(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(statement)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b"junk" * 999),
        lambda path: path.write_bytes(path.read_bytes()[:5000]),
        lambda path: run_sql(path, "UPDATE sessions SET summary = x'c1'"),
        lambda path: run_sql(path, "DROP TABLE sessions"),
        lambda path: run_sql(path, "UPDATE about SET version = '99'"),
        lambda path: path.with_name("prices.json").write_text('{"origin": '),
    ],
)
def test_a_damaged_or_foreign_index_is_rebuilt(cache, damage, opened):
    ClaudeLog().answer(input=1).save()
    settle()
    sound = report()
    damage(next(cache.glob("*.db")))
    assert report() == sound
    opened.clear()
    assert (report(), opened) == (sound, [])


def test_a_locked_or_impossible_index_costs_only_time(cache, monkeypatch):
    ClaudeLog().answer(input=1).save()
    report()
    monkeypatch.setattr(index, "_WAIT_SECONDS", 0.01)
    with closing(sqlite3.connect(next(cache.glob("*.db")))) as other:
        other.execute("BEGIN EXCLUSIVE")
        locked = report()
    shutil.rmtree(cache)
    cache.write_text("a file where the folder should be")
    for result in (locked, report()):
        assert result["totals"]["input"] == 1
        assert "the index is not usable" in result["warnings"][0]


def test_an_unreadable_log_is_named_and_tried_again(monkeypatch):
    log = ClaudeLog().answer(input=1).save()
    settle()

    def refuse(client, log):
        raise PermissionError

    with monkeypatch.context() as patch:
        patch.setattr(index, "_read_log", refuse)
        assert report()["warnings"] == [f"could not read 1 of the logs and folders, such as {log.path}"]
    assert totals()[1] == 1


@pytest.mark.skipif(os.name == "nt", reason="no permission bits")
def test_only_the_owner_can_read_the_index(cache):
    ClaudeLog().answer(input=1).save()
    report()
    assert {stat.S_IMODE(path.stat().st_mode) for path in cache.iterdir()} == {0o600}


def test_reports_can_run_at_once():
    for session in "abc":
        ClaudeLog(session).answer(input=1).save()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: report(), range(4)))
    assert [(each["totals"]["input"], each["warnings"]) for each in results] == [(3, [])] * 4


@pytest.mark.parametrize("has_processes", [True, False])
def test_many_logs_are_read_in_other_processes_if_there_can_be_any(monkeypatch, opened, has_processes):
    def unsupported(*arguments):
        raise NotImplementedError

    for session in "abc":
        ClaudeLog(session).answer("shared", input=1).answer(input=10).save()
    monkeypatch.setattr(index, "PARALLEL_BYTES", 0)
    monkeypatch.setattr(index, "_BATCH_BYTES", 1)
    monkeypatch.setattr(index, "_workers", lambda: 2)
    if not has_processes:
        monkeypatch.setattr("concurrent.futures.ProcessPoolExecutor", unsupported)
    assert totals()[:2] == (4, 31)
    assert len(opened) == (0 if has_processes else 3)
