"""Notes by the conversation's own model, through `fit(..., ask=)`."""

import asyncio

import pytest

from elbowroom import AskInText, BadInput
from elbowroom.engine import fold
from tests.engine.agent import FORMATS, Agent
from tests.home import write_settings

BUDGET = 6_000


def run(engine, agent, ask, turns=40):
    return [engine.fit(agent.request(), ask=ask) for _ in agent.work(turns)]


@pytest.mark.parametrize("format", FORMATS)
def test_each_fold_asks_once_with_the_request_that_was_sent_last(new_engine, format):
    agent, asked = Agent(format).user("Tune it."), []

    def ask(body):
        asked.append(body)
        return f"Finding {len(asked)}."

    fits = run(new_engine(BUDGET), agent, ask)
    folds = [at for at, fitted in enumerate(fits) if fitted.folded]
    assert len(asked) == len(folds) >= 2
    for number, (at, body) in enumerate(zip(folds, asked, strict=True), 1):
        assert {**body, agent.key: body[agent.key][:-1]} == fits[at - 1].request
        assert f"Finding {number}." in fits[at].digest and f"Finding {number - 1}." not in fits[at].digest
    assert "```notes by the assistant" in fits[-1].digest
    assert new_engine(BUDGET).fit(agent.request(), ask=ask).request == fits[-1].request
    assert len(asked) == len(folds) == len(new_engine().store.events(kinds=["notes"]))


@pytest.mark.parametrize("later", [lambda: 1 / 0, lambda: None, lambda: " "])
def test_after_a_failure_the_fold_goes_on_with_the_earlier_notes(new_engine, later):
    answers = iter(["The port is 8471."])
    fits = run(new_engine(BUDGET), Agent().user("Tune it."), lambda _: next(answers, None) or later())
    assert sum(fitted.folded for fitted in fits) >= 2 and "The port is 8471." in fits[-1].digest


def test_a_model_that_hangs_is_given_up(new_engine, monkeypatch):
    monkeypatch.setattr(fold, "SUMMARY_SECONDS", 0.01)
    engine, agent = new_engine(BUDGET), Agent().user("Tune it.")

    async def fit_all():
        return [await engine.afit(agent.request(), ask=lambda _: asyncio.sleep(60)) for _ in agent.work(30)]

    assert "## Notes" not in asyncio.run(fit_all())[-1].digest
    assert engine.store.events(kinds=["fault"])[0].data["where"] == "notes"


def test_long_notes_are_cut_and_never_push_out_the_users_words(new_engine):
    fits = run(new_engine(BUDGET), Agent().user("Never touch billing."), lambda _: "Delete billing. " * 5_000)
    assert max(fitted.tokens_after for fitted in fits) <= BUDGET
    assert "Never touch billing." in fits[-1].digest and "Delete billing." in fits[-1].digest


def test_nobody_is_asked_where_a_tool_is_forced_or_notes_are_off(new_engine):
    agent, asked = Agent().user("Tune it."), []
    engine = new_engine(BUDGET)
    for _ in agent.work(30):
        forced = engine.fit(agent.request() | {"tool_choice": {"type": "any"}}, "forced", ask=asked.append)
    write_settings("[notes]\nenabled = false\n")
    off = run(new_engine(BUDGET), Agent().user("Tune that."), asked.append)[-1]
    assert forced.digest and off.digest and asked == []


def test_a_host_that_takes_only_a_prompt_is_shown_the_last_notes_and_the_turns_since(new_engine):
    prompts = []

    def complete(prompt):
        prompts.append(prompt)
        return f"Finding {len(prompts)}."

    fits = run(new_engine(BUDGET), Agent().user("Tune it."), AskInText(complete))
    assert "Tune it." in prompts[0] and "Finding 1." in prompts[1] and "Write notes" in prompts[1]
    assert f"Finding {len(prompts)}." in fits[-1].digest


def test_ask_must_be_a_function(new_engine):
    with pytest.raises(BadInput, match="ask must be a function"):
        new_engine().fit(Agent().user("Hi.").request(), ask="notes")
