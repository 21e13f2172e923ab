"""Faults that users report in other proxies."""

import json
import threading

import pytest

from tests.provider import EVENT_STREAM, PATHS, Call, Provider, Raw, reply, respond, script, sse
from tests.provider.rules import seals
from tests.proxy.agents import ClaudeCode
from tests.proxy.bodies import hello, post, with_a_long_log
from tests.proxy.clients import AGENTS, API_ERRORS, Messages
from tests.proxy.errand import REF, digest_of, files, recall, search
from tests.proxy.serving import ELBOWROOM, http, metric, provider, serve
from tests.rig.fixtures import box

__all__ = ["box", "provider", "serve"]

each_api = pytest.mark.parametrize("api", PATHS)
each_way = pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])


def test_broken_cache(serve, provider):
    used = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "plums"}}
    found = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}
    provider.model = script(["One."], [used, found, search("plums")])
    agent = Messages(serve().url)
    for turn in range(30):
        agent.ask(f"Turn {turn}.")
    assert (provider.rejections, provider.breaks) == ([], [])
    assert provider.turns[-1].body["messages"][3]["content"][1:3] == [used, found]


@each_api
def test_output_that_depends_on_timing(serve, provider, api):
    for _ in range(2):
        post(serve().url, api, with_a_long_log(api))
    assert REF.search(provider.turns[0].text)
    assert provider.turns[0].raw == provider.turns[1].raw


@each_api
@each_way
def test_reference_with_no_way_back(serve, provider, api, stream):
    provider.model = script(lambda seen: [recall(REF.search(seen.text)[0], lines="701")])
    assert post(serve().url, api, with_a_long_log(api, stream=stream)).status_code == 200
    assert "elbowroom_recall" in provider.turns[0].tools
    assert ["worker 700 took job 4900" in turn.text for turn in provider.turns] == [False, True]


@each_api
@pytest.mark.parametrize("recalls", [0, 1])
def test_lost_streaming(serve, provider, api, recalls):
    """Upstream sends no more until the client has the token, so a proxy that buffers would never finish."""
    received, in_time = threading.Event(), []

    def pieces(seen):
        for event in map(sse, reply(seen, ["Yes, it is."])[1]):
            yield event
            if b'"Yes"' in event:
                in_time.append(received.wait(20))

    provider.model = script(
        *[[search("job")]] * recalls, lambda seen: Raw(pieces(seen), headers=EVENT_STREAM)
    )
    with http.stream("POST", serve().url + PATHS[api], json=with_a_long_log(api, stream=True)) as answer:
        for line in answer.iter_lines():
            if '"Yes"' in line:
                received.set()
    assert REF.search(provider.turns[0].text)
    assert in_time == [True]


@each_api
@each_way
def test_failure_shown_as_success(serve, provider, api, stream):
    def other_way(seen):
        whole, events = reply(seen, ["Hi."])
        return Raw([json.dumps(whole).encode()] if stream else map(sse, events))

    bodies = [Raw([]), Raw([b"<html>"]), Raw([b"{}"]), Raw([b'{"content": ['], broken=True), other_way]
    provider.model = script(*bodies)
    url = serve().url
    for _ in bodies:
        answer = post(url, api, hello(api, stream=stream))
        assert answer.status_code == 502
        assert answer.json()["error"]["message"].startswith("elbowroom: upstream")
    assert metric(url, "upstream_errors_total") == len(bodies)


@pytest.mark.parametrize("kind", AGENTS)
@pytest.mark.parametrize("ending", ["closed", "broken", "garbage"])
def test_failure_shown_as_success_once_the_stream_has_begun(serve, provider, kind, ending):
    def cut_off(seen):
        start = [sse(event) for event in reply(seen, ["A reply."])[1][:3]]
        return Raw(
            [*start, b"data: <html>\n\n" * (ending == "garbage")], 200, EVENT_STREAM, ending == "broken"
        )

    provider.model = cut_off
    with pytest.raises(API_ERRORS, match="elbowroom: upstream"):
        kind(serve().url).ask("Hello.")


@each_way
def test_signed_content(serve, provider, stream):
    sent = []

    def thinking_in_three_forms(seen):
        parts, steps = [], list(seen.steps)
        for form in ({"thinking": "Hm."}, None, {"thinking": ""}):
            *_, seal = seals(seen.fixed, steps)
            redacted = {"type": "redacted_thinking", "data": seal}
            parts.append({"type": "thinking", **form, "signature": seal} if form else redacted)
            steps.append(["thought", seal])
        sent.extend(parts)
        return respond(seen, [*parts, "Well." if seen.results else search("plum")], thinks=False)

    provider.model = script(thinking_in_three_forms, thinking_in_three_forms)
    agent = Messages(serve().url, stream=stream)
    agent.ask("Think.")
    agent.ask("Again.")
    replayed = [m["content"] for m in provider.turns[-1].body["messages"] if m["role"] == "assistant"]
    assert [block for blocks in replayed for block in blocks if "thinking" in block["type"]] == sent
    assert provider.rejections == []


def test_stale_thinking(serve, provider):
    provider.model = script(*([search("stock"), Call("read", {"path": path})] for path in files(8, 40)))
    agent = Messages(serve(budget=6_000).url, files=files(8, 40))
    agent.history.append({"role": "user", "content": "Read them."})
    while calls := agent.step()[1]:
        agent.answer([(call, agent.files[arguments["path"]]) for call, _, arguments in calls])
        agent.point_at(serve(budget=6_000).url)
    folded = [turn for turn in provider.turns if digest_of(turn)]
    assert any(step[0] == "thought" for turn in folded for step in turn.steps)
    assert (provider.rejections, len(provider.turns)) == ([], 9)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["opus", "claude-opus-4-6[1m]"])
def test_features_lost_behind_a_proxy(box, model):
    settings = box.write(".claude/settings.json", {"model": model})
    before = settings.read_bytes()
    with Provider() as upstream:
        direct, behind = (
            json.loads(
                ClaudeCode(box).run(
                    upstream.url, before=start, arguments=["-p", "Hi.", "--output-format", "json"]
                )
            )
            for start in ([], [*ELBOWROOM, "run", "--"])
        )
    first, second = upstream.turns
    assert second.body["tools"][:-2] == first.body["tools"]
    assert any(tool.get("defer_loading") for tool in second.body["tools"])
    assert second.headers["anthropic-beta"] == first.headers["anthropic-beta"]
    windows = [[usage["contextWindow"] for usage in run["modelUsage"].values()] for run in (direct, behind)]
    assert windows == [[1_000_000]] * 2
    assert settings.read_bytes() == before
    assert not list((box.root / "tmp").glob("elbowroom-*"))
