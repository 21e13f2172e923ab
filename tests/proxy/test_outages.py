"""The archive is full, locked, damaged or frozen, and the work goes on."""

import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager

import psycopg
import pytest

from benchmarks import replicas
from elbowroom import Engine
from elbowroom._base.references import ref_of
from elbowroom.errors import StoreError
from elbowroom.store import open_store, outage
from elbowroom.store.archive import Archive
from tests.home import stored_events
from tests.provider import PATHS, script
from tests.proxy.bodies import long_history, post, server_log, tool_round, with_history
from tests.proxy.clients import Messages
from tests.proxy.errand import REF, digest_of, recall, search, source
from tests.proxy.serving import ELBOWROOM, ProxyProcess, metric


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(outage, "WAIT_SECONDS", 0.3)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


@contextmanager
def full(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        for verb in ("INSERT", "UPDATE"):
            db.execute(
                f"CREATE TRIGGER no_{verb} BEFORE {verb} ON sessions BEGIN SELECT RAISE(ABORT, 'full'); END"
            )
        yield
        db.executescript("DROP TRIGGER no_INSERT; DROP TRIGGER no_UPDATE")


@contextmanager
def locked(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def gone(path):
    def fail(*_, **__):
        raise StoreError("the store cannot be reached")

    with pytest.MonkeyPatch.context() as patch:
        for method in ("save", "read", "records", "state", "update_state", "search", "source"):
            patch.setattr(Archive, method, fail)
        yield


def log_of(number):
    return f"job {number}\n{server_log(300 + number).replace('worker', f'worker{number}')}"


def jobs(api, count):
    rounds = (tool_round(api, n, log_of(n), "Bash", {"command": f"./job {n}"}) for n in range(count))
    opening = {"role": "user", "content": "Run the jobs."}
    return with_history(api, [opening, *(message for messages in rounds for message in messages)])


def run_jobs(url, api, *counts):
    for count in counts:
        assert post(url, api, jobs(api, count)).status_code == 200


def caught_up(url):
    deadline = time.monotonic() + 30
    while not metric(url, "store_up"):
        assert time.monotonic() < deadline
        time.sleep(0.02)


def are_cut(turn):
    return [bool(REF.search(result)) for result in turn.results]


def assert_archived(location, texts):
    with closing(open_store(location)) as store:
        assert [store.read(ref_of(text)) for text in texts] == texts
        assert store.check() == []


@pytest.mark.parametrize(("api", "trouble"), list(zip(PATHS, [full, locked, gone], strict=True)))
def test_nothing_is_cut_during_an_outage_or_rewritten_after_it(serve, provider, path, api, trouble):
    url = serve().url
    run_jobs(url, api, 1)
    with trouble(path):
        run_jobs(url, api, 2, 3)
        assert (metric(url, "store_up"), metric(url, "faults_total")) == (0, 1)
    caught_up(url)
    assert_archived(path, [log_of(n) for n in range(3)])  # with no further request
    run_jobs(url, api, 3, 4)
    run_jobs(serve().url, api, 5)
    serve.stop()
    assert (are_cut(provider.turns[-1]), provider.breaks) == ([True, False, False, True, True], [])
    assert len(stored_events(path, kinds=["usage"])) == len(provider.turns)


@pytest.mark.parametrize("api", PATHS)
def test_nor_is_it_rewritten_if_the_proxy_ended_during_the_outage(serve, provider, path, api):
    run_jobs(serve().url, api, 1)
    with full(path):
        run_jobs(serve().url, api, 2, 3)
        serve.stop()
    run_jobs(serve().url, api, 4)
    assert (are_cut(provider.turns[-1]), provider.breaks) == ([True, False, False, True], [])
    assert_archived(path, [log_of(n) for n in range(4)])


def test_a_write_that_only_seemed_to_fail_does_not_undo_what_was_sent(serve, provider, monkeypatch):
    url, save = serve().url, Archive.save

    def unconfirmed(*args, **parts):
        save(*args, **parts)
        if parts.get("documents"):
            monkeypatch.setattr(Archive, "save", save)
            raise StoreError("no answer to the commit")

    run_jobs(url, "chat", 1)
    monkeypatch.setattr(Archive, "save", unconfirmed)
    run_jobs(url, "chat", 2)
    caught_up(url)
    run_jobs(serve().url, "chat", 3)
    assert provider.breaks == []


def test_only_the_first_request_waits_for_a_locked_store(serve, path, monkeypatch):
    url, save, tried = serve().url, Archive.save, []
    run_jobs(url, "chat", 1)
    with locked(path):
        run_jobs(url, "chat", 2)
        monkeypatch.setattr(Archive, "save", lambda *args, **parts: tried.append(1) or save(*args, **parts))
        run_jobs(url, "chat", 3, 4)
        assert tried == []
    caught_up(url)
    assert tried


def test_a_write_that_times_out_does_not_stop_reads_that_are_being_answered(path, monkeypatch):
    monkeypatch.setattr(outage.Backlog, "_probe", lambda self: None)
    with closing(outage.Backlog(lambda: open_store(path), print, 1 << 20)) as backlog:
        store = backlog.for_tenant("")
        ref = Engine(store).compress("Kept.").ref

        def wait_in_vain(_):
            time.sleep(0.3)
            store.read(ref)
            raise StoreError("locked")

        with pytest.raises(StoreError):
            backlog.call("", wait_in_vain, writes=True)
        assert (store.catch_up("default"), store.read(ref)) == (False, "Kept.")


def test_rounds_of_recall_outlast_an_outage(serve, provider, path):
    provider.model = script([search("plum")], ["One."], [search("pear")], ["Two."])
    url = serve().url
    agent = Messages(url)
    agent.ask("Remember plum.")
    with gone(path):
        assert agent.ask("Look.") == "Two."
        assert "cannot be reached" in provider.turns[-1].results[-1]
        agent.ask("Go on.")
    caught_up(url)
    agent.point_at(serve().url)
    agent.ask("And now?")
    assert (provider.rejections, provider.breaks) == ([], [])


def test_a_request_that_the_model_cannot_take_is_folded_even_so(serve, provider, path):
    provider.window, original = 8_000, source(1, 20)
    url = serve(budget=5_000).url
    with gone(path):
        post(url, "chat", long_history("chat", 10))
        assert provider.turns[-1].tokens > 5_000
        provider.model = script([recall(ref_of(original))])
        assert post(url, "chat", long_history("chat", 20)).status_code == 200
        assert digest_of(provider.turns[-1])
        assert original in provider.turns[-1].results[-1]
    caught_up(url)
    with closing(open_store(path)) as store:
        assert all(map(store.read, REF.findall(provider.turns[-1].text)))


def test_the_budget_holds_again_after_an_outage(serve, provider, path):
    url = serve(budget=5_000).url
    with full(path):
        post(url, "chat", long_history("chat", 12))
    post(url, "chat", long_history("chat", 13))
    assert [turn.tokens > 5_000 for turn in provider.turns] == [True, False]


def test_writes_that_are_given_up_are_made_again_from_the_next_request(serve, provider, path, monkeypatch):
    monkeypatch.setattr(outage, "HELD_BYTES", 40_000)
    url = serve().url
    run_jobs(url, "chat", 1)
    with gone(path):
        for count in range(2, 7):
            run_jobs(url, "chat", count)
            assert metric(url, "backlog_bytes") <= 40_000
        assert metric(url, "faults_total") > 1
    caught_up(url)
    run_jobs(url, "chat", 7)
    assert provider.breaks == []
    assert_archived(path, [log_of(n) for n in range(7)])


def test_what_is_held_is_kept_from_other_tenants(path):
    backlog = outage.Backlog(lambda: open_store(path), print, 1 << 20)
    with closing(backlog), gone(path):
        ann, bob = map(backlog.for_tenant, ("ann", "bob"))
        ref = Engine(ann).compress("Ann's secret").ref
        ann.save(session="default", records={"key": b"Ann's"})
        ann.update_state("key", lambda _: b"Ann's")
        assert (ann.read(ref), ann.records(["key"]), ann.state("key")) == (
            "Ann's secret",
            {"key": b"Ann's"},
            b"Ann's",
        )
        assert (bob.records(["key"]), bob.state("key")) == ({}, None)
        with pytest.raises(StoreError):
            bob.read(ref)


def test_an_archive_that_cannot_be_opened_is_used_once_it_can(serve, provider, path):
    path.write_text("not a database" * 100)
    server = serve(needs_store=False)
    run_jobs(server.url, "chat", 1, 2)
    assert "damaged" in server.store_problem
    assert path.read_text() == "not a database" * 100
    path.unlink()
    run_jobs(server.url, "chat", 3)
    assert (are_cut(provider.turns[-1]), provider.breaks) == ([False, False, True], [])
    assert_archived(path, [log_of(n) for n in range(3)])


def test_run_starts_the_agent_without_an_archive_and_says_so(provider, tmp_path):
    command = [*ELBOWROOM, "run", "--upstream", provider.url, "--store", tmp_path, "--", "echo", "it ran"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "it ran\n")
    assert "is a folder" in done.stderr


def test_a_replica_can_be_told_to_start_without_its_archive(provider, path):
    path.mkdir()
    with ProxyProcess(provider.url, "--store", path, "--start-without-store") as replica:
        run_jobs(replica.url, "chat", 1)
        assert metric(replica.url, "store_up") == 0
        path.rmdir()
        caught_up(replica.url)
    assert_archived(path, [log_of(0)])


def test_one_bound_holds_for_all_caches(serve):
    url = serve(cache_bytes=400_000, budget=5_000).url
    for number in range(12):
        post(url, "chat", long_history("chat", 12), headers={"x-elbowroom-session": str(number)})
    assert 200_000 < metric(url, "cache_bytes") <= 400_000


@pytest.mark.slow
def test_writes_resume_after_a_failover(serve, provider, postgres_url):
    """The old connections stay read-only, as those to a demoted primary do."""
    open_store(postgres_url).close()
    with psycopg.connect(postgres_url, autocommit=True) as admin:
        setting = f"ALTER DATABASE {admin.info.dbname} SET default_transaction_read_only = "
        admin.execute(setting + "on")
        url = serve(store=postgres_url).url
        run_jobs(url, "chat", 1)
        assert metric(url, "store_up") == 0
        admin.execute(setting + "off")
    caught_up(url)
    assert_archived(postgres_url, [log_of(0)])


@pytest.mark.slow
def test_a_replica_that_missed_a_freeze_sends_what_the_other_sent(provider, postgres_server, postgres_url):
    first, second = (ProxyProcess(provider.url, "--store", postgres_url) for _ in range(2))
    with first, second:
        run_jobs(first.url, "anthropic", 1)
        with postgres_server.frozen():
            run_jobs(first.url, "anthropic", 2, 3)
        caught_up(first.url)
        run_jobs(second.url, "anthropic", 4)
    assert (are_cut(provider.turns[-1]), provider.breaks) == ([True, False, False, True], [])


@pytest.mark.slow
def test_nothing_fails_or_is_lost_while_a_replica_is_killed_and_postgresql_is_frozen():
    outcome = replicas.measure(
        replicas.Plan(conversations=12, waves=2, thinking=0.3, freeze=7, affinity=True)
    )
    assert (outcome.failures, outcome.lost, outcome.wrongly_rewritten(affinity=True)) == ([], [], 0)
    assert outcome.counts["answered"] == 12 * 2 * 8
    assert outcome.counts["faults"] >= 3  # each replica met the freeze
    assert outcome.counts["folds"]
