"""`elbowroom import`, from logs in the shapes that the hosts write."""

import json
import os
import pty
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import zstandard

from elbowroom import Engine, Forgotten
from elbowroom._base.faults import read_faults
from elbowroom._base.home import default_store, hermes_root, openclaw_home, pi_home
from elbowroom._base.references import ref_of
from elbowroom.cli import main
from elbowroom.hosts.claude_code.payload import parse_payload
from elbowroom.hosts.codex import hook as codex_hook
from elbowroom.importing import importer
from elbowroom.store.archive import Archive
from elbowroom.transcripts import read_recording
from tests.home import write_settings
from tests.transcripts.logs import DAY, START, ClaudeLog, CodexLog, stamp

FIX = "We fixed the flaky upload by renewing the lease."


@pytest.fixture
def run(capsys):
    def run(*arguments, status=0):
        capsys.readouterr()
        assert main(["import", *map(str, arguments), "--json"]) == status
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def engine():
    with Engine() as opened:
        yield opened


def claude(session="main", project="/home/dev/app", **more):
    log = ClaudeLog(session, project, **more).prompt(f"Why does the upload of {session} fail?")
    log.tool("Bash", {"command": "make upload"}, "lease expired")
    return log.answer(content=[{"type": "text", "text": FIX}]).save()


def database(path, script):
    path.parent.mkdir(parents=True)
    opened = sqlite3.connect(path, isolation_level=None)
    opened.executescript(script)
    return closing(opened)


def pi_rows(*texts):
    rows = [{"type": "session", "id": "s", "cwd": "/home/dev/app"}]
    for number, text in enumerate(texts):
        message = {"role": ("user", "assistant")[number % 2], "content": text}
        rows.append({"type": "message", "timestamp": stamp(START), "message": message})
    return [json.dumps(row) for row in rows]


def test_a_hit_has_the_project_date_and_speaker_that_the_log_gives(run, engine):
    claude().prompt("A skill about the upload.", isMeta=True).answer().save()
    ClaudeLog("main", agent="a1").prompt("Trace the upload.").answer().save()
    CodexLog(project="/home/dev/site").wait(30 * DAY).say("user", "Tune the upload.").save()
    assert run()["imported"] == {"claude-code": 2, "codex": 1}
    hit = engine.search("how did we fix the flaky upload")[0]
    assert (hit.snippet, hit.project, hit.speaker, hit.time) == (FIX, "/home/dev/app", "assistant", START + 4)
    said = {hit.snippet for hit in engine.search("upload", role="user")}
    assert said == {"Why does the upload of main fail?", "Tune the upload."}
    assert [hit.session for hit in engine.search("upload", since=START + DAY)] == ["thread"]
    assert [(one.id, one.first_used) for one in engine.store.sessions()][1:] == [("main", START + 1)]
    assert "lease expired" in engine.call_tool("elbowroom_recall", {"ref": hit.ref, "around": 1})


def test_the_logs_of_pi_openclaw_and_hermes(run, engine):
    path = Path(pi_home(), "sessions", "app", "2026-07-01T12-00-00-000Z_of-pi.jsonl")
    path.parent.mkdir(parents=True)
    path.write_text("\n".join(pi_rows("Feed the heron.")))
    with database(
        Path(openclaw_home(), "agents/main/agent/openclaw-agent.sqlite"),
        """CREATE TABLE session_windows (session_id, session_key, spawned_by, created_at);
        CREATE TABLE transcript_events (session_id, seq, event_json, event_zstd, created_at);
        INSERT INTO session_windows VALUES ('of-openclaw', 'main', NULL, 1)""",
    ) as opened:
        for number, row in enumerate(pi_rows("Hello.", "The heron is fed.")):
            packed = (None, zstandard.compress(row.encode())) if number == 2 else (row, None)
            opened.execute(
                "INSERT INTO transcript_events VALUES ('of-openclaw', ?, ?, ?, 1)", (number, *packed)
            )
    with database(
        Path(hermes_root(), "profiles/work/state.db"),
        """CREATE TABLE sessions (id, source, parent_session_id, end_reason, model_config, cwd, started_at);
        CREATE TABLE messages (id, session_id, role, content, tool_call_id, tool_calls, timestamp, active);
        INSERT INTO sessions VALUES ('of-hermes', 'cli', NULL, 'compression', NULL, '/home/dev/app', 1),
            ('next', 'cli', 'of-hermes', NULL, NULL, NULL, 2),
            ('helper', 'subagent', 'next', NULL, NULL, NULL, 3);
        INSERT INTO messages VALUES (1, 'next', 'user', 'Count each heron.', NULL, NULL, 5, 1),
            (2, 'next', 'user', 'An undone heron.', NULL, NULL, 6, 0),
            (3, 'helper', 'user', 'Count the egrets.', NULL, NULL, 7, 1)""",
    ):
        pass
    assert run()["imported"] == {"pi": 1, "openclaw": 1, "hermes": 2}
    found = sorted((hit.session, hit.project) for hit in engine.search("heron"))
    assert found == [(f"of-{host}", "/home/dev/app") for host in ("hermes", "openclaw", "pi")]
    assert run()["unchanged"] == 4
    assert engine.store.forget(session="of-hermes").sessions == 2


