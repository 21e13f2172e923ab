"""The proxy's call for notes, and recalled pictures, in all three APIs."""

import threading
import time

import pytest

from elbowroom.store import open_store
from tests.hosts.adapters.errand import PICTURE, looking_back
from tests.provider import NOTES, Call, error, respond
from tests.proxy.clients import AGENTS, Chat, Messages, Responses
from tests.proxy.errand import digest_of, files
from tests.proxy.serving import ProxyProcess, taking_turns

BUDGET = 9_000
FILES = files(56, 8)
ROUNDS = [[("read", {"path": path})] for path in FILES]


def reading(provider, pause=0.02):
    """A model that takes longer over a turn than over its notes."""
    pending = iter(ROUNDS)

    def model(seen):
        time.sleep(pause)
        return [Call(*one) for one in next(pending, ())] or ["Done."]

    provider.model = model


def folds(provider):
    return len({digest_of(turn) for turn in provider.turns} - {None})


@pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])
@pytest.mark.parametrize("kind", AGENTS)
def test_one_hidden_call_a_fold_repeats_a_request_with_one_more_text(serve, provider, tmp_path, kind, stream):
    reading(provider)
    agent = kind(serve(budget=BUDGET).url, stream=stream, files=FILES, headers={"idempotency-key": "1"})
    assert agent.ask("Read it all.") == "Done."
    serve.stop()

    calls, key = provider.calls_for_notes, "input" if kind is Responses else "messages"
    assert 2 <= folds(provider) <= len(calls) <= folds(provider) + 1 and provider.rejections == []
    for call in calls:
        assert call.body | {key: call.body[key][:-1]} in [turn.body for turn in provider.turns]
        assert call.tokens <= BUDGET and "idempotency-key" not in call.headers
    assert NOTES in digest_of(provider.turns[-1]) and NOTES not in str(agent.history)
    store = open_store(tmp_path / "store.db")
    charged = store.events(kinds=["notes"])
    store.close()
    assert len(charged) >= folds(provider) and all(event.data["cache_read"] for event in charged)


@pytest.mark.parametrize(
    "answer",
    [
        lambda seen: error(529, "overloaded"),
        lambda seen: [NOTES, Call("read", {"path": "a.py"})],
        lambda seen: respond(seen, [NOTES], cut_short=True),
    ],
    ids=["failure", "tool call", "cut off"],
)
def test_without_a_complete_answer_the_fold_goes_on_and_nothing_is_asked_again(serve, provider, answer):
    reading(provider)
    provider.note_taker = answer
    assert Messages(serve(budget=BUDGET).url, files=FILES).ask("Read it all.") == "Done."
    assert 2 <= len(provider.calls_for_notes) <= folds(provider) + 1 and NOTES not in provider.turns[-1].text


def test_no_request_waits_for_notes(serve, provider):
    reading(provider, pause=0)
    released = threading.Event()
    provider.note_taker = lambda seen: released.wait(60) and [NOTES]
    answer = Chat(serve(budget=BUDGET).url, files=FILES).ask("Read it all.")
    released.set()
    assert answer == "Done." and provider.calls_for_notes and folds(provider) >= 2
    assert NOTES not in provider.turns[-1].text


def test_nothing_is_asked_when_observing_or_switched_off(serve, provider, monkeypatch):
    reading(provider, pause=0)
    Chat(serve(budget=BUDGET, observe=True).url, files=FILES).ask("Read it all.")
    monkeypatch.setenv("ELBOWROOM_NOTES", "off")
    reading(provider, pause=0)
    Chat(serve(budget=BUDGET).url, files=FILES).ask("Read it again.")
    assert folds(provider) and provider.calls_for_notes == []


def test_nothing_is_asked_where_the_client_uses_no_cache(serve, provider):
    reading(provider, pause=0)
    provider.usage = {"input_tokens": 0}
    agent = Messages(serve(budget=BUDGET).url, stream=False, files=FILES)
    create = agent.client.messages.create
    agent.client.messages.create = lambda **request: create(**request | {"messages": agent.history})
    agent.ask("Read it all.")
    assert folds(provider) and provider.calls_for_notes == []


@pytest.mark.slow
def test_replicas_do_not_repeat_the_call(provider, postgres_url):
    reading(provider, pause=0.1)
    options = (provider.url, "--budget", BUDGET, "--store", postgres_url)
    with ProxyProcess(*options) as one, ProxyProcess(*options) as other, taking_turns(one, other) as url:
        Chat(url, files=FILES).ask("Read it all.")
    assert 2 <= len(provider.calls_for_notes) <= folds(provider) + 1 and NOTES in provider.turns[-1].text


@pytest.mark.parametrize(
    ("kind", "picture"),
    [
        (
            Messages,
            {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PICTURE}},
        ),
        (Chat, {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PICTURE}"}}),
        (Responses, {"type": "input_image", "image_url": f"data:image/png;base64,{PICTURE}"}),
    ],
)
def test_a_folded_picture_comes_back_as_a_picture_and_the_next_turn_extends_that(
    serve, provider, kind, picture
):
    provider.model = looking_back(ROUNDS[:32])
    agent = kind(serve(budget=BUDGET).url, files=FILES)
    assert agent.ask([picture]) == agent.ask("Look again.") == "I see it."
    assert provider.turns[-1].extends(provider.turns[-2]) and provider.rejections == []
