import json
import subprocess
import sys

import pytest

from elbowroom.hosts.openclaw.service import Service
from tests.home import write_settings
from tests.hosts.adapters.errand import TASK, log, notes

WINDOW = 16_000
PICTURE = {"type": "image", "mimeType": "image/png", "data": "eHh4" * 5_000}


def turn(number, text=None):
    call = {
        "type": "toolCall",
        "id": f"c{number}",
        "name": "exec",
        "arguments": {"command": f"report {number}"},
    }
    thinking = {"type": "thinking", "thinking": "Next.", "thinkingSignature": f"sig{number}"}
    reply = {"role": "assistant", "api": "anthropic-messages", "stopReason": "stop", "timestamp": 5 + number}
    result = {"role": "toolResult", "toolCallId": call["id"], "toolName": "exec", "details": {"exitCode": 0}}
    return [
        {"role": "user", "content": TASK if number == 0 else "Go on.", "timestamp": 5 + number},
        reply | {"content": [thinking, call]},
        result | {"content": [{"type": "text", "text": text or notes(number, 40)}]},
        reply | {"content": [thinking, {"type": "text", "text": "Done."}]},
    ]


def history(turns):
    return [message for number in range(turns) for message in turn(number)]


@pytest.fixture
def service():
    made = Service()
    with made.engine:
        yield made


def assembled(service, messages, **options):
    answer = service.assemble("s", messages, window=WINDOW, **options)
    return [messages[one] if isinstance(one, int) else one for one in answer["messages"]]


def test_unchanged_messages_are_answered_by_index(service):
    kinds = [
        {"role": "compactionSummary", "summary": "Earlier work.", "timestamp": 1},
        {"role": "bashExecution", "command": "ls", "output": "a", "exitCode": 0},
        {"role": "custom", "customType": "note", "content": "A reminder."},
        {"role": "user", "content": [{"type": "text", "text": "Look."}, PICTURE]},
    ]
    assert service.assemble("s", [*kinds, *turn(0)], window=WINDOW)["messages"] == list(range(8))


def test_results_that_were_sent_whole_stay_whole(service):
    messages = [*turn(0, log())[:3], *turn(1, log())[:3]]
    assert service.assemble("s", messages, window=128_000)["messages"] == list(range(6))


def test_a_fold_drops_stale_thinking_and_is_the_same_after_a_restart(service):
    digest, *tail = sent = assembled(service, history(14))

    assert digest["role"] == "user" and digest["timestamp"] == 5
    assert TASK in digest["content"][0]["text"]
    assert tail[-1] == history(14)[-1] | {"content": [{"type": "text", "text": "Done."}]}
    assert "thinkingSignature" not in json.dumps(sent)
    restarted = Service()
    with restarted.engine:
        assert assembled(restarted, history(15)) == [*sent, *turn(14)]


def test_the_running_turn_the_prompt_and_the_tools_all_take_room(service):
    tools = [{"name": "wide", "description": notes(1, 200), "parameters": {}}]
    for count, pressure in enumerate([{"running": 8_000}, {"system": notes(2, 300)}, {"tools": tools}], 8):
        messages = [*turn(count + 100), *history(7)]
        assert len(assembled(service, messages)) == len(messages)
        assert len(assembled(service, messages, **pressure)) < len(messages)


def test_compact_folds_once_and_keeps_the_focus(service):
    service.compact("s", focus="the culvert")

    folded = assembled(service, history(5))

    assert "the culvert" in folded[0]["content"][0]["text"]
    assert assembled(service, history(6)) == [*folded, *turn(5)]


def test_commit_archives_a_turn_once_even_across_a_restart(service):
    assert service.commit("s", "key", turn(0)) == "committed"
    restarted = Service()
    with restarted.engine:
        assert restarted.commit("s", "key", turn(0)) == "duplicate"
        assert restarted.commit("s", "other key", turn(1)) == "committed"
    assert "pomegranate" in service.tool("s", "elbowroom_search", {"query": "keeper"})
    assert "pomegranate" not in service.tool("another", "elbowroom_search", {"query": "keeper"})


@pytest.mark.parametrize(
    ("name", "arguments", "cut", "shrinks"),
    [
        ("exec", {"command": "sync"}, True, True),
        ("exec", {"command": "sync"}, False, False),
        ("elbowroom_recall", {}, True, False),
    ],
)
def test_a_live_result_shrinks_only_if_there_is_a_way_back(service, name, arguments, cut, shrinks):
    text = service.shrink("s", log(), name=name, arguments=arguments, failed=False, cut=cut)["text"]
    assert (text != log()) == shrinks


def test_source_code_that_is_read_arrives_exact(service):
    source = "".join(f"def step_{n}(value):\n    return value + {n}\n\n\n" for n in range(400))
    answer = service.shrink("s", source, name="read", arguments={"path": "a.py"}, failed=False, cut=True)
    assert answer["text"] == source


def test_a_budget_with_no_room_gives_way_to_the_default():
    write_settings("[openclaw]\nbudget = 500\n")
    service = Service()
    with service.engine:
        assert len(assembled(service, history(14))) < 14
        assert "budget of 500" in service.engine.store.events(kinds=["fault"])[0].data["error"]


def request(method, protocol=1, **params):
    return json.dumps({"id": 7, "protocol": protocol, "method": method, "params": params}).encode()


def test_the_process_carries_any_text_and_ends_with_its_input():
    text = "日本語 \u2028 \ud83d \r\n"
    line = request("shrink", session="s", text=text, name="exec", arguments={}, failed=False, cut=True)

    done = subprocess.run([sys.executable, "-m", "elbowroom.hosts.openclaw"], input=line, capture_output=True)

    assert (done.returncode, json.loads(done.stdout)["result"]["text"]) == (0, text)
