import contextlib
import io
import json
import os
import re
import subprocess
import sys

import pytest

from elbowroom.cli import main
from elbowroom.store import open_store
from tests.home import slug
from tests.replay.samples import MODEL, claude_rows, codex_rows, conversation, reads, source, write_rows


@pytest.fixture
def request_file(tmp_path):
    path = tmp_path / "request.json"
    path.write_text(json.dumps({"model": MODEL, "messages": conversation(reads(15))}))
    return str(path)


def report(capsys, *arguments):
    assert main(["replay", "--json", "--budget", "4k", *map(str, arguments)]) == 0
    return json.loads(capsys.readouterr().out)


def test_the_example_shows_a_chart_and_every_policy_within_80_columns(capsys, scratch_home):
    assert main(["replay", "--example"]) == 0
    out = capsys.readouterr().out
    assert "This conversation is scripted" in out
    assert re.search(r"elbowroom +never +sliding +halving +masking +clearing", out)
    folds = int(re.search(r"Folds or cuts +(\d+)", out)[1])
    assert folds and next(line for line in out.splitlines() if "64k ┤" in line).count("▼") == folds
    assert re.search(r"Over budget +0 +[1-9]", out)
    assert max(map(len, out.splitlines())) <= 80
    assert not list(scratch_home.iterdir())


def test_both_clients_transcripts_are_replayed_and_added_up(capsys, tmp_path):
    claude = write_rows(
        tmp_path / "a.jsonl", claude_rows(conversation(reads(15)), compact_at=11, prompt_tokens=100)
    )
    codex = write_rows(tmp_path / "b.jsonl", codex_rows(12))
    found = report(capsys, claude, codex)
    assert [(c["model"], c["requests"]) for c in found["conversations"]] == [(MODEL, 16), ("gpt-5.4", 13)]
    assert "compacted once" in found["conversations"][0]["notes"][0]
    ours = found["scores"][0]
    assert (ours["policy"], ours["requests"], ours["over_budget"], ours["invalid"]) == ("elbowroom", 29, 0, 0)
    assert ours["folds"] >= 2 and ours["cost_usd"] > 0


def test_latest_takes_this_directorys_newest_transcript(capsys, tmp_path, scratch_home, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["replay", "--latest"]) == 2
    folder = scratch_home / ".claude" / "projects" / slug(tmp_path)
    os.utime(write_rows(folder / "old.jsonl", claude_rows(conversation(reads(1)))), (1, 1))
    write_rows(folder / "new.jsonl", claude_rows(conversation(reads(2))))
    assert [each["id"] for each in report(capsys, "--latest")["conversations"]] == ["new"]


def test_a_folders_other_files_are_skipped_aloud(capsys, request_file, tmp_path):
    (tmp_path / "package.json").write_text("{}")
    (tmp_path / "totals.json").write_text('{"messages": 3}')
    (tmp_path / "second.json").write_text('[{"role": "user", "content": "Hi"}]')
    assert main(["replay", str(tmp_path)]) == 0
    out, err = capsys.readouterr()
    assert out.startswith("2 conversations, 17 requests")
    assert re.findall(r"Skipped: .*?(\w+)\.json", err) == ["package", "totals"]


def test_standard_input_gives_the_same_scores(capsys, request_file, monkeypatch):
    with open(request_file) as file:
        monkeypatch.setattr(sys, "stdin", file)
        assert report(capsys, "-")["scores"] == report(capsys, request_file)["scores"]


def test_the_store_option_keeps_the_originals(capsys, request_file, tmp_path):
    first = report(capsys, request_file, "--store", tmp_path / "kept.db")
    with contextlib.closing(open_store(tmp_path / "kept.db")) as store:
        assert source(0) in [store.read(hit.ref) for hit in store.search("compute(0, 3)", limit=50)]
        # A replay saved nobody anything, so `cost` must find nothing to credit.
        assert store.events() == []
    assert report(capsys, request_file, "--store", tmp_path / "kept.db") == first


@pytest.mark.parametrize(
    ("body", "options", "cause"),
    [
        ({"messages": [{"role": "user", "content": 5}]}, [], r"bad.json: messages\[0\]: content must be"),
        ({"messages": []}, [], "no request to replay"),
        ({"input": "Hi", "previous_response_id": "r1"}, [], "held by the provider"),
        ({"system": "word " * 500, "messages": conversation()}, ["--budget", "100"], "fixed part"),
        ({"messages": conversation()}, ["missing.json"], "missing.json does not exist"),
        ({"messages": conversation()}, ["--html", "bad.json"], "would overwrite"),
        ({"messages": conversation()}, ["--html", "no/such/page.html"], "folder that exists"),
    ],
)
def test_bad_input_exits_with_its_cause(body, options, cause, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bad.json").write_text(json.dumps(body))
    assert main(["replay", "bad.json", *options]) == 2
    assert re.search(cause, capsys.readouterr().err)
    assert json.loads((tmp_path / "bad.json").read_text()) == body


def test_a_files_words_are_neither_markup_nor_terminal_codes(capsys, tmp_path):
    path = tmp_path / "odd.json"
    path.write_text(json.dumps({"id": "[/bold]\x1b[2Jx", "note": "[link=a]b", "messages": conversation()}))
    assert main(["replay", str(path)]) == 0
    out = capsys.readouterr().out
    assert "[/bold] [2Jx" in out and "[link=a]b" in out and "\x1b" not in out


def test_a_terminal_without_unicode_gets_a_chart_in_ascii(request_file, monkeypatch):
    out = io.TextIOWrapper(io.BytesIO(), "cp1252")
    monkeypatch.setattr(sys, "stdout", out)
    assert main(["replay", request_file, "--budget", "4k"]) == 0
    text = out.buffer.getvalue().decode("ascii")
    assert "v fold" in text and "\\u" not in text


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_progress_goes_to_a_terminal_and_leaves_the_json_clean(request_file):
    terminal, other_end = os.openpty()
    command = [sys.executable, "-m", "elbowroom", "replay", request_file, "--json"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=other_end, env={**os.environ, "TERM": "xterm"}
    ) as process:
        os.close(other_end)
        drawn = b""
        with contextlib.suppress(OSError):
            while piece := os.read(terminal, 4096):
                drawn += piece
        assert json.load(process.stdout)["version"] == 1
    os.close(terminal)
    assert b"16/16" in drawn
