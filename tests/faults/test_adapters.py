"""Known faults, for each host whose messages are translated."""

import json
import logging

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from pydantic_ai import messages as ai

from elbowroom import BudgetError, Engine
from elbowroom._base.references import REFERENCE
from elbowroom.hosts import langchain, pydantic_ai
from elbowroom.hosts.adapter import answer_tool
from elbowroom.hosts.hermes.conversations import Conversations, Hermes
from elbowroom.hosts.openclaw.service import OpenClaw
from elbowroom.hosts.translation import Translation
from tests.hosts.adapters.errand import log, notes

SEARCHED = {"type": "server_tool_use", "id": "srv", "name": "web_search", "input": {"query": "herons"}}


class LangChain:
    dialect = langchain._LangChain()

    def reply(self, ids, signed=False, searched=False):
        thinking = [
            {"type": "thinking", "thinking": "", "signature": "sig"},
            {"type": "redacted_thinking", "data": "x"},
        ]
        calls = [{"id": id, "name": "run", "args": {"command": id}} for id in ids]
        return AIMessage([*thinking * signed, *[SEARCHED] * searched, "Next."], tool_calls=calls)

    def result(self, id, text):
        return ToolMessage(text, tool_call_id=id)


class PydanticAI:
    dialect = pydantic_ai._PydanticAI()

    def reply(self, ids, signed=False, searched=False):
        thinking = [ai.ThinkingPart("", signature="sig", provider_name="anthropic")] * signed
        search = [ai.NativeToolCallPart("web_search", SEARCHED["input"], "srv")] * searched
        calls = [ai.ToolCallPart("run", {"command": id}, id) for id in ids]
        return ai.ModelResponse([*thinking, *search, ai.TextPart("Next."), *calls])

    def result(self, id, text):
        return ai.ModelRequest([ai.ToolReturnPart("run", text, id)])


class OpenClawHost:
    dialect = OpenClaw([{"timestamp": 1}])

    def reply(self, ids, signed=False, searched=False):
        thinking = [{"type": "thinking", "thinking": "", "thinkingSignature": "sig"}] * signed
        calls = [{"type": "toolCall", "id": id, "name": "run", "arguments": {"command": id}} for id in ids]
        content = [*thinking, *[SEARCHED] * searched, {"type": "text", "text": "Next."}, *calls]
        return {"role": "assistant", "api": "anthropic-messages", "content": content}

    def result(self, id, text):
        return {"role": "toolResult", "toolCallId": id, "content": [{"type": "text", "text": text}]}


class HermesHost:
    dialect = Hermes()

    def reply(self, ids, signed=False, searched=False):
        calls = [
            {"id": id, "function": {"name": "run", "arguments": json.dumps({"command": id})}} for id in ids
        ]
        reply = {"role": "assistant", "content": [SEARCHED] if searched else "Next.", "tool_calls": calls}
        return reply | {"reasoning_details": [{"type": "thinking", "signature": "sig"}]} if signed else reply

    def result(self, id, text):
        return {"role": "tool", "tool_call_id": id, "content": text, "_db_persisted": True}


@pytest.fixture(params=[LangChain, PydanticAI, OpenClawHost, HermesHost])
def host(request):
    return request.param()


@pytest.fixture
def engine():
    with Engine() as made:
        yield made


def fit(host, engine, messages, budget=100_000):
    return Translation(host.dialect, messages).fit(engine, "s", budget=budget)


def said(host, text="Survey the marsh."):
    return host.dialect.user([text])


def pairing(host, messages):
    readings = [host.dialect.read(message) for message in messages]
    calls = [call.id for reading in readings for call in reading.calls]
    return calls, [reading.call_id for reading in readings if reading.role == "tool"]


def test_broken_cache(host, engine):
    history, earlier = [said(host)], []
    for turn in range(30):
        history += [host.reply([f"c{turn}"], searched=turn == 3), host.result(f"c{turn}", notes(turn, 3))]
        sent, _ = fit(host, engine, history)
        assert sent[: len(earlier)] == earlier
        earlier = sent
    assert sent[7] is history[7]


