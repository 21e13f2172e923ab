import sqlite3

import pytest

from elbowroom import BadInput, BudgetError, Engine, InvalidRequest, StoreError
from elbowroom._base.references import ref_of
from tests.engine.agent import Agent, Provider, sent


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def with_block(block, role="user"):
    return {"messages": [{"role": "system", "content": "s"}, {"role": role, "content": [block]}]}


def with_call(arguments):
    return with_block({"type": "tool_use", "id": "a", "name": "t", "input": arguments}, "assistant")


def looped():
    value = {}
    value["self"] = value
    return value


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        (None, "must be an object"),
        ([{"role": "user"}], "must be an object"),
        ({"prompt": "hi"}, "neither `messages` nor `input`"),
        ({"messages": "hi"}, "messages must be a list"),
        ({"input": 3}, "input must be a list"),
        ({"messages": ["hi"]}, r"messages\[0\]: a message must be an object"),
        ({"messages": [{"content": "hi"}]}, "role must be a string"),
        ({"messages": [{"role": "narrator", "content": "hi"}]}, "narrator"),
        ({"messages": [{"role": "user", "content": 7}]}, "content must be a string or a list"),
        ({"messages": [{"role": "user", "content": b"hi"}]}, "bytes"),
        ({"messages": [], "tools": {"a": 1}}, "tools must be a list"),
        ({"messages": [], "model": 5}, "model must be a string"),
        ({"messages": [], "system": 5}, "content must be a string or a list"),
        (with_block({"type": "text", "text": None}), r"messages\[1\]: a block's text"),
        (with_block({"type": "tool_result", "content": "x"}), "call id"),
        (with_block("text"), "a content block must be an object"),
        (with_call({"deep": nested(10_000)}), "nested deeper than the limit"),
        (with_call(looped()), "nested deeper than the limit"),
        (with_call({1: 2}), "keys"),
        ({"messages": [], "tools": [nested(10_000)]}, "nested deeper than the limit"),
    ],
)
def test_what_is_not_a_request_is_refused_with_its_cause(new_engine, request_, cause):
    with pytest.raises(InvalidRequest, match=cause):
        new_engine().fit(request_)


@pytest.mark.parametrize(
    "options",
    [
        {"budget": 0},
        {"budget": "64k"},
        {"budget": True},
        {"session": 1},
        {"reserve": -1},
        {"scale": float("nan")},
        {"format": "x"},
    ],
)
def test_a_bad_argument_is_named(new_engine, options):
    with pytest.raises(BadInput, match=next(iter(options))):
        new_engine().fit({"messages": []}, **options)


@pytest.mark.parametrize("options", [{"budget": -1}, {"tokenizer": "gpt2"}, {"store": 5}])
def test_a_bad_setting_is_refused_at_once(options):
    with pytest.raises(BadInput, match=next(iter(options))):
        Engine(**options)


def test_an_empty_history_is_left_alone(new_engine):
    assert new_engine().fit({"messages": []}).request == {"messages": []}


@pytest.mark.parametrize(
    "arguments", ["[" * 10_000, '{"a":' * 10_000, '{"a": NaN}', '{"n": ' + "9" * 9_000 + "}", ""]
)
def test_arguments_that_do_not_parse_are_carried_as_text(new_engine, arguments):
    agent = Agent("openai").user("Go.").run("x", "ok")
    agent.history[2]["tool_calls"][0]["function"]["arguments"] = arguments
    assert sent(new_engine(50_000).fit(agent.request())) == agent.history


def test_surrogates_and_nul_bytes_fold_and_come_back(new_engine):
    odd = "half \ud83d pair \0 nul \udc00"
    agent = Agent().user(odd).run(odd, odd)
    *_, request = agent.work(30)
    assert odd in new_engine().fit(request, session=odd).digest
    assert odd in new_engine().fit(request, session=odd).digest
    assert new_engine().recall(ref_of(odd)) == odd


def test_every_budget_gets_a_fitting_request_or_a_budget_error(new_engine):
    engine, agent = new_engine(), Agent(thinking=True).user("Go.")
    *_, request = agent.work(5)
    fitted = []
    for budget in range(1, 200, 3):
        try:
            fitted.append(Provider(agent).receive(engine.fit(request, str(budget), budget=budget)))
        except BudgetError as error:
            assert not fitted and "fixed part" in str(error)
    assert fitted[0].budget < 100


def test_a_failed_save_sends_nothing_and_the_next_try_archives_everything(new_engine, tmp_path):
    engine, agent = new_engine(), Agent().user("Go.")
    provider = Provider(agent)
    for request in agent.work(5):
        provider.receive(engine.fit(request))
    *_, request = agent.work(40, 5)
    with sqlite3.connect(tmp_path / "store.db", isolation_level=None) as db:
        db.execute("CREATE TRIGGER jam BEFORE INSERT ON records BEGIN SELECT RAISE(ABORT, 'jammed'); END")
        with pytest.raises(StoreError, match="jammed"):
            engine.fit(request)
        db.execute("DROP TRIGGER jam")
    db.close()
    provider.receive(engine.fit(request))
    assert [engine.recall(ref_of(output)) for output in agent.outputs] == agent.outputs


def test_a_file_that_is_no_store_is_refused_and_left_alone(new_engine, tmp_path):
    (tmp_path / "store.db").write_bytes(b"my notes\n" * 1_000)
    with pytest.raises(StoreError, match=r"store\.db"):
        new_engine().fit(Agent().user("Hi.").request())
    assert (tmp_path / "store.db").read_bytes() == b"my notes\n" * 1_000


def test_an_unknown_item_may_hold_anything_as_its_content(new_engine):
    items = [{"role": "user", "content": "Hello."}, {"type": "novelty", "role": "user", "content": ["x", 1]}]
    assert new_engine().fit({"input": items}).request["input"] == items


def test_a_number_too_long_to_write_is_refused(new_engine):
    with pytest.raises(InvalidRequest, match="digits"):
        new_engine().fit({"messages": [{"role": "user", "content": "Hello.", "seed": 10**5_000}]})


def test_output_made_of_backticks_is_cut_to_fit_with_its_fence(new_engine):
    agent = Agent(thinking=True).user("Look.").run("make", "`" * 9_000)
    assert new_engine(1_500, compress=False).fit(agent.request()).tokens_after <= 1_500


def test_a_request_that_fits_is_never_refused_for_want_of_room_to_fold(new_engine):
    agent = Agent().user("Hi.").reply("Hi.").user("Bye.")
    size = new_engine().fit(agent.request(), "measure").tokens_after
    assert new_engine(size).fit(agent.request(), fold=True).request == agent.request()


def test_instructions_that_are_not_json_are_refused(new_engine):
    with pytest.raises(InvalidRequest, match="not JSON"):
        new_engine().fit({"input": "Hello.", "instructions": [object()]})


def test_words_that_look_like_output_are_not_taken_for_a_late_result(new_engine):
    agent = Agent().user("Build it.").run("make", None)
    before = new_engine().fit(agent.request()).request["messages"]
    after = new_engine().fit(agent.user("Exit code: 2, it says.").request()).request["messages"]
    assert after[: len(before)] == before
