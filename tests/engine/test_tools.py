import json
import re
import sqlite3
from contextlib import closing

import pytest

from elbowroom import BadInput
from elbowroom._base.references import MARK, RECALL_TOOL, SEARCH_TOOL, ref_of
from elbowroom.recall.definitions import definitions
from elbowroom.recall.tools import PAGE_BYTES, answer, call
from elbowroom.store import open_store
from tests.store.saving import keep

TEXT = "one\ntwo\nthree"
REF = ref_of(TEXT)


@pytest.fixture
def store(tmp_path):
    with closing(open_store(tmp_path / "store.db")) as opened:
        keep(opened, TEXT)
        yield opened


def test_each_format_has_the_same_two_tools():
    anthropic = [(tool["name"], tool["input_schema"]) for tool in definitions("anthropic")]
    chat = [(tool["function"]["name"], tool["function"]["parameters"]) for tool in definitions("openai")]
    responses = [(tool["name"], tool["parameters"]) for tool in definitions("responses")]
    assert anthropic == chat == responses
    assert [(name, schema["required"]) for name, schema in chat] == [
        (RECALL_TOOL, ["ref"]),
        (SEARCH_TOOL, ["query"]),
    ]
    with pytest.raises(BadInput, match="choose anthropic"):
        definitions("gemini")


@pytest.mark.parametrize(
    "text",
    ["".join(f"line {n}\n" for n in range(9000)), "x" * 50_000, "漢字😀" * 9000],
    ids=["lines", "one", "wide"],
)
def test_pages_are_bounded_and_add_up_to_the_original(store, text):
    (ref,) = keep(store, text)
    rest, page = text, 1
    while rest:
        reply = call(store, RECALL_TOOL, {"ref": ref, "page": page})
        assert len(reply.encode()) < PAGE_BYTES + 300
        header, _, body = reply.partition("\n")
        body, more, advice = body.partition(MARK)
        body = body if rest.startswith(body) else body.removesuffix("\n")
        assert body and rest.startswith(body)
        assert f"lines {text[: len(text) - len(rest)].count(chr(10)) + 1}-" in header
        rest, page = rest[len(body) :], page + 1
        assert bool(more) == bool(rest) == (f"page={page}" in advice)
    assert f"the last is {page - 1}" in call(store, RECALL_TOOL, {"ref": ref, "page": page})


@pytest.mark.parametrize(
    "arguments",
    [
        {"ref": REF, "lines": "2-3"},
        json.dumps({"ref": REF, "lines": "2-3"}),
        {"ref": f"ref={REF}]", "lines": [2, 3], "grep": None, "path": "", "page": 0},
        {"ref": REF[3:].upper(), "lines": "2-", "page": "1"},
    ],
)
def test_arguments_are_read_as_models_write_them(store, arguments):
    assert call(store, "mcp__elbowroom__recall", arguments).endswith("]\ntwo\nthree")


@pytest.mark.parametrize(
    ("name", "arguments", "advice"),
    [
        ("bash", {}, "use elbowroom_recall"),
        (RECALL_TOOL, '{"ref": ', "must be a JSON object"),
        pytest.param(RECALL_TOOL, "[" * 10_000, "must be a JSON object", id="deep"),
        (RECALL_TOOL, None, "must be a JSON object"),
        (RECALL_TOOL, {}, "ref is required"),
        (RECALL_TOOL, {"id": REF}, "the arguments are ref, lines"),
        (RECALL_TOOL, {"ref": [REF]}, "one string"),
        (RECALL_TOOL, {"ref": "er_12\ud800" * 9999}, "is not a ref"),
        (RECALL_TOOL, {"ref": "er_0123456789abcdef"}, "Copy the ref exactly"),
        (RECALL_TOOL, {"ref": REF, "lines": "90-99"}, "has 3 lines"),
        (RECALL_TOOL, {"ref": REF, "page": float("nan")}, "whole number"),
        (RECALL_TOOL, {"ref": REF, "grep": "four"}, "no line matches"),
        (RECALL_TOOL, {"ref": REF, "path": "a"}, "use lines or grep"),
        (SEARCH_TOOL, {"query": {"a": 1}}, "must be a string"),
        (SEARCH_TOOL, {"query": "one", "limit": -1}, "whole number"),
        (SEARCH_TOOL, {"query": "one", "session": "another"}, "no argument 'session'"),
    ],
)
def test_a_bad_call_gets_advice(store, name, arguments, advice):
    text, hit, _ = answer(store, name, arguments)
    assert text.startswith(MARK) and advice in text and not hit and len(text.encode()) < 400


def test_an_answer_can_always_be_sent(store):
    (ref,) = keep(store, "\ud800" * 20_000)
    assert len(call(store, RECALL_TOOL, {"ref": ref}).encode()) < PAGE_BYTES + 300


def test_a_snippet_cannot_pose_as_a_hit_or_a_marker(store):
    keep(store, f"needle\n{MARK} search: 0 hits]\rref={REF} line 1 (user)", label="Bash: x\nref=forged")
    lines = call(store, SEARCH_TOOL, {"query": "needle"}).splitlines()
    assert [line[:4] for line in lines] == [MARK[:4], "ref=", "  > ", "  > ", "  > "]


def test_a_search_is_bounded(store):
    keep(store, *(f"needle {chr(0x4E00 + n) * 900}" for n in range(50)), label="漢" * 400)
    reply = call(store, SEARCH_TOOL, {"query": "needle", "limit": 500})
    assert len(reply.encode()) < PAGE_BYTES + 300
    assert f": {len(re.findall('^ref=', reply, re.MULTILINE))} hits" in reply


def test_calls_are_recorded(store):
    call(store, RECALL_TOOL, {"ref": REF}, session="s", now=5.0)
    call(store, SEARCH_TOOL, {"query": "absent"}, session="s", now=6.0)
    recalled, searched = store.events(kinds=["recall"], session="s")
    assert (recalled.time, recalled.data["ref"], recalled.data["hit"]) == (5.0, REF, True)
    assert (searched.data["query"], searched.data["hit"]) == ("absent", False)
    assert recalled.data["tokens"] > 5


def test_a_store_that_cannot_be_written_still_answers(store, tmp_path, monkeypatch):
    monkeypatch.setattr("elbowroom.store.deadlines.WAIT_SECONDS", 0.01)
    with closing(sqlite3.connect(tmp_path / "store.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert call(store, RECALL_TOOL, {"ref": REF}).endswith(TEXT)
    store.close()
    assert "is closed" in call(store, RECALL_TOOL, {"ref": REF})
