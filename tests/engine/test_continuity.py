"""Retries, rewinds, forks, replicas, and hosts that store or rewrite what they send."""

import copy
import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from elbowroom import Forgotten
from elbowroom._base.references import REFERENCE, ref_of
from elbowroom.recall.archive import read_history
from tests.engine.agent import FORMATS, Agent, Provider, sent, service_log, text_of

RULE = "Never touch the migrations folder."


def drive(engine, agent, provider, turns, start=0, **options):
    for request in agent.work(turns, start):
        fitted = provider.receive(engine.fit(request, **options))
    return fitted


def started(engine, format="anthropic", **options):
    agent = Agent(format, thinking=True).user(RULE)
    provider = Provider(agent)
    provider.receive(engine.fit(agent.request(), **options))
    return agent, provider


@pytest.mark.parametrize("format", FORMATS)
def test_a_retry_gets_the_same_request(new_engine, format):
    engine = new_engine()
    agent, provider = started(engine, format)
    for request in agent.work(25):
        first = provider.receive(engine.fit(request))
        again = engine.fit(copy.deepcopy(request))
        assert (again.request, again.folded) == (first.request, False)
    assert provider.folds >= 2


def test_a_rewind_past_a_fold_gets_what_was_sent_then(new_engine):
    engine, agent = new_engine(), Agent().user(RULE)
    fits = [(request, engine.fit(request)) for request in agent.work(30)]
    assert sum(fitted.folded for _, fitted in fits) >= 2
    for request, fitted in reversed(fits):
        assert engine.fit(request).request == fitted.request


def test_two_replicas_taking_turns_keep_one_prefix(new_engine):
    replicas = [new_engine(), new_engine()]
    agent, provider = started(replicas[0])
    for turn, request in enumerate(agent.work(40)):
        provider.receive(replicas[turn % 3 % 2].fit(request))
    assert provider.folds >= 3


def test_replicas_that_race_with_different_budgets_agree_on_the_winner(new_engine):
    agent = Agent().user(RULE)
    *_, request = agent.work(30)
    rival = new_engine(3_000)
    raced = []
    engine = new_engine(
        3_500, before_fold=lambda *_: raced.append(rival.fit(request, scale=1.01, budget=3_600))
    )
    assert engine.fit(request).request == raced[0].request


def test_threads_share_an_engine(new_engine):
    engine = new_engine()

    def converse(number):
        agent, provider = started(engine, session=f"s{number}")
        drive(engine, agent, provider, 20, start=100 * number, session=f"s{number}")
        return provider.folds

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(converse, range(4)))


def test_subagents_in_one_session_do_not_disturb_each_other(new_engine):
    engine = new_engine()
    agents = [Agent().user(f"Task {number}.") for number in range(2)]
    providers = [Provider(agent) for agent in agents]
    for turn in range(20):
        for agent, provider in zip(agents, providers, strict=True):
            drive(engine, agent, provider, 1, start=turn)
    assert all(provider.folds for provider in providers)


def test_a_fork_under_a_new_session_keeps_the_prefix_and_outlives_its_parent(new_engine):
    engine = new_engine()
    agent, provider = started(engine, session="parent")
    drive(engine, agent, provider, 20, session="parent")
    fitted = drive(engine, agent, provider, 1, start=20, session="fork")
    assert fitted.digest and not fitted.folded
    engine.store.forget(session="parent")
    for ref in REFERENCE.findall(fitted.digest):
        assert engine.recall(ref)
    assert engine.search("migrations", session="fork")
    drive(new_engine(), agent, provider, 10, start=21, session="fork")


def test_a_session_that_was_forgotten_midway_is_archived_again(new_engine):
    engine, agent = new_engine(), Agent().user(RULE)
    for request in agent.work(40):
        engine.fit(request)
    engine.store.forget(session="default")
    with pytest.raises(Forgotten):
        engine.recall(ref_of(agent.outputs[0]))
    digest = engine.fit(next(agent.work(1, 40))).digest
    assert engine.recall(ref_of(agent.outputs[0])) == agent.outputs[0]
    assert all(engine.recall(ref) for ref in REFERENCE.findall(digest))


def test_a_forgotten_text_stays_forgotten_while_the_run_goes_on(new_engine):
    agent = Agent().user(RULE)
    for request in agent.work(3):
        new_engine().fit(request)
    new_engine().store.forget(ref=ref_of(agent.outputs[0]))
    for request in agent.work(20, 3):
        new_engine().fit(request)
    with pytest.raises(Forgotten):
        new_engine().recall(ref_of(agent.outputs[0]))


