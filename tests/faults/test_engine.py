"""Faults that users of similar tools report in long conversations."""

import json
import time

import pytest

from elbowroom import Engine
from elbowroom.engine import outputs
from tests.engine.agent import FORMATS, Agent, Provider, sent, service_log, source_file, text_of


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store.db"


def test_broken_cache(store):
    search = [
        {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {"query": "leases"}},
        {
            "type": "web_search_tool_result",
            "tool_use_id": "srv_1",
            "content": [{"encrypted_content": "x" * 3_000}],
        },
    ]
    agent = Agent().user("Go.")
    provider = Provider(agent)
    with Engine(store, 100_000) as engine:
        for turn in range(30):
            agent.run(f"./serve {turn}", service_log(turn))
            if turn == 7:
                agent.history[-2]["content"][:0] = search
            provider.receive(engine.fit(agent.request()))
    assert provider.folds == 0
    assert provider.last[15]["content"][:2] == search


def test_output_that_depends_on_timing(store, monkeypatch):
    agent = Agent().user("Go.")
    provider, shrink = Provider(agent), outputs.shrink

    def slow_and_different(text, **options):
        time.sleep(0.02)
        shrunk = shrink(text, **options)
        return shrunk._replace(text=f"{shrunk.text}\n{time.time()}")

    for turn in range(8):
        if turn == 4:
            monkeypatch.setattr(outputs, "shrink", slow_and_different)
        with Engine(store, 100_000) as engine:
            fitted = provider.receive(engine.fit(agent.run(f"./serve {turn}", service_log(turn)).request()))
    assert provider.folds == 0 and fitted.tokens_after < fitted.tokens_before / 2


def test_signed_content(store):
    signed = [
        {"type": "thinking", "thinking": "Weigh it.", "signature": "sig-a"},
        {"type": "redacted_thinking", "data": "opaque"},
        {"type": "thinking", "thinking": "", "signature": "sig-b"},
    ]
    agent = Agent().user("Go.")
    with Engine(store, 100_000) as engine:
        for turn in range(5):
            agent.run("./serve", service_log(turn)).history[-2]["content"][:0] = signed
            messages = sent(engine.fit(agent.request()))
    assert [json.dumps(message) for message in messages[1::2]] == [json.dumps(m) for m in agent.history[1::2]]


@pytest.mark.parametrize("format", ["anthropic", "responses"])
def test_stale_thinking(store, format):
    agent = Agent(format, thinking=True).user("Go.")
    provider = Provider(agent)
    for turn in range(40):
        with Engine(store, 4_000, "o200k") as engine:
            provider.receive(engine.fit(agent.request()))
        if turn % 7 == 6:
            agent.reply("Done.").user("More.")
        else:
            agent.read(f"m{turn}.py", source_file(turn))
    assert provider.folds >= 3


@pytest.mark.parametrize("format", FORMATS)
def test_orphaned_result(store, format):
    agent = Agent(format).user("Go.")
    for turn in range(3):
        agent.reply("", [("Read", {"file_path": f"m{n}.py"}, source_file(n + 3 * turn)) for n in range(3)])
    with Engine(store, tokenizer="o200k") as engine:
        for budget in range(100, 4_000, 61):
            fitted = Provider(agent).receive(engine.fit(agent.request(), str(budget), budget=budget))
    assert sent(fitted) == agent.history


@pytest.mark.parametrize("format", FORMATS)
def test_orphaned_call(store, format):
    calls = [
        ("Bash", {"command": name}, output) for name, output in (("a", None), ("b", "b ran"), ("c", None))
    ]
    agent = Agent(format).user("Go.").reply("", calls).user("Never mind.")
    with Engine(store, 4_000) as engine:
        fitted = Provider(agent).receive(engine.fit(agent.request()))
    shown = text_of(sent(fitted))
    assert fitted.repairs == shown.count("no result was recorded") == 2
    assert shown.count("b ran") == 1 and shown.endswith("Never mind.")


@pytest.mark.parametrize("thinking", [False, True])
def test_stale_instruction(store, thinking):
    said = [
        "Port the parser to Rust.",
        "Cancel that; keep Python.",
        "Add retries to the uploader, three at most.",
    ]
    agent = Agent(thinking=thinking)
    for turn, text in enumerate(said):
        list(agent.user(text).work(10, 10 * turn))
        if text != said[-1]:
            agent.reply("Understood.")
    with Engine(store, 4_000, "o200k") as engine:
        digest = engine.fit(agent.request()).digest
    assert digest.rindex(said[0]) < digest.rindex(said[1]) < digest.rindex(said[2])
    assert "a later one overrides an earlier one" in digest
    assert digest.rindex("```user") < digest.rindex(said[2])
