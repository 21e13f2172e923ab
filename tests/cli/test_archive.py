"""`recall`, `search`, `forget` and `gc`."""

import json
import re
import sqlite3
from contextlib import closing

import pytest

from elbowroom._base.home import default_store
from elbowroom._base.references import ref_of, to_bytes
from elbowroom.cli import main
from elbowroom.store import open_store
from tests.store.saving import keep

LOG = "start\r\n\x1b[2Jdisk NOSPACE \0 \ud800\nend"
REF = ref_of(LOG)


@pytest.fixture
def run(capsysbinary, tmp_path):
    with closing(open_store()) as store:
        keep(store, LOG, session="first", project=str(tmp_path), label="Bash: make")
        keep(store, '{"items": [5, "NOSPACE"]}', session="second")
        keep(store.for_tenant("team"), "theirs")

    def run(*arguments):
        status = main(list(arguments))
        output, errors = capsysbinary.readouterr()
        return status, (output + errors).decode("utf-8", "surrogatepass")

    return run


def test_recall_prints_the_exact_bytes_or_a_part(run):
    assert to_bytes(run("recall", REF)[1]) == to_bytes(LOG)
    assert run("recall", REF, "--lines", "3") == (0, "end\n")
    assert run("recall", REF, "--grep", "^end") == (0, "3:end\n")
    assert run("recall", ref_of('{"items": [5, "NOSPACE"]}'), "--path", "items[0]") == (0, "5\n")
    assert json.loads(run("recall", REF, "--json")[1]) == {"ref": REF, "text": LOG}


def test_recall_gives_back_bytes_that_were_not_utf_8(capsysbinary):
    with closing(open_store()) as store:
        (ref,) = keep(store, b"caf\xe9".decode("utf-8", "surrogateescape"))
    assert main(["recall", ref]) == 0
    assert capsysbinary.readouterr().out == b"caf\xe9"


def test_search_states_its_scope_and_prints_no_control_codes(run, tmp_path, monkeypatch):
    status, output = run("search", "nospace")
    assert status == 0 and re.search(
        rf"{REF}  line 2  result Bash: make, by tool, .*\n  \(project {tmp_path}, session first\)", output
    )
    assert output.endswith("2 hits in all sessions.\n") and "\x1b" not in output
    assert run("search", "disk", "--session", "second") == (0, "No hits in session second.\n")
    for narrow in (["--role", "user"], ["--failed"], ["--until", "2020-01-01"]):
        assert run("search", "nospace", *narrow) == (0, "No hits in all sessions.\n")
    monkeypatch.chdir(tmp_path)
    hits = json.loads(run("search", "nospace", "--project", ".", "--json")[1])["hits"]
    assert [hit["ref"] for hit in hits] == [REF]


def test_search_counts_near_misses_apart_and_names_what_they_lack(run):
    output = run("search", "start", "nospace")[1]
    assert output.endswith("1 hit and 1 near miss in all sessions.\n") and "near miss: lacks start" in output
    assert run("search", "start", "zebra")[1].endswith("Only 1 near miss in all sessions.\n")
    (hit,) = json.loads(run("search", "start", "zebra", "--json")[1])["hits"]
    assert (hit["partial"], hit["missing"]) == (True, ["zebra"])


def test_a_tenant_is_named(run):
    assert run("recall", ref_of("theirs"))[0] == 2
    assert run("recall", ref_of("theirs"), "--tenant", "team") == (0, "theirs")


def test_forget(run):
    status, printed = run("forget", REF)
    assert (status, printed.splitlines()[0]) == (0, f"Deleted 1 original ({len(to_bytes(LOG))} bytes).")
    status, output = run("recall", REF)
    assert status == 2 and "deleted by its owner" in output
    assert json.loads(run("forget", "--session", "second", "--json")[1])["sessions"] == 1
    status, output = run("forget", "--session", "frist")
    assert status == 2 and "'first'" in output


def test_gc(run):
    assert "Deleted 0 originals" in run("gc")[1]
    assert "Would delete 2 sessions and 2 originals" in run("gc", "--older-than", "0", "--dry-run")[1]
    assert run("gc", "--older-than", "0", "--compact") == (0, "Compacted the archive.\n")
    assert run("recall", REF)[0] == 0
    assert "Deleted 2 sessions" in run("gc", "--older-than", "0h")[1]
    assert run("recall", REF)[0] == 2
    with pytest.raises(SystemExit, match="2"):
        run("gc", "--older-than", "soon")


def test_the_check_fails_for_a_damaged_archive(run):
    assert run("gc", "--check") == (0, "The archive is sound.\n")
    with closing(sqlite3.connect(default_store())) as connection, connection:
        connection.execute("UPDATE passages SET body = x'00'")
    status, output = run("gc", "--check")
    assert status == 1 and REF in output


def test_a_mistyped_store_is_not_created(run, tmp_path):
    status, output = run("search", "x", "--store", str(tmp_path / "typo.db"))
    assert status == 2 and "no store at" in output and not (tmp_path / "typo.db").exists()


def test_a_recall_through_a_pipe_is_recorded(run):
    assert main(["recall", REF, "--lines", "1"]) == 0
    with closing(open_store()) as store:
        [event] = store.events(kinds=["recall"])
    assert (event.data["ref"], event.data["tokens"]) == (REF, 2)
