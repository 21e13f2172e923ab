"""Wrong estimates, refusals from upstream and the proxy's own faults."""

import pytest

from elbowroom.engine import Engine
from elbowroom.errors import StoreError
from elbowroom.proxy.recovery import Calibration
from elbowroom.store.archive import Archive
from tests.home import stored_events, write_settings
from tests.provider import EVENT_STREAM, PATHS, Raw, reply, script, sse
from tests.proxy.bodies import hello, long_history, post, tool_round, with_history
from tests.proxy.clients import Messages, Responses
from tests.proxy.errand import digest_of, search
from tests.proxy.serving import metric


def test_with_no_budget_the_window_of_the_model_sets_one(serve, provider):
    write_settings('[models."small"]\nwindow = 6000\n')
    url = serve().url
    for model in ("small", "gpt-5"):
        post(url, "chat", long_history("chat", 12, model=model), headers={"x-elbowroom-session": model})
    assert provider.turns[0].tokens < 6_000 < provider.turns[1].tokens


def test_reported_usage_corrects_the_estimate_across_a_restart(serve, provider):
    provider.tokens_per_o200k = 1.8
    post(serve(budget=9_000).url, "chat", long_history("chat", 6))
    url = serve(budget=9_000).url
    for rounds in range(7, 20):
        post(url, "chat", long_history("chat", rounds))
    assert 6_000 < max(turn.tokens for turn in provider.turns) <= 9_000


@pytest.mark.parametrize(
    ("estimated", "reported", "scale"),
    [(10_000, 15_000, 1.5), (10_000, 10, 1), (100, 900, 1), (10_000, 10**9, 4)],
)
def test_usage_only_ever_tightens_the_budget_and_within_bounds(estimated, reported, scale):
    assert Calibration().after_usage(estimated, reported).scale == scale


def test_absurd_usage_does_not_lock_a_conversation_out(serve, provider):
    provider.tokens_per_o200k = 100
    url = serve(budget=7_000).url
    for rounds in (1, 2, 3):
        body = long_history("anthropic", rounds, system="Be careful. " * 700)
        assert post(url, "anthropic", body).status_code == 200


@pytest.mark.parametrize("api", PATHS)
def test_a_request_that_is_too_long_is_folded_deeper_and_the_limit_is_remembered(serve, provider, api):
    provider.window = 5_000
    url = serve(budget=50_000).url
    for rounds in range(10, 22):
        assert post(url, api, long_history(api, rounds, stream=True)).status_code == 200
    assert len(provider.rejections) == metric(url, "retries_total") == 1


def test_too_long_inside_a_stream_is_mended_too(serve, provider):
    def failing(seen):
        created = reply(seen, [])[1][0]
        failed = {"type": "response.failed", "response": {"error": {"code": "context_length_exceeded"}}}
        return Raw(map(sse, [created, failed]), headers=EVENT_STREAM)

    provider.model = script(failing)
    agent = Responses(serve().url)
    agent.history = long_history("responses", 10)["input"]
    assert agent.go_on() == "done"
    assert [bool(digest_of(turn)) for turn in provider.turns] == [False, True]


def test_a_fixed_part_over_the_budget_is_an_error_that_says_so(serve, provider):
    answer = post(serve(budget=1_000).url, "anthropic", hello("anthropic", system="Be careful. " * 700))
    assert (answer.status_code, provider.requests) == (400, [])
    assert "system prompt" in answer.json()["error"]["message"]


def test_a_conversation_that_began_without_the_proxy_loses_its_old_thinking_once(serve, provider, tmp_path):
    agent = Messages(provider.url)
    agent.ask("One.")
    for prompt in ("Two.", "Three.", "Four."):
        agent.point_at(serve().url)
        agent.ask(prompt)
    assert len(provider.rejections) == 1
    assert [step[0] for step in provider.turns[-1].steps].count("thought") == 2
    assert len(stored_events(tmp_path / "store.db", kinds=["fault"])) == 1


def _raising(problem):
    def fail(*_, **__):
        raise problem

    return fail


@pytest.mark.parametrize("api", PATHS)
def test_when_the_engine_fails_the_last_request_is_extended(serve, provider, monkeypatch, tmp_path, api):
    url = serve(budget=6_000).url
    post(url, api, long_history(api, 20))
    monkeypatch.setattr(Engine, "fit", _raising(ZeroDivisionError("a bug")))
    for rounds in (21, 22):
        assert post(url, api, long_history(api, rounds)).status_code == 200
    assert provider.breaks == []
    fault = stored_events(tmp_path / "store.db", kinds=["fault"])[0]
    assert fault.data == {"where": "proxy: fitting", "error": "ZeroDivisionError: a bug"}


def test_the_work_goes_on_when_the_archive_is_unreachable(serve, provider, monkeypatch):
    provider.model = script(["One."], [search("plum")], ["Two."])
    url = serve().url
    agent = Messages(url)
    agent.ask("Remember plum.")
    for method in ("save", "records", "state", "update_state", "search"):
        monkeypatch.setattr(Archive, method, _raising(StoreError("the store is unreachable")))
    assert agent.ask("Look.") == "Two."
    assert "unreachable" in provider.turns[-1].results[0]
    assert (provider.rejections, provider.breaks) == ([], [])
    assert metric(url, "faults_total") > 0


def test_repairs_and_folds_are_counted(serve, provider):
    url = serve(budget=4_000).url
    unanswered = tool_round("chat", 0, "")[0]
    post(
        url,
        "chat",
        with_history(
            "chat", [{"role": "user", "content": "Go."}, unanswered, {"role": "user", "content": "No."}]
        ),
    )
    post(url, "chat", long_history("chat", 12))
    assert (metric(url, "repairs_total"), metric(url, "folds_total"), provider.rejections) == (1, 1, [])
    assert metric(url, "tokens_after_total") < metric(url, "tokens_before_total")
