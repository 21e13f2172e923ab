import copy
import json

import pytest

from elbowroom.hosts.hermes.conversations import Conversations
from tests.hosts.adapters.errand import TASK, log, notes


@pytest.fixture
def conversations():
    made = Conversations()
    made.windows["m"] = 12_000
    with made.engine:
        yield made


def history(steps):
    messages = [{"role": "user", "content": TASK, "_db_persisted": True}]
    for step in range(steps):
        call = {"id": f"c{step}", "type": "function", "function": {"name": "terminal", "arguments": "{}"}}
        text = json.dumps({"output": notes(step, 40), "exit_code": 0})
        messages += [
            {"role": "assistant", "content": None, "tool_calls": [call], "_db_persisted": True},
            {"role": "tool", "tool_call_id": call["id"], "content": text, "_db_persisted": True},
        ]
    return messages


def send(conversations, messages, api_mode="chat_completions", tools=None):
    request = {"model": "m", "messages": messages, "tools": tools or conversations.engine.tools("openai")}
    return conversations.fit_request(request, session_id="s", model="m", api_mode=api_mode, turn_id="t")


def test_a_fold_is_due_before_the_request_needs_one(conversations):
    steps = next(n for n in range(30) if send(conversations, history(n)) and conversations.is_fold_due("s"))

    assert steps > 5
    assert not any(event.data["folded"] for event in conversations.engine.store.events(kinds=["fit"]))

    kept = conversations.fold(history(steps), "s", "m", "Likes furlongs.")

    assert "Likes furlongs." in kept[0]["content"] and TASK in kept[0]["content"]
    assert not any("_db_persisted" in message for message in kept)
    assert not conversations.is_fold_due("s")


def test_one_large_step_is_held_and_then_handed_to_hermes(conversations):
    send(conversations, history(2))

    sent = send(conversations, history(20))["request"]["messages"]

    assert sent[0]["content"].startswith("[elbowroom digest")
    assert conversations.is_fold_due("s")


def test_there_is_nothing_to_fold_in_a_new_conversation(conversations):
    assert conversations.fold(history(0), "s", "m", "") is None


def test_a_request_with_no_way_back_is_left_alone(conversations):
    messages = history(1)
    messages[-1]["content"] = log()

    assert send(conversations, messages)["request"]["messages"] != messages
    assert send(conversations, messages, tools=[{"function": {"name": "terminal"}}]) is None
    assert send(conversations, messages, api_mode="bedrock_converse") is None


def test_a_session_is_followed_across_compressions_and_restarts(conversations):
    conversations.follow("first", "second")
    copy.deepcopy(conversations).follow("second", "third")

    restarted = Conversations()
    with restarted.engine:
        assert [restarted.session(id) for id in ("third", "other")] == ["first", "other"]
