from contextlib import closing

import pytest

from elbowroom import BadInput, Engine
from elbowroom.digest.summary import NoSummary
from elbowroom.engine.summaries import ModelSummarizer
from elbowroom.formats import read_messages
from elbowroom.store import open_store
from tests.engine.summarizing import agent_history, summarize_well
from tests.home import write_settings
from tests.provider import Provider, Raw

KEY = "dummy-key-123"
SPAN = read_messages({"messages": [*agent_history(5), {"role": "user", "content": "lone \ud800"}]})


@pytest.fixture
def server():
    with Provider(summarize_well) as running:
        yield running


@pytest.fixture
def store():
    with closing(open_store(":memory:")) as opened:
        yield opened


@pytest.fixture
def summarize(server, store, monkeypatch):
    """A new summariser for each call, as after a restart."""
    monkeypatch.setenv("SUMMARY_KEY", KEY + "\n")

    def summarize(now=0.0, **settings):
        settings = {"url": server.url, "model": "small", "api_key_env": "SUMMARY_KEY", **settings}
        return ModelSummarizer(store, clock=lambda: now, **settings)(SPAN, "")

    return summarize


@pytest.mark.parametrize(
    ("api", "base", "path"),
    [
        ("openai", "", "/v1/chat/completions"),
        ("openai", "/v1beta/openai/", "/v1beta/openai/chat/completions"),
        ("openai", "/x/chat/completions?api-version=1", "/x/chat/completions?api-version=1"),
        ("anthropic", "", "/v1/messages"),
        ("anthropic", "/v1", "/v1/messages"),
        ("anthropic", "/gateway", "/gateway/v1/messages"),
    ],
)
def test_either_api_gives_a_summary_and_its_usage(summarize, server, store, api, base, path):
    assert "Fix the build" in summarize(api=api, url=server.url + base, body={"temperature": 0})
    (request,) = server.requests
    header, value = ("x-api-key", KEY) if api == "anthropic" else ("authorization", f"Bearer {KEY}")
    assert (request.path, request.headers[header]) == (path, value)
    assert (request.body["model"], request.body["temperature"]) == ("small", 0)
    assert "\ud800" not in request.body["messages"][-1]["content"]
    assert [(event.data["input"], event.data["output"]) for event in store.events(kinds=["usage"])] == [
        (900, 100)
    ]


def test_a_model_that_wants_max_completion_tokens_gets_it(summarize, server):
    refusal = Raw([b"Use 'max_completion_tokens' instead."], 400)
    server.model = lambda seen: refusal if "max_tokens" in seen.body else summarize_well(seen)
    assert summarize()
    assert "max_completion_tokens" in server.requests[1].body


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((401, [f"bad key {KEY}".encode()]), r"answered 401: bad key \[key\]"),
        ((307, []), "answered 307"),
        ((200, []), "not in the openai format"),
        ((200, [b'{"choices": [{"message": {"content": 5']), "not in the openai format"),
        ((200, [b'{"choices": [{"message": {}}]}']), "empty"),
        ((200, [b" " * (5 << 20)]), "larger than"),
        ((200, [b'{"choices": [{"message": {}, "finish_reason": "length"}]}']), "cut off"),
    ],
)
def test_a_bad_reply_names_its_cause(summarize, server, reply, cause):
    server.model = lambda seen: Raw(reply[1], reply[0], {"location": "/elsewhere"})
    with pytest.raises(NoSummary, match=cause):
        summarize()
    assert {request.path for request in server.requests} == {"/v1/chat/completions"}


def test_an_endpoint_that_is_down_or_has_no_key(summarize, server):
    with pytest.raises(NoSummary, match="UNSET_KEY does not hold a key"):
        summarize(api_key_env="UNSET_KEY")
    server.__exit__()
    with pytest.raises(NoSummary, match="cannot be reached"):
        summarize()


@pytest.mark.parametrize("gap_seconds", [0.01, 60])
def test_a_reply_that_drips_or_never_comes_times_out(summarize, server, gap_seconds):
    def drip(seen):
        while not seen.hung_up(gap_seconds):
            yield b" "

    server.model = lambda seen: Raw(drip(seen))
    with pytest.raises(NoSummary, match=r"within 0\.5 seconds"):
        summarize(timeout_seconds=0.5)


def test_the_daily_allowance_holds_across_restarts(summarize, server):
    with pytest.raises(NoSummary, match="allowance of 6,000 tokens"):
        for _ in range(7):
            summarize(tokens_per_day=6000)
    assert 2 <= len(server.requests) <= 6
    assert summarize(now=86_400.0, tokens_per_day=6000)


def test_repeated_failures_pause_the_calls(summarize, server):
    server.model = lambda seen: Raw([], 500)
    for cause in ("500", "500", "paused", "paused"):
        with pytest.raises(NoSummary, match=cause):
            summarize()
    assert len(server.requests) == 2
    server.model = summarize_well
    assert summarize(now=601.0) and summarize(now=602.0)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"api": "gemini"}, "api"),
        ({"timeout": 5}, "unknown field `timeout`"),
        ({"window_tokens": 100}, "window_tokens"),
        ({"url": f"https://me:{KEY}@example.invalid"}, "no credentials"),
        ({"api_key_env": KEY}, "not the key itself"),
    ],
)
def test_bad_settings_are_named_and_keys_are_not_repeated(store, settings, cause):
    with pytest.raises(BadInput, match=cause) as caught:
        ModelSummarizer(store, **{"url": "http://example.invalid", "model": "small", **settings})
    assert KEY not in str(caught.value)


def test_the_engine_follows_the_settings_file_unless_told_not_to(server, scratch_home, monkeypatch):
    monkeypatch.setenv("SUMMARY_KEY", KEY)
    home = scratch_home / ".elbowroom"
    write_settings(f'[summaries]\nurl = "{server.url}"\nmodel = "small"\napi_key_env = "SUMMARY_KEY"\n')
    request = {"model": "gpt-5", "messages": agent_history(30)}
    with Engine(":memory:", 6000, compress=False, summarizer=False) as engine:
        assert engine.fit(request).folded and not server.requests
    for _ in range(2):  # the second is a restart, which sends what was sent without asking again
        with Engine(budget=6000, compress=False) as engine:
            assert "## Goal\nFix the build" in engine.fit(request).digest
    assert len(server.requests) == 1
    assert not any(KEY.encode() in path.read_bytes() for path in home.iterdir())
