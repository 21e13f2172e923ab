import asyncio
import base64
import json
import struct

import pytest

from elbowroom import BudgetError, Engine
from elbowroom._base.references import REFERENCE, ref_of
from tests.engine.agent import (
    FORMATS,
    Agent,
    Provider,
    check_pairing,
    numbered,
    prose,
    sent,
    service_log,
    source_file,
    text_of,
)

MARK = {"type": "ephemeral"}


def long_run(format="anthropic", turns=30, **options):
    agent = Agent(format, **options).user("Make the ledger balance.")
    list(agent.work(turns))
    return agent


def png(side):
    header = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", side, side)
    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(header).decode()}
    return {"type": "image", "source": source}


@pytest.mark.parametrize("format", FORMATS)
def test_a_request_that_fits_comes_back_as_it_is(new_engine, format):
    request = {**long_run(format, 3, thinking=True).request(), "metadata": {"x": 1}, "tools": [{"name": "t"}]}
    request["input" if format == "responses" else "messages"][1]["vendor_field"] = [1]
    fitted = new_engine().fit(request)
    assert fitted.request == request
    assert (fitted.format, fitted.folded, fitted.digest) == (format, False, None)
    assert fitted.tokens_before == fitted.tokens_after > 0


@pytest.mark.parametrize("format", FORMATS)
def test_a_fold_keeps_the_newest_exchange_and_the_other_fields(new_engine, format):
    agent = long_run(format)
    request = {**agent.request(), "tools": [{"name": "t"}], "unknown": {"a": None}}
    fitted = new_engine().fit(request)
    assert fitted.folded and fitted.tokens_after <= 4_000 < fitted.tokens_before
    assert sent(fitted)[-2:] == agent.history[-2:]
    assert {**fitted.request, agent.key: None} == {**request, agent.key: None}


def test_afit_is_fit(new_engine):
    request = long_run().request()
    assert asyncio.run(new_engine().afit(request, session="a", budget=2_000)).request == (
        new_engine().fit(request, session="a", budget=2_000).request
    )


def test_a_fold_mid_round_with_thinking_on_is_one_user_message(new_engine):
    agent = long_run(thinking=True)
    [message] = sent(new_engine().fit(agent.request()))
    assert message["role"] == "user"
    assert agent.outputs[-1] in text_of(message)


def test_a_fold_at_a_new_turn_keeps_a_tail_without_its_thinking(new_engine):
    agent = long_run(thinking=True).reply("All read.").user("Now fix it.")
    messages = sent(new_engine().fit(agent.request()))
    assert messages[-2:] == [
        {"role": "assistant", "content": [{"type": "text", "text": "All read."}]},
        agent.history[-1],
    ]
    assert '"thinking"' not in json.dumps(messages)


def test_output_that_thinking_is_already_bound_to_is_not_compressed(new_engine):
    agent = Agent(thinking=True).user("Go.").run("./serve", service_log(1)).run("./serve -v", service_log(2))
    messages = sent(new_engine(50_000).fit(agent.request()))
    assert messages[:-1] == agent.history[:-1]
    assert len(text_of(messages[-1])) < len(agent.outputs[-1]) / 2


def test_a_new_user_turn_folds_a_little_early_but_a_tool_round_does_not(new_engine):
    agent = long_run(turns=10)
    budget = int(new_engine(100_000).fit(agent.request(), "size").tokens_before / 0.93)
    engine = new_engine(budget)
    assert not engine.fit(agent.request()).folded
    assert not engine.fit(agent.run("true", "ok").request()).folded
    assert engine.fit(agent.reply("Done.").user("Next, please.").request()).folded


@pytest.mark.parametrize(("pause", "folded"), [(60, False), (2 * 3_600, True)])
def test_an_expired_cache_folds_early(new_engine, pause, folded):
    agent, now = long_run(turns=10), [0.0]
    budget = int(new_engine(100_000).fit(agent.request(), "size").tokens_before / 0.8)
    engine = new_engine(budget, clock=lambda: now[0])
    engine.fit(agent.request())
    now[0] += pause
    assert engine.fit(agent.run("true", "ok").request()).folded is folded


def test_a_host_can_ask_for_a_fold(new_engine):
    engine = new_engine(100_000)
    fitted = engine.fit(long_run().request(), fold=True)
    assert fitted.folded and fitted.tokens_after < fitted.tokens_before / 2
    assert not engine.fit(Agent().user("Hi.").reply("Hello.").user("Bye.").request(), fold=True).folded


def test_reserve_and_scale_take_from_the_budget(new_engine):
    request = long_run(turns=8).request()
    size = new_engine(100_000).fit(request, "size").tokens_before
    engine = new_engine(size + 10)
    assert not engine.fit(request, "plain").folded
    assert engine.fit(request, "reserved", reserve=20).folded
    scaled = engine.fit(request, "scaled", scale=1.5)
    assert scaled.folded and scaled.tokens_before >= 1.5 * size and scaled.tokens_after <= size + 10


