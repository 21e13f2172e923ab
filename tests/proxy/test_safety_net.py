"""Whatever upstream refuses, the client does no worse than without the proxy."""

import json
import time

import pytest

from elbowroom.proxy import recovery
from elbowroom.proxy.refusals import (
    Other,
    StaleThinking,
    TooLong,
    TooManyAttachments,
    TooManyBytes,
    problem_of,
)
from tests.formats.histories import found, user
from tests.formats.test_shapes import PNG
from tests.home import stored_events, write_settings
from tests.provider import PATHS, Raw, error, script
from tests.proxy.bodies import hello, long_history, post, tool_round, with_a_long_log, with_history
from tests.proxy.errand import digest_of, search
from tests.proxy.serving import http, metric


def refusing(provider, is_refused, message="Computer says no.", status=400):
    """Returns the list of the requests that it refuses."""
    refused = []

    def model(seen):
        refused.extend([seen] if is_refused(seen) else [])
        return error(status, message) if is_refused(seen) else ["Hi."]

    provider.model, provider.thinks = model, False
    return refused


@pytest.mark.parametrize(
    ("status", "message", "kind", "limit"),
    [
        (400, r"prompt is too long: 250000 tokens \u003e 200000 maximum", TooLong, 200_000),
        (
            400,
            "This model's maximum context length is 8,000 tokens. However, you sent 10,000",
            TooLong,
            8_000,
        ),
        (
            400,
            "input length and `max_tokens` exceed context limit: 188000 + 21333 > 200000",
            TooLong,
            200_000,
        ),
        (400, "The prompt (length 40000) is longer than the maximum model length of 32768", TooLong, 32_768),
        (
            500,
            "the request (40000 tokens) exceeds the available context size (32768 tokens)",
            TooLong,
            32_768,
        ),
        (413, "Request too large on tokens per minute (TPM): Limit 6000, Requested 9000", TooLong, 6_000),
        (400, "Your input exceeds the context window of this model", TooLong, None),
        (400, "Please reduce the length of the messages or completion.", TooLong, None),
        (
            429,
            "Request too large for gpt-4o on tokens per min: Limit 30000, Requested 35000",
            TooLong,
            30_000,
        ),
        (
            429,
            "Rate limit reached on tokens per min: Limit 30000, Used 29000, Requested 2000",
            type(None),
            None,
        ),
        (502, "Your input exceeds the context window of this model", TooLong, None),
        (400, "Prompt has 9000 tokens, but the configured context size is 8192 tokens", TooLong, 8_192),
        (400, "Range of input length should be [1, 30720]", TooLong, None),
        (400, json.dumps("输入长度超过限制"), TooLong, None),
        (400, "model_max_prompt_tokens_exceeded", TooLong, None),
        (413, "<html>Request Entity Too Large</html>", TooManyBytes, None),
        (
            400,
            "messages.2.content.0: image exceeds 5 MB maximum: 6000000 bytes > 5242880 bytes",
            TooManyBytes,
            None,
        ),
        (400, "too many images and documents: 101 + 0 > 100", TooManyAttachments, 100),
        (400, "At most 1 image(s) may be provided in one prompt.", TooManyAttachments, 1),
        (
            400,
            "dimensions exceed max allowed size for many-image requests: 2000 pixels",
            TooManyAttachments,
            None,
        ),
        (400, "messages.1.content.0: Invalid `signature` in `thinking` block", StaleThinking, None),
        (400, "Invalid 'tools': array too long. Expected an array with maximum length 128", Other, None),
        (
            400,
            "max_tokens: 200000 > 128000, which is the maximum allowed number of output tokens",
            Other,
            None,
        ),
        (404, "No endpoints found that support tool use", Other, None),
        (500, "tools param requires --jinja flag", Other, None),
        (500, "Internal server error", type(None), None),
        (500, "context deadline exceeded", type(None), None),
        (429, "prompt is too long for your rate limit", type(None), None),
    ],
)
def test_refusals_are_told_apart(status, message, kind, limit):
    problem = problem_of(status, message.encode())
    assert (type(problem), getattr(problem, "limit", None)) == (kind, limit)