def test_only_what_is_new_is_read(run, engine, monkeypatch):
    log, _ = claude(), claude("other")
    run()
    log.prompt("And the download?").save()
    opened = []
    monkeypatch.setattr(
        "elbowroom.importing.logs.read_recording", lambda p: opened.append(p) or read_recording(p)
    )
    assert run()["unchanged"] == 1 and opened == [os.path.realpath(log.path)]
    assert len(engine.search("download")) == 1
    assert run("--again")["imported"] == {"claude-code": 2}


def test_an_interrupted_import_goes_on_and_ends_as_a_whole_one_does(run, monkeypatch, tmp_path):
    for session in "abc":
        claude(session)
    run("--store", tmp_path / "whole.db")
    saves, save = iter(range(100)), Archive.save

    def interrupting(*arguments, **options):
        if next(saves) == 6:
            raise KeyboardInterrupt
        return save(*arguments, **options)

    monkeypatch.setattr(importer, "_BATCH_CHARS", 1)
    monkeypatch.setattr(Archive, "save", interrupting)
    assert run(status=130)["imported"] == {"claude-code": 1}
    assert run()["unchanged"] == 1
    assert links(default_store()) == links(tmp_path / "whole.db")


def links(store):
    sql = """SELECT s.name, d.ref, l.kind, l.turn, l.time FROM links l JOIN sessions s ON s.id = l.session
        JOIN documents d ON d.id = l.document WHERE l.kind <> CAST('summary' AS BLOB) ORDER BY 1, 2"""
    with closing(sqlite3.connect(store)) as opened:
        return opened.execute(sql).fetchall()


def test_what_a_hook_archived_is_not_doubled_and_gets_its_true_date(run, engine):
    log = CodexLog().say("user", "Why?").command("make", "lease expired").say("assistant", FIX).save()
    event = {"hook_event_name": "PreCompact", "session_id": "thread", "transcript_path": str(log.path)}
    codex_hook.respond(parse_payload(json.dumps(event).encode()))
    before = links(default_store())
    run()
    assert [link[:4] for link in links(default_store())] == [link[:4] for link in before]
    assert [hit.time for hit in engine.search("flaky")] == [START + 6]


def test_what_was_forgotten_is_not_imported_again(run, engine):
    kept = claude().tool("Bash", {"command": "unlock zqxjv"}, "unlocked").save()
    claude("gone")
    run()
    (call,) = engine.search("zqxjv", role="assistant")
    assert main(["forget", call.ref]) == main(["forget", "--session", "gone"]) == 0
    ClaudeLog("gone", agent="a1").prompt("A late subagent.").save()
    fork = ClaudeLog("fork").prompt("Again.").tool("Bash", {"command": "unlock zqxjv"}, "unlocked once more")
    fork.tool(
        "mcp__elbowroom__search", {"query": "unlock"}, f"[elbowroom search] ref={call.ref} unlock zqxjv"
    ).save()
    kept.prompt("Go on.").save()
    assert run("--again")["forgotten"] == 2
    assert {one.id for one in engine.store.sessions()} == {"main", "fork"}
    assert engine.search("once more") and engine.store.purge(text="k zqxjv", dry_run=True).quotes == 0
    assert engine.search("zqxjv") == []
    with pytest.raises(Forgotten):
        engine.recall(call.ref)


def test_what_gc_deleted_stays_away_until_its_log_grows(run, engine):
    log = claude()
    run()
    assert main(["gc", "--older-than", "1d"]) == 0
    assert run()["unchanged"] == 1 and not engine.search("flaky")
    log.prompt("Back again.").save()
    run()
    assert engine.recall(ref_of(FIX)) == FIX