def test_reference_with_no_way_back(host, engine):
    sent, _ = fit(host, engine, [said(host), host.reply(["c"]), host.result("c", log())])

    ref = REFERENCE.search(host.dialect.read(sent[-1]).content[0])[0]

    assert log() == engine.recall(ref)
    assert "batch 99 in" in answer_tool(engine, "elbowroom_recall", {"ref": ref, "lines": "100"}, "s").text


def test_signed_content(host, engine):
    history = [said(host), host.reply(["a"], signed=True), host.result("a", log())]
    fit(host, engine, history)
    history += [host.reply(["b"], signed=True), host.result("b", "ok")]

    sent, _ = fit(host, engine, history)

    assert sent[1] is history[1] and sent[3] is history[3]


def test_stale_thinking(host, engine):
    history = [said(host)]
    for turn in range(8):
        history += [host.reply([f"c{turn}"], signed=True), host.result(f"c{turn}", notes(turn, 30))]
    history += [host.reply([], signed=True), said(host, "Go on.")]

    sent, fitted = fit(host, engine, history, 3_000)
    newer = host.reply([], signed=True)
    with Engine() as restarted:
        later, _ = fit(host, restarted, [*history, newer, said(host, "More.")], 3_000)

    assert fitted.folded and len(sent) > 1
    assert not any(host.dialect.read(message).thinking for message in sent)
    assert list(map(host.dialect.read, later[: len(sent)])) == list(map(host.dialect.read, sent))
    assert later[len(sent)] is newer


def test_orphaned_result(host):
    history = [said(host)]
    for turn in range(3):
        ids = [f"c{turn}{letter}" for letter in "abc"]
        history += [host.reply(ids), *(host.result(id, notes(ord(id[-1]) + 9 * turn, 10)) for id in ids)]
    lengths = set()
    for budget in (20, 300, 600, 1_200, 1_800, 5_000):
        with Engine(":memory:") as engine:
            try:
                sent, fitted = fit(host, engine, history, budget)
            except BudgetError:
                continue
        calls, results = pairing(host, sent)
        assert calls == results and fitted.tokens_after <= budget
        lengths.add(len(sent))
    assert len(lengths) > 1


def test_orphaned_call(host, engine):
    history = [said(host), host.reply(["a", "b", "c"]), host.result("b", "ok"), said(host, "Stop.")]

    sent, fitted = fit(host, engine, history)

    assert pairing(host, sent) == (["a", "b", "c"], ["a", "b", "c"])
    assert fitted.repairs == 2 and sent[-1] is history[-1]


def test_hidden_search_scope(engine):
    engine.fit({"messages": [{"role": "user", "content": "The locker is 4412."}]}, "a")
    answer = answer_tool(engine, "elbowroom_search", {"query": "locker"}, "b").text
    assert "4412" not in answer and "this conversation only" in answer


def test_a_damaged_store_does_not_stop_the_host(tmp_path, monkeypatch, caplog):
    damaged = tmp_path / "store.db"
    damaged.write_text("not a database" * 100)
    monkeypatch.setenv("ELBOWROOM_STORE", str(damaged))
    room, hermes = langchain.ElbowroomMiddleware(), Conversations()
    history = [HumanMessage("Hello.")]
    request = {"messages": [{"role": "user", "content": "Hello."}], "tools": room.engine.tools("openai")}

    with caplog.at_level(logging.WARNING, "elbowroom"):
        assert room.fit(history) == history
        assert hermes.fit_request(request, "s", "m", "chat_completions") is None
        assert hermes.fold(request["messages"], "s", "m", "") is None

    assert "Elbowroom could not handle" in caplog.text
    assert "the call failed" in answer_tool(room.engine, "elbowroom_search", {"query": "x"}, "s").text