@pytest.mark.parametrize("api", PATHS)
def test_a_form_that_worked_is_remembered_for_the_model_and_the_reason_recorded(
    serve, provider, tmp_path, api
):
    refused = refusing(provider, lambda seen: seen.tools and seen.body["model"] == "gpt-5")
    for request in (with_a_long_log(api, stream=True), hello(api)):
        assert post(serve().url, api, request).status_code == 200
        assert provider.turns[-1].body == request
    post(serve().url, api, hello(api, model="another"))
    assert len(refused) == 1 and provider.turns[-1].tools
    [fault] = stored_events(tmp_path / "store.db", kinds=["fault"])
    assert "Computer says no." in fault.data["error"]


def test_the_budget_holds_for_a_model_that_takes_no_tools(serve, provider):
    refused = refusing(provider, lambda seen: seen.tools)
    url = serve(budget=6_000).url
    for rounds in range(4, 20):
        assert post(url, "chat", long_history("chat", rounds)).status_code == 200
    assert len(refused) == 1 and max(turn.tokens for turn in provider.turns) <= 6_000
    assert len(provider.breaks) == 1 + metric(url, "folds_total")


def test_a_fold_whose_tail_is_refused_becomes_one_message(serve, provider):
    refused = refusing(
        provider, lambda seen: digest_of(seen) and seen.steps[1:2] and seen.steps[1][0] == "call"
    )
    assert post(serve(budget=6_000).url, "chat", long_history("chat", 12)).status_code == 200
    assert len(refused) == 2 and len(provider.turns[-1].steps) == 1 and provider.turns[-1].tools


def test_the_last_resort_is_the_clients_own_request(serve, provider):
    refused = refusing(provider, digest_of)
    url = serve(budget=6_000).url
    for rounds in (12, 13):
        assert post(url, "chat", long_history("chat", rounds)).status_code == 200
        assert provider.turns[-1].body == long_history("chat", rounds)
    assert len(refused) == 4


@pytest.mark.parametrize("message", ["prompt is too long", "Computer says no.", "Payload too large"])
def test_a_request_that_fails_in_every_form_gets_its_error_and_leaves_no_trace(serve, provider, message):
    refused = refusing(provider, lambda seen: seen.body.get("seed"), message)
    url = serve().url
    post(url, "chat", long_history("chat", 20))
    answer = post(url, "chat", long_history("chat", 21, seed=1))
    assert (answer.status_code, answer.json()["error"]["message"]) == (400, message)
    post(url, "chat", long_history("chat", 22))
    assert provider.turns[-1].extends(provider.turns[0])
    assert len(refused) <= 4 and metric(url, "folds_total") == metric(url, "faults_total") == 0


def test_the_error_shown_is_that_of_the_clients_own_request(serve, provider):
    provider.model = lambda seen: error(400, "No tools." if seen.tools else "Bad seed.")
    assert post(serve().url, "chat", hello("chat")).json()["error"]["message"] == "Bad seed."


def test_a_refused_recall_round_is_answered_without_recall(serve, provider):
    provider.model = lambda seen: (
        error(400, "No.") if seen.results else [search("x")] if seen.tools else ["Hi."]
    )
    answer = post(serve().url, "chat", hello("chat"))
    assert answer.json()["choices"][0]["message"]["content"] == "Hi."


def test_a_refused_count_is_asked_again_as_the_client_sent_it(serve, provider):
    provider.other = lambda seen: error(400, "No.") if b"elbowroom" in seen.raw else Raw([b"{}"])
    request = long_history("responses", 2)
    assert http.post(f"{serve().url}/v1/responses/input_tokens", json=request).status_code == 200
    assert json.loads(provider.requests[-1].raw) == request


def test_a_default_budget_never_refuses_a_request(serve, provider):
    write_settings('[models."gpt-5"]\nwindow = 2000\n')
    assert post(serve().url, "anthropic", hello("anthropic", system="Be careful. " * 700)).status_code == 200


@pytest.mark.parametrize("message", ["Context size has been exceeded.", "Anfrage zu lang.", "E1261"])
def test_an_overflow_is_mended_in_any_words(serve, provider, message):
    refusing(provider, lambda seen: seen.tokens > 12_000, message)
    url = serve().url
    for rounds in (25, 26):
        assert post(url, "chat", long_history("chat", rounds)).status_code == 200
    assert digest_of(provider.turns[-1]) and provider.turns[-1].extends(provider.turns[-2])