@pytest.mark.parametrize("entry", ["/home/dev/secret [1]", "/home/dev/secret [1]/", "*/secret *"])
def test_an_excluded_project_is_imported_only_once_it_is_no_longer_excluded(run, engine, entry):
    claude("in", "/home/dev/secretary")
    claude("out", "/home/dev/secret [1]/api")
    write_settings(f'[archive]\nexclude = ["{entry}"]')
    assert run()["excluded"] == 1 and [one.id for one in engine.store.sessions()] == ["in"]
    write_settings("")
    assert run()["imported"] == {"claude-code": 1}


@pytest.mark.parametrize("text", ['[archive]\nexclude = ["secret"]', '[archive]\nexclude = ["/a"'])
def test_exclusions_that_cannot_be_read_stop_the_import(capsys, text):
    claude()
    write_settings(text)
    assert main(["import"]) == 2 and "settings.toml" in capsys.readouterr().err
    assert not os.path.exists(default_store())


def test_the_hooks_archive_and_cut_nothing_in_an_excluded_project(tmp_path):
    write_settings(f"[archive]\nexclude = [{json.dumps(str(tmp_path))}]")
    output = {"stdout": "".join(f"INFO copied block {n}\n" for n in range(900)), "stderr": ""}
    event = {
        "hook_event_name": "PostToolUse",
        "session_id": "s",
        "tool_name": "Bash",
        "tool_response": output,
    }

    def hook(folder):
        stdin = json.dumps(event | {"cwd": folder, "tool_input": {"command": f"./job {folder}"}})
        command = [sys.executable, "-m", "elbowroom", "hook"]
        return subprocess.run(command, input=stdin, capture_output=True, text=True, check=True).stdout

    assert hook(str(tmp_path)) == "" and not os.path.exists(default_store()) and read_faults() == []
    assert "[elbowroom" in hook("/home/dev/app")


def test_commands_archive_nothing_in_an_excluded_folder(tmp_path, monkeypatch, capfd):
    write_settings(f"[archive]\nexclude = [{json.dumps(str(tmp_path))}]")
    monkeypatch.chdir(tmp_path)
    log = "".join(f"INFO copied block {n}\n" for n in range(900))
    (tmp_path / "job.log").write_text(log)
    (tmp_path / "request.json").write_text(
        '{"model": "gpt-5", "messages": [{"role": "user", "content": "Hi"}]}'
    )
    for words in (["run", "--", "true"], ["compress", "job.log"], ["fit", "request.json"]):
        assert main(words) != 0 and "is excluded" in capfd.readouterr().err
    assert main(["exec", "--", "cat", "job.log"]) == 0 and capfd.readouterr().out == log
    assert not os.path.exists(default_store())
    assert main(["compress", "job.log", "--store", "own.db"]) == 0 and "[elbowroom" in capfd.readouterr().out


def test_a_bad_log_does_not_stop_the_others(run, engine, tmp_path, capsys):
    log = claude().raw('{"type": "user", "mess').save()
    log.path.with_name("other.jsonl").write_text('{"not": "a log"}\n')
    log.path.with_name("packed.jsonl.zst").write_bytes(b"")
    outcome = run(log.path.parent, status=1)
    assert (outcome["imported"], outcome["empty"], len(outcome["failed"])) == ({"claude-code": 1}, 1, 1)
    assert list(outcome["warnings"].values()) == [["skipped 1 cut-off or corrupt row"]]
    for path, cause in ((tmp_path / "typo", "no file"), (log.path.with_name("other.jsonl"), "not a log")):
        assert main(["import", str(path)]) == 2 and cause in capsys.readouterr().err


def test_install_names_the_import_where_nobody_can_answer(capsys, run):
    CodexLog().say("user", "Hello.").save()
    assert main(["install", "codex"]) == 0 and "1 earlier log of Codex" in capsys.readouterr().out
    assert run()["imported"] == {"codex": 1}
    assert main(["install", "codex"]) == 0 and "earlier log" not in capsys.readouterr().out


@pytest.mark.parametrize("answer", [b"y\n", b"\n"])
def test_install_asks_at_a_terminal_and_shows_a_bar(engine, answer):
    CodexLog().say("assistant", FIX).save()
    ours, theirs = pty.openpty()
    os.write(ours, answer)
    command = [sys.executable, "-m", "elbowroom", "install", "codex"]
    terminal = os.environ | {"TERM": "xterm"}
    subprocess.run(command, stdin=theirs, stdout=theirs, stderr=theirs, env=terminal, check=True, timeout=60)
    screen = os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    assert b"now? [y/N]" in screen
    assert (b"Importing" in screen) == bool(engine.search("flaky")) == (answer == b"y\n")