def test_without_a_budget_the_models_window_sets_one(tmp_path):
    request = Agent().user("Hi.").request()
    with Engine(tmp_path / "s.db") as engine:
        budgets = [
            engine.fit({**request, "model": name}).budget
            for name in ("claude-haiku-4-5", "claude-opus-5-5", "x")
        ]
    assert budgets == [150_000, 250_000, 96_000]


@pytest.mark.parametrize("format", FORMATS)
def test_one_message_larger_than_the_budget_is_cut_with_a_reference(new_engine, format):
    engine, text = new_engine(), f"Summarise this. {prose(1, 20_000)} Answer in French."
    fitted = engine.fit(Agent(format).user(text).request())
    shown = text_of(sent(fitted))
    assert fitted.tokens_after <= 4_000 and "Summarise this." in shown and "Answer in French." in shown
    assert engine.recall(REFERENCE.search(shown)[0]) == text


@pytest.mark.parametrize("compress", [True, False])
def test_a_file_larger_than_the_budget_is_cut_and_its_small_neighbour_is_not(new_engine, compress):
    big, small = numbered(source_file(1, 2_000)), numbered(source_file(2, 3))
    agent = Agent(thinking=True).user("Go.")
    agent.reply("", [("Read", {"file_path": "big.py"}, big), ("Read", {"file_path": "small.py"}, small)])
    fitted = new_engine(compress=compress).fit(agent.request())
    first, second = sent(fitted)[-1]["content"]
    assert ref_of(big) in first["content"] and second["content"] == small
    assert sent(fitted)[:2] == agent.history[:2]


def test_source_that_fits_arrives_exact_even_if_all_else_must_fold(new_engine):
    agent = long_run(turns=8).read("big.py", source_file(99, 120))
    fitted = new_engine().fit(agent.request())
    assert fitted.folded and sent(fitted)[-1] == agent.history[-1]


@pytest.mark.parametrize("format", FORMATS)
def test_large_call_arguments_fold(new_engine, format):
    engine, content = new_engine(), source_file(1, 2_000)
    agent = (
        Agent(format)
        .user("Write it.")
        .reply("", [("Write", {"file_path": "a.py", "content": content}, "ok")])
    )
    fitted = Provider(agent).receive(engine.fit(agent.request()))
    assert any(content in engine.recall(ref) for ref in REFERENCE.findall(fitted.digest))


def test_images_count_and_the_newest_survive_a_fold(new_engine):
    agent = Agent(thinking=True).user([{"type": "text", "text": "Look."}, png(900)])
    assert new_engine().fit(agent.request()).tokens_before > 1_080
    agent.reply("", [("Screenshot", {}, [png(900 + n) for n in range(6)])])
    fitted = new_engine().fit(agent.request())
    images = [block for block in sent(fitted)[0]["content"] if block["type"] == "image"]
    assert fitted.tokens_after <= 4_000 and images == [png(905)]


def test_a_compressed_result_keeps_its_image_and_tool_reference(new_engine):
    others = [png(100), {"type": "tool_reference", "tool_name": "deploy"}]
    agent = Agent().user("Go.").run("./serve", [{"type": "text", "text": service_log(1)}, *others])
    text, *rest = sent(new_engine().fit(agent.request()))[-1]["content"][0]["content"]
    assert ref_of(service_log(1)) in text["text"] and rest == others


def test_a_cache_mark_follows_the_client_and_does_not_count_as_a_change(new_engine):
    engine, agent = new_engine(), Agent(thinking=True).user("Go.")
    folds = 0
    for turn in range(24):
        agent.read(f"m{turn}.py", source_file(turn)) if turn % 2 else agent.run("./serve", service_log(turn))
        request = json.loads(json.dumps(agent.request()))
        request["messages"][-1]["content"][-1]["cache_control"] = MARK
        fitted = engine.fit(request)
        assert sent(fitted)[-1]["content"][-1]["cache_control"] == MARK
        assert json.dumps(sent(fitted)).count("cache_control") == 1
        folds += fitted.folded
    assert 1 <= folds <= 6


def test_system_messages_mid_history_are_stated_again_after_a_fold(new_engine):
    agent = Agent(thinking=True).user("Go.")
    effort = {"role": "system", "content": "Environment: Linux.", "output_config": {"effort": "high"}}
    agent.history.append(effort)
    for turn, _ in enumerate(agent.work(30)):
        agent.history.append({"role": "system", "content": f"{1000 - turn} tokens left"})
    digest, *standing = sent(new_engine().fit(agent.request()))
    assert digest["role"] == "user" and standing == [effort, agent.history[-1]]


def test_a_system_message_too_long_to_state_again_is_cut_and_keeps_its_settings(new_engine):
    engine, agent = new_engine(), Agent().user("Go.")
    listing = {"role": "system", "content": prose(1, 2_000), "output_config": {"effort": "high"}}
    agent.history.append(listing)
    *_, request = agent.work(30)
    standing = sent(engine.fit(request))[1]
    assert standing["output_config"] == {"effort": "high"}
    assert engine.recall(REFERENCE.search(standing["content"])[0]) == listing["content"]


