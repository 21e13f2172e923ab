"""After `forget`, no file in Elbowroom's home holds the text: not as bytes, and not packed in the archive."""

import io
import json
import os
import random
import sqlite3
import time
import zlib
from contextlib import closing
from pathlib import Path

import pytest

from elbowroom import Engine, Forgotten
from elbowroom._base.home import default_store, elbowroom_home
from elbowroom._base.references import ref_of
from elbowroom.cli import main
from elbowroom.formats import read_messages
from elbowroom.hosts.claude_code import hook
from elbowroom.store import Document, Event, open_store, sqlite
from tests.hosts.claude_code.client import serve
from tests.transcripts.logs import ClaudeLog, CodexLog

# One word in lower case is stored in the search index as it is. No rule would mask this one.
WORD = "zqxjvplumbago"
SAID = f"The gate opens to the word {WORD}, so keep it at hand."
LOG = "".join(f"INFO copied block {n}\n" for n in range(900)) + f"ERROR gate refused {WORD}\n"


def holders(word=WORD):
    """The index stores a word without the start that it shares with its neighbour, so the end is sought."""
    needle = word[3:].encode()
    home = Path(elbowroom_home())
    found = [path.name for path in home.rglob("*") if path.is_file() and needle in path.read_bytes()]
    with closing(sqlite3.connect(default_store())) as database:
        texts = (zlib.decompress(body) for (body,) in database.execute("SELECT body FROM passages"))
        return found + [text[:60].decode(errors="replace") for text in texts if needle in text]


def bash(command, output):
    call = {"type": "tool_use", "id": f"t{ref_of(command)}", "name": "Bash", "input": {"command": command}}
    result = {"type": "tool_result", "tool_use_id": call["id"], "content": output}
    return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]


def conversation(*messages, first="Mend the gate."):
    filler = [one for n in range(30) for one in bash(f"cat part{n}.py", f"value_{n} = {n}\n" * 60)]
    return {"model": "claude-opus-4-7", "messages": [{"role": "user", "content": first}, *messages, *filler]}


def folded(engine, request, session="s", notes="Nothing to note."):
    for length in (3, len(request["messages"])):
        part = request | {"messages": request["messages"][:length]}
        fitted = engine.fit(part, session, budget=6_000, ask=lambda body: notes)
    assert fitted.folded
    return fitted


@pytest.fixture
def engine():
    """It stays open, as a running proxy does, so SQLite does not tidy its log away on closing."""
    with Engine(project="/home/dev/app") as opened:
        yield opened
        assert opened.store.check() == []


