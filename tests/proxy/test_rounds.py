"""Recall rounds: hidden from the client, and replayed to upstream."""

import pytest

from elbowroom.engine import Engine
from elbowroom.proxy.recall_loop import MOST_ROUNDS
from tests.home import stored_events
from tests.provider import EVENT_STREAM, Call, Raw, error, reply, respond, rules, script, sse
from tests.proxy.bodies import post, with_history
from tests.proxy.clients import AGENTS, API_ERRORS, Chat, Messages, Responses
from tests.proxy.errand import search
from tests.proxy.serving import metric

READ = Call("read", {"path": "a"})

each_api = pytest.mark.parametrize("kind", AGENTS)
each_way = pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])


@each_api
@each_way
def test_the_client_sees_one_reply_and_upstream_the_same_rounds_later(serve, provider, kind, stream):
    provider.model = script(["Looking.", search("plum"), search("zzz")], [search("plum")], ["Found."])
    agent = kind(serve().url, stream=stream)
    assert agent.ask("Remember plum.").split() in (["Looking.Found."], ["Looking.", "Found."])
    agent.ask("Thanks.")
    assert len(provider.turns[-1].results) == 3
    assert (provider.rejections, provider.breaks) == ([], [])


@each_api
@each_way
def test_own_calls_and_the_clients_can_share_a_reply(serve, provider, kind, stream):
    provider.model = script([READ, search("plum"), READ], [search("plum"), READ])
    assert kind(serve().url, stream=stream, files={"a": "apple"}).ask("Remember plum.") == "done"
    results = provider.turns[-1].results
    assert (results.count("apple"), len(results)) == (3, 5)
    assert (provider.rejections, provider.breaks) == ([], [])


@each_api
def test_a_client_with_the_recall_tools_runs_them_itself(serve, provider, kind):
    provider.model = script([search("plum")])
    agent = kind(serve().url)
    agent.tools += Engine().tools(agent.api)
    agent.history.append({"role": "user", "content": "Go."})
    assert [name for _, name, _ in agent.step()[1]] == ["elbowroom_search"]
    assert len(provider.turns) == 1


@pytest.mark.parametrize(
    ("extra", "gateway", "offered"),
    [({}, False, False), ({"defer_loading": True}, False, True), ({}, True, True)],
)
def test_recall_over_mcp_counts_only_when_it_is_loaded_and_reads_this_archive(
    serve, provider, extra, gateway, offered
):
    agent = Messages(serve(gateway=gateway).url)
    agent.tools.append({"name": "mcp__elbowroom__recall", "input_schema": {"type": "object"}, **extra})
    agent.ask("Go.")
    assert ("elbowroom_recall" in provider.turns[0].tools) == offered


@each_api
def test_a_retry_and_a_fork_each_get_their_own_rounds(serve, provider, kind):
    provider.model = script([search("plum")], ["One."], [search("pear")], ["Two."])
    url = serve().url
    first, second = kind(url), kind(url, headers={"x-elbowroom-session": "fork"})
    for agent in (first, second):
        agent.ask("Remember plum.")
    for agent, own_last_round in ((first, 1), (second, 3)):
        agent.ask("Go on.")
        assert provider.turns[-1].extends(provider.turns[own_last_round])
    assert provider.rejections == []


def test_rounds_are_replayed_without_thinking_for_a_client_that_drops_it(serve, provider):
    provider.model = script([search("plum")], ["Found."])
    agent = Responses(serve().url)
    answer = agent.ask("Remember plum.")
    agent.history[1:] = [{"role": "assistant", "content": answer}]
    agent.ask("Go on.")
    assert [step[0] for step in provider.turns[-1].steps] == ["said", "call", "result", "said", "said"]
    assert provider.rejections == []


def test_a_reply_that_the_user_interrupts_after_a_recall_stays_valid(serve, provider):
    provider.model = script(["Looking.", search("plum")], ["A long answer."])
    agent = Messages(serve().url)
    agent.ask("Remember plum.")
    agent.history[-1]["content"][-1]["text"] = "A lo"
    agent.ask("Stop.")
    assert provider.turns[-1].extends(provider.turns[1])
    assert provider.turns[-1].text.endswith("A lo\nStop.")
    assert provider.rejections == []


def test_reasoning_that_a_broken_stream_left_behind_is_never_sent(serve, provider):
    provider.model = script(["lost"], [READ])
    agent = Responses(serve().url)
    agent.ask("Go.")
    agent.history[-2]["encrypted_content"] = "of a reply that broke off"
    del agent.history[-1]
    assert agent.go_on() == "done"
    assert (provider.rejections, provider.breaks) == ([], [])