def test_words_that_a_client_relays_in_a_system_message_fold_as_the_users(new_engine):
    agent = long_run(turns=2)
    words = "The user sent a new message while you were working:\nUse tabs."
    relayed = f"<system-reminder>\n{words}\n</system-reminder>"
    agent.history.append({"role": "system", "content": relayed})
    *_, request = agent.work(30, 2)
    fitted = new_engine().fit(request)
    assert "in mid-turn\nUse tabs.\n```" in fitted.digest
    assert all(message["role"] != "system" for message in sent(fitted))


def test_a_plain_text_agent_is_folded_and_its_output_is_not_taken_for_the_users_words(new_engine):
    agent = Agent("openai").user("Fix the rounding.")
    for turn in range(30):
        agent.reply(f"Next.\n```bash\ncat m{turn}.py\n```")
        agent.user(f"<returncode>0</returncode>\n<output>\n{source_file(turn)}</output>")
    fitted = new_engine().fit(agent.request())
    assert fitted.digest.count("```user") == 1 and "```file m28.py" in fitted.digest
    assert sent(fitted)[-1] == agent.history[-1]


def test_a_repeat_points_at_output_in_view_and_never_at_output_that_was_folded(new_engine):
    engine, text = new_engine(12_000), source_file(7, 130)
    agent = Agent().user("Go.").read("a.py", text)
    engine.fit(agent.request())
    agent.run("make", "done")  # a call that is repeated at once arrives whole
    assert len(text_of(sent(engine.fit(agent.read("a.py", text).request()))[-1])) < 600
    fitted = engine.fit(agent.run("./job", prose(1, 600)).read("a.py", text).request(), budget=4_000)
    assert fitted.folded and numbered(text) in text_of(sent(fitted)[1:])


def test_history_that_the_provider_holds_passes_through(new_engine):
    output = {"type": "function_call_output", "call_id": "c", "output": service_log(1)}
    request = {"model": "gpt-5.4", "previous_response_id": "resp_1", "input": [output]}
    assert new_engine().fit(request).request == request
    assert new_engine().fit({"input": "Hello."}).request == {"input": "Hello."}


def test_the_fixed_part_counts_and_is_named_when_it_is_too_large(new_engine):
    tools = [{"name": "big", "description": prose(1, 5_000)}]
    request = Agent(system=prose(2, 100)).user("Hi.").request()
    with pytest.raises(
        BudgetError, match=r"fixed part .*\d+ tokens of system prompt, \d,\d+ of tools.*4,000"
    ):
        new_engine().fit({**request, "tools": tools})
    assert new_engine().fit({**request, "tools": [{**tools[0], "defer_loading": True}]}).tokens_after < 200


def test_what_the_host_saves_before_a_fold_stays_in_later_digests(new_engine):
    handed = []

    def remember(session, messages):
        handed.append((session, len(messages)))
        return "The customer is in Lisbon." if len(handed) == 1 else None

    engine, agent = new_engine(before_fold=remember), Agent().user("Go.")
    *_, fitted = (engine.fit(request, "s") for request in agent.work(40))
    assert len(handed) >= 3 and {session for session, _ in handed} == {"s"}
    assert sum(count for _, count in handed) == len(agent.history) - len(sent(fitted)) + 1
    assert "The customer is in Lisbon." in fitted.digest


def test_a_callback_that_fails_is_recorded_and_the_fold_goes_on(new_engine):
    engine = new_engine(before_fold=lambda *_: 1 / 0)
    check_pairing(sent(engine.fit(long_run().request())))
    [fault] = engine.store.events(kinds=["fault"])
    assert fault.data == {"where": "before_fold", "error": "ZeroDivisionError: division by zero"}


def test_each_fit_and_each_saving_is_recorded_once(new_engine):
    engine, agent = new_engine(), Agent().user("Go.")
    fits = []
    for turn in range(12):
        agent.reply(
            "",
            [
                ("Bash", {"command": f"./serve {turn}"}, service_log(turn)),
                ("Read", {"file_path": "a.py"}, source_file(turn)),
            ],
        )
        fits.append(engine.fit(agent.request()))
    engine.fit(agent.request(), record=False)
    events = [event.data for event in engine.store.events(kinds=["fit"])]
    assert [event["tokens_after"] for event in events] == [fitted.tokens_after for fitted in fits]
    assert all(sum(event["kinds"].values()) == event["tokens_after"] for event in events)
    assert engine.recall(events[-1]["digest"]) == fits[-1].digest
    assert len(engine.store.events(kinds=["compress"])) == 12


def test_a_schema_for_the_reply_counts(new_engine):
    request = Agent("openai").user("List them.").request()
    schema = {"type": "json_schema", "json_schema": {"schema": {"description": prose(1, 500)}}}
    plain = new_engine().fit(request).tokens_after
    assert new_engine().fit({**request, "response_format": schema}).tokens_after > plain + 500