@pytest.mark.parametrize(("status", "message"), [(400, "E1261"), (413, "No.")])
def test_a_history_far_beyond_the_limit_is_folded_until_it_fits(serve, provider, status, message):
    refused = refusing(provider, lambda seen: seen.tokens > 12_000, message, status)
    url = serve(budget=200_000).url
    assert post(url, "chat", long_history("chat", 120)).status_code == 200
    tries = len(refused)
    assert post(url, "chat", long_history("chat", 121)).status_code == 200
    assert len(refused) == tries and provider.turns[-1].tools


def test_an_unexplained_overflow_costs_nobody_the_recall_tools(serve, provider):
    url = serve().url
    provider.thinks = False
    post(url, "chat", long_history("chat", 20))
    window = provider.turns[-1].tokens + 500  # the next request fits only without the tools
    refused = refusing(provider, lambda seen: seen.tokens > window)
    post(url, "chat", long_history("chat", 21))
    assert not provider.turns[-1].tools
    post(url, "chat", hello("chat"))
    assert provider.turns[-1].tools

    post(url, "chat", long_history("chat", 22))
    assert provider.turns[-1].tools and digest_of(provider.turns[-1])
    refused.clear()
    assert post(url, "chat", long_history("chat", 42)).status_code == 200
    assert len(refused) == 1 and provider.turns[-1].tools


def test_a_guessed_limit_rises_again(serve, provider):
    refused = refusing(provider, lambda seen: len(provider.turns) == 1, "prompt is too long")
    url = serve().url
    for rounds in range(12, 40):
        post(url, "chat", long_history("chat", rounds))
    assert max(turn.tokens for turn in provider.turns) > refused[0].tokens


def test_a_stated_limit_expires(serve, provider, monkeypatch):
    provider.window, url = 5_000, serve().url
    post(url, "chat", long_history("chat", 10))
    provider.window, later = 10**9, time.time() + recovery.LESSON_SECONDS
    monkeypatch.setattr(time, "time", lambda: later)
    post(url, "chat", long_history("chat", 30))
    assert provider.turns[-1].tokens > 10_000


def test_a_limit_that_a_large_reply_caused_goes_with_it(serve, provider):
    message = "maximum context length is 100000 tokens. However, you requested 102000 (95000 in the output)"
    refusing(provider, lambda seen: seen.tokens + seen.body.get("max_tokens", 0) > 100_000, message)
    url = serve(budget=50_000).url
    assert post(url, "chat", long_history("chat", 10, max_tokens=95_000)).status_code == 200
    post(url, "chat", long_history("chat", 40))
    assert provider.turns[-1].tokens > 18_000


def screenshots(count, data):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
    return [user("Look."), *(one for n in range(count) for one in tool_round("anthropic", n, [image]))]


@pytest.mark.parametrize(
    ("status", "message"), [(413, "Request Entity Too Large"), (400, "Too many images: at most 5 images")]
)
def test_limits_of_bytes_and_images_are_kept_apart_from_the_budget(serve, provider, status, message):
    refused = refusing(provider, lambda seen: len(found(seen.body, "image")) > 5, message, status)
    provider.usage, url = {"input_tokens": 10}, serve().url
    for count in range(5, 19):
        history = screenshots(count, PNG[:100_000])
        assert post(url, "anthropic", with_history("anthropic", history)).status_code == 200
        assert found(provider.turns[-1].body["messages"][-1], "image")
    post(
        url, "anthropic", with_history("anthropic", history + long_history("anthropic", 50)["messages"][41:])
    )
    assert len(refused) == 1 and len(provider.turns[-1].results) >= 30


@pytest.mark.parametrize("api", ["anthropic", "responses"])
def test_a_recall_round_ends_with_the_clients_cache_mark(serve, provider, api):
    provider.model = script([search("a")], [search("b")])
    kind, mark = (
        ("text", "cache_control") if api == "anthropic" else ("input_text", "prompt_cache_breakpoint")
    )
    post(serve().url, api, with_history(api, [user([{"type": kind, "text": "Hi.", mark: {"ttl": "1h"}}])]))
    for turn in provider.turns:
        assert mark in json.dumps(turn.body["input" if api == "responses" else "messages"][-1])
        assert turn.raw.count(b"cache_control") <= 1
    assert (len(provider.turns), provider.breaks) == (3, [])