def forget(capsys, *arguments):
    capsys.readouterr()
    assert main(["forget", *arguments, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


CALL = read_messages({"messages": bash(f"./open --with {WORD}", "")})[0].calls[0].text
PLACES = {
    "a prompt": (conversation(first=SAID), SAID),
    "a short prompt": (conversation(first=WORD), WORD),
    "a prompt beside a notice": (conversation(first=f"<system-reminder>Hi</system-reminder>\n{SAID}"), SAID),
    "a compressed result": (conversation(*bash("./job", LOG)), LOG),
    "a call": (conversation(*bash(f"./open --with {WORD}", LOG.replace(WORD, ""))), CALL),
}


@pytest.mark.parametrize("how", ["ref", "session", "text", "project"])
@pytest.mark.parametrize("place", PLACES)
def test_digests_notes_short_forms_and_labels_go_with_the_text(engine, capsys, place, how):
    request, text = PLACES[place]
    folded(engine, request, notes=f"Remember: {text.splitlines()[-1]}")
    other = engine.compress("another session's output", session="other").ref
    assert len(holders()) > 1
    arguments = {
        "ref": [ref_of(text)],
        "session": ["--session", "s"],
        "text": ["--text", WORD],
        "project": ["--project", "/home/dev"],
    }
    assert not forget(capsys, *arguments[how])["traces_remain"]
    assert holders() == []
    if how != "project":
        assert engine.recall(other)
    if how in ("ref", "text"):
        assert engine.search("value_7", session="s")


def test_notes_that_retell_a_short_text_go_with_it(engine, capsys):
    folded(engine, conversation(first=SAID), notes=f"Password: {WORD}.")
    forget(capsys, ref_of(SAID))
    assert holders() == []


@pytest.mark.parametrize("arguments", [["--session", "main"], ["--text", WORD]], ids=["session", "text"])
def test_hand_offs_the_hooks_state_and_the_index_of_cost_go_too(capsys, tmp_path, arguments):
    log = (
        ClaudeLog("main", str(tmp_path))
        .prompt(SAID)
        .tool("Bash", {"command": f"./open {WORD}"}, LOG, input=9)
    )
    log.answer(input=9).save()
    event = {"session_id": "main", "cwd": str(tmp_path), "transcript_path": str(log.path), "prompt": SAID}
    for name in ("UserPromptSubmit", "PreCompact"):
        serve(hook, event | {"hook_event_name": name})
    assert main(["cost", "--json"]) == 0
    assert {"main.md", "main.json"} < set(holders())
    assert any(name.startswith("claude-code-") for name in holders())
    forget(capsys, *arguments)
    assert holders() == []


@pytest.mark.parametrize("arguments", [["--session", "s"], [ref_of(SAID)]], ids=["session", "ref"])
def test_what_another_session_got_by_a_search_goes_and_its_own_work_stays(engine, capsys, arguments):
    engine.archive(conversation(first=SAID), "s")
    hit = engine.call_tool("elbowroom_search", {"query": "gate word"})
    call = {"type": "tool_use", "id": "t", "name": "elbowroom_search", "input": {"query": "gate word"}}
    result = {"type": "tool_result", "tool_use_id": "t", "content": hit}
    asked = [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    folded(engine, conversation(*asked, first="Paint the fence."), "later", notes=SAID)
    notes = [Document(text, "note") for text in (f"It was: {SAID}", "Use value_3 = 3 for the paint.")]
    engine.store.save(session="later", documents=notes)
    engine.call_tool("elbowroom_search", {"query": f"the gate opens to the word {WORD}"})

    forget(capsys, *arguments)

    assert holders() == []
    assert engine.recall(ref_of(notes[1].text)) and engine.search("fence", session="later")


def test_subagents_go_with_their_session_but_a_name_with_a_slash_is_no_subagent(engine, capsys):
    CodexLog("child", source={"subagent": {"thread_spawn": {"parent_thread_id": "team"}}}).save()
    for session in ("team", "team/a7f3", "child"):
        engine.compress(f"{session} saw {WORD}", session=session)
    engine.store.save(session="grandchild", parent="child", documents=[Document(SAID, "user")])
    engine.compress("her own", session="team/alice")
    assert forget(capsys, "--session", "team")["sessions"] == 4
    assert holders() == [] and [one.id for one in engine.store.sessions()] == ["team/alice"]


def test_what_has_to_stay_is_named(engine, capsys):
    request = conversation(*bash("cat .env", "DB_PASSWORD=opensesame"), *bash("psql -W opensesame", "done"))
    engine.archive(request, "s")
    engine.archive(request, "fork")
    (repeat,) = forget(capsys, ref_of("DB_PASSWORD=opensesame"))["repeats"]
    assert "psql" in engine.recall(repeat)
    assert forget(capsys, "--session", "s")["forks"] == ["fork"]


def test_a_running_conversation_goes_on_and_its_history_does_not_bring_the_text_back(engine, capsys):
    request = conversation(*bash("./job", LOG))
    folded(engine, request)
    forget(capsys, ref_of(LOG))
    request["messages"] += bash("ls", "gate.py")
    assert engine.fit(request, "s", budget=6_000).tokens_after <= 6_000
    with pytest.raises(Forgotten):
        engine.recall(ref_of(LOG))
    request["messages"] += bash("./job again", LOG)
    engine.fit(request, "s", budget=6_000)
    assert engine.recall(ref_of(LOG)) == LOG


def test_a_session_that_may_be_running_is_named_and_a_second_forget_reaches_its_new_digest(engine, capsys):
    request = conversation(first=SAID)
    folded(engine, request)
    engine.compress("another session's output", session="other")
    assert main(["forget", "--text", WORD]) == 0
    assert "in use in the last hour: s." in capsys.readouterr().err
    engine.fit(request | {"messages": request["messages"] + bash("ls", "gate.py")}, "s", budget=6_000)
    forget(capsys, "--text", WORD)
    assert holders() == []


def test_archiving_a_log_again_does_not_quote_what_was_forgotten(engine, capsys):
    request = conversation(first=SAID)
    engine.archive(request, "s")
    forget(capsys, ref_of(SAID))
    engine.archive(request | {"messages": request["messages"][:9]}, "s")
    assert holders() == []


def test_a_text_from_standard_input_is_found_in_any_spelling(engine, capsys, monkeypatch):
    secret = f'pä"ss\\{WORD}'
    engine.archive(conversation(*bash(f"login {secret}", "in"), first=secret), "s")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(f"\ufeff{secret}\r\n".encode())))
    assert forget(capsys, "--text", "-")["documents"] == 2
    assert holders() == []
    assert main(["forget", "--text", "the"]) == 2 and "at least 6" in capsys.readouterr().err


def test_a_dry_run_counts_the_same_and_deletes_nothing(engine, capsys):
    folded(engine, conversation(first=SAID))
    before = holders()
    preview = forget(capsys, "--text", WORD, "--dry-run")
    assert holders() == before
    assert preview["quotes"] and forget(capsys, "--text", WORD) == preview


def test_no_page_of_a_large_and_much_used_file_keeps_a_copy(engine, capsys, monkeypatch):
    """When SQLite moves rows between pages, it may leave their old bytes in the unused part of a page."""
    monkeypatch.setattr(sqlite, "QUICK_SCRUB_BYTES", 0)
    chance = random.Random(1)
    for step in range(1_500):
        session = chance.choice("abcs")
        text = f"{WORD if session == 's' else 'plain'} {step} " + "x" * chance.randrange(200)
        engine.store.save(
            session=session,
            documents=[Document(text, "result", text)],
            records={f"{chance.random()}": text.encode()},
            events=[Event("recall", time.time(), {"query": text})],
        )
    for session in "ab":
        engine.store.forget(session=session)
    forget(capsys, "--session", "s")
    assert holders() == []
    assert os.path.getsize(default_store() + "-wal") == 0


def test_the_library_says_when_traces_remain(monkeypatch):
    monkeypatch.setattr(sqlite, "QUICK_SCRUB_BYTES", 0)
    with closing(open_store()) as store:
        store.save(session="s", documents=[Document(SAID, "user")])
        assert store.forget(session="s").traces_remain and holders()
        assert main(["gc", "--compact"]) == 0 and holders() == []