def test_a_prefilled_turn_keeps_its_rounds(serve, provider):
    provider.model = script([search("plum")], ["Found."])
    provider.wants_open_thinking = False
    agent = Messages(serve().url)
    agent.history = [{"role": "user", "content": "Remember plum."}, {"role": "assistant", "content": "Well,"}]
    agent.go_on()
    agent.ask("Go on.")
    assert (provider.rejections, provider.breaks) == ([], [])


@each_api
def test_a_call_that_was_cut_short_is_not_run(serve, provider, kind):
    provider.model = script(lambda seen: respond(seen, ["Half.", search("plum")], cut_short=True))
    server = serve()
    agent = kind(server.url, stream=False)
    assert agent.ask("Go.") == "Half."
    agent.ask("Go on.")
    assert (metric(server.url, "recalls_total"), provider.rejections) == (0, [])


def test_a_model_that_keeps_recalling_is_told_to_answer(serve, provider):
    provider.model = lambda seen: ["Enough."] if seen.body.get("tool_choice") == "none" else [search("plum")]
    assert Chat(serve().url).ask("Go.") == "Enough."
    assert len(provider.turns) == MOST_ROUNDS
    assert "last recall" in provider.turns[-1].results[-1]


def test_a_model_that_ignores_that_gets_an_error(serve, provider):
    provider.model = lambda seen: [search("plum")]
    with pytest.raises(API_ERRORS, match="still recalling"):
        Chat(serve().url).ask("Go.")


@each_api
@each_way
def test_an_error_in_a_later_round_reaches_the_client(serve, provider, kind, stream):
    provider.model = script(["Looking.", search("plum")], error(529, "Overloaded just now"))
    with pytest.raises(API_ERRORS, match="Overloaded just now"):
        kind(serve().url, stream=stream).ask("Go.")


@each_api
def test_usage_is_kept_for_each_round_and_summed_for_the_client(serve, provider, tmp_path, kind):
    provider.model = script([search("plum")], ["Found."])
    agent = kind(serve().url, headers={"x-elbowroom-session": "s"})
    agent.ask("Go.")
    usage = agent.replies[0].usage
    assert (usage.completion_tokens if kind is Chat else usage.output_tokens) == 40
    serve.stop()
    kept = [event.data for event in stored_events(tmp_path / "store.db", kinds=["usage"], session="s")]
    assert [u["input"] + u["cache_read"] + u["cache_write"] for u in kept] == [
        t.tokens for t in provider.turns
    ]
    assert [u["output"] for u in kept] == [20, 20]
    assert len({u["id"] for u in kept}) == 2


def test_a_client_can_go_on_from_a_reply_that_the_provider_holds(serve, provider):
    ids = []

    def mixed(seen):
        whole, events = reply(seen, [search("plum"), READ])
        ids.append(whole["id"])
        return Raw(map(sse, events), headers=EVENT_STREAM)

    provider.model = script([search("plum")], mixed)
    agent = Responses(serve().url)
    with agent.client.responses.stream(model="gpt-5", input="Go.", tools=agent.tools) as events:
        shown = events.get_final_response()
    output = {"type": "function_call_output", "call_id": shown.output[-1].call_id, "output": "apple"}
    agent.client.responses.create(model="gpt-5", input=[output], previous_response_id=shown.id)
    assert provider.turns[-1].body["previous_response_id"] == ids[0] != shown.id
    assert len(provider.turns[-1].results) == 2


def test_metrics_count_recalls_and_their_hits(serve, provider):
    provider.model = script([search("plum"), search("zzzz"), Call("elbowroom_recall", {"ref": "wrong"})])
    url = serve().url
    Chat(url).ask("Remember plum.")
    names = (
        "recalls_total",
        "recall_hits_total",
        "recall_seconds_count",
        "requests_total",
        "fit_seconds_count",
    )
    assert [metric(url, name) for name in names] == [3, 1, 3, 1, 2]


def test_a_server_that_signs_all_thinking_alike_gets_each_round_once(serve, provider, monkeypatch):
    monkeypatch.setattr(rules, "seals", lambda fixed, steps: ["the same"] * (len(steps) + 1))
    provider.model = script(["One."], [search("plum")], ["Two."])
    agent = Messages(serve().url)
    for prompt in ("Remember plum.", "Look.", "Go on.", "And on."):
        agent.ask(prompt)
    assert (provider.rejections, provider.breaks) == ([], [])


def test_two_users_who_begin_alike_do_not_search_each_others_words(serve, provider):
    url, begun = serve().url, [{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Hello."}]
    found = []
    for user, words in (("ann", "I like plums."), ("bob", "What do I like?")):
        provider.model = script([search("plums")])
        post(url, "chat", with_history("chat", [*begun, {"role": "user", "content": words}], user=user))
        found.append("I like plums" in provider.turns[-1].results[0])
    assert found == [True, False]