def test_a_message_changed_in_place_is_noticed(new_engine):
    engine = new_engine()
    request = Agent().user(RULE).run("./serve", service_log(1)).request()
    engine.fit(request)
    request["messages"][2]["content"][0]["content"] = "redacted"
    assert sent(engine.fit(request)) == request["messages"]


def test_a_message_replaced_far_back_in_a_long_history_is_noticed(new_engine):
    engine, agent = new_engine(), Agent().user("Hello.").reply("Hello.").user(RULE)
    for turn in range(1_100):
        agent.reply(f"Step {turn}.").user("Go on.")
    assert RULE in engine.fit(agent.request()).digest
    agent.history[2] = {"role": "user", "content": "Use tabs from now on."}
    digest = engine.fit(agent.request()).digest
    assert RULE not in digest and "Use tabs from now on." in digest


def test_a_system_prompt_that_changes_at_every_turn_does_not_undo_folds(new_engine):
    engine, agent = new_engine(), Agent("openai").user(RULE)
    folds = 0
    for turn, request in enumerate(agent.work(30)):
        request["messages"][0] = {"role": "system", "content": f"The time is {turn}."}
        fitted = engine.fit(request)
        assert sent(fitted)[0] == request["messages"][0]
        folds += fitted.folded
    assert 1 <= folds <= 5


def test_a_note_that_the_client_adds_to_each_request_and_drops_again_does_not_undo_folds(new_engine):
    engine, agent = new_engine(), Agent("openai").user(RULE)
    folds = 0
    for turn, request in enumerate(agent.work(30)):
        request["messages"].append({"role": "user", "content": f"<environment>step {turn}</environment>"})
        fitted = engine.fit(request)
        assert fitted.tokens_after <= 4_000 and sent(fitted)[-1] == request["messages"][-1]
        folds += fitted.folded
    assert 1 <= folds <= 5


@pytest.mark.parametrize("format", FORMATS)
def test_a_host_may_store_the_fitted_history_in_place_of_its_own(new_engine, format):
    engine, agent = new_engine(), Agent(format).user(RULE)
    digests = []
    for request in agent.work(45):
        fitted = engine.fit(request)
        agent.history = list(sent(fitted))
        digests += [fitted.digest] * fitted.folded
    assert len(digests) >= 3
    assert digests[-1].count("digest of earlier turns") == 1
    assert f"```user, turn 0\n{RULE}\n```" in digests[-1]


def test_words_that_a_host_joins_to_a_stored_digest_stay_the_users(new_engine):
    engine, agent = new_engine(), Agent("openai").user(RULE)
    *_, request = agent.work(30)
    agent.history[1:] = [
        {"role": "user", "content": engine.fit(request).digest + "\n\nUse tabs from now on."}
    ]
    *_, request = agent.work(30, 30)
    digest = engine.fit(request).digest
    assert RULE in digest and re.search(r"```user, turn \d+\nUse tabs from now on.\n```", digest)
    assert engine.recall(engine.search("tabs")[0].ref) == "Use tabs from now on."


def test_a_result_that_arrives_late_replaces_the_one_that_was_made_up(new_engine):
    engine = new_engine()
    agent = (
        Agent("openai")
        .user(RULE)
        .reply("", [("Bash", {"command": "a"}, "one"), ("Bash", {"command": "b"}, "two")])
    )
    request = agent.request()
    assert engine.fit({**request, "messages": request["messages"][:-1]}).repairs == 1
    fitted = engine.fit(request)
    assert (sent(fitted), fitted.repairs) == (request["messages"], 0)


def test_one_request_fitted_at_several_budgets_uses_each(new_engine):
    engine = new_engine()
    *_, request = Agent().user(RULE).work(30)
    for budget in (2_000, 5_000, 1_000, 8_000):
        assert budget / 4 < engine.fit(request, budget=budget).tokens_after <= budget
    assert engine.fit(request, budget=100_000).request == request


@pytest.mark.parametrize("format", FORMATS)
def test_the_chain_gives_back_every_message(new_engine, format):
    agent = Agent(format).user(RULE + "\ud800\0" * 40)
    *_, request = agent.work(30)
    chain = new_engine().fit(request).chain
    expected = [message for message in agent.history if message.get("role") != "system"]
    assert [raw for _, raw in read_history(new_engine().store, chain)] == expected


def test_an_engine_can_be_copied_and_pickled(new_engine):
    engine = new_engine()
    *_, request = Agent().user(RULE).work(30)
    fitted = engine.fit(request)
    for twin in (copy.deepcopy(engine), pickle.loads(pickle.dumps(engine))):
        with twin:
            assert twin.fit(request).request == fitted.request
    assert RULE in text_of(sent(fitted))
