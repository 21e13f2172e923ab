"""State that lives in a history stays in force after a fold."""

import json

import pytest

from elbowroom import BudgetError, Engine
from tests.formats.histories import ASK, assistant, body, found, reads, text, user
from tests.formats.test_shapes import PNG
from tests.proxy.bodies import server_log

THINKS = {"thinking": {"type": "adaptive"}}
BUDGET = 9_000


@pytest.fixture
def fit(tmp_path):
    """Each call is a new engine on the same archive, so what is carried must also have been saved."""

    def fit(format, messages, *, plain=False, **fields):
        with Engine(tmp_path / "store.db", budget=BUDGET) as engine:
            fitted = engine.fit(body(format, messages, **fields), format=format, plain=plain)
        assert fitted.tokens_after <= BUDGET
        return fitted

    return fit


@pytest.fixture(params=[False, True], ids=["with a tail", "as one message"])
def folds(fit, request):
    """What is sent of a history after a first and a second fold."""

    def folds(format, messages, **fields):
        for rounds in (9, 18):
            fitted = fit(format, [ASK, *messages, *reads(format, rounds)], plain=request.param, **fields)
            assert fitted.folded and not fitted.repairs
            yield fitted.request

    return folds


def use(call_id, **fields):
    return {"type": "tool_use", "id": call_id, "name": "job", "input": {}, **fields}


def result(call_id, content, **fields):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, **fields}


def call(call_id, kind="function_call", **fields):
    return {"type": kind, "call_id": call_id, "name": "job", "arguments": "{}", **fields}


def output(call_id, words, kind="function_call", **fields):
    return {"type": f"{kind}_output", "call_id": call_id, "output": words, **fields}


REFERENCE = {"type": "tool_reference", "tool_name": "fetch"}
TOOLS = [
    {"name": name, "description": "Gets it. " * 100, "defer_loading": True} for name in ("fetch", "mail")
]
SEARCHES = {
    "by the client": [assistant(use("s")), user([result("s", [REFERENCE])])],
    "by the server": [
        assistant(
            use("s", type="server_tool_use"),
            {
                "type": "tool_search_tool_result",
                "tool_use_id": "s",
                "content": {"tool_references": [REFERENCE]},
            },
        ),
        user("Go on."),
    ],
}


@pytest.mark.parametrize("search", SEARCHES.values(), ids=SEARCHES)
def test_a_loaded_tool_is_counted_and_stays_loaded(fit, folds, search):
    assert fit("anthropic", [ASK], tools=TOOLS).tokens_before < 50
    assert 300 < fit("anthropic", [ASK, *search], tools=TOOLS).tokens_before < 500
    sent = list(folds("anthropic", search, tools=TOOLS))
    sent.append(fit("anthropic", [ASK, *search, *reads("anthropic", 19)], tools=TOOLS).request)
    for request in sent:
        assert [tool.get("defer_loading") for tool in request["tools"]] == [None, True]


@pytest.mark.parametrize(
    "items",
    [
        [
            {"type": "tool_search_call", "call_id": "s", "execution": "client", "arguments": {}},
            {"type": "tool_search_output", "call_id": "s", "execution": "client", "tools": TOOLS},
        ],
        [
            {"type": "tool_search_call", "call_id": None, "execution": "server", "arguments": {}},
            {"type": "tool_search_output", "call_id": None, "execution": "server", "tools": TOOLS},
        ],
        [{"type": "mcp_list_tools", "id": "l", "server_label": "shop", "tools": TOOLS}],
        [{"type": "additional_tools", "role": "developer", "tools": TOOLS}],
        [{"type": "configuration_update", "tools": {"add": TOOLS}}],
        [{"type": "compaction", "encrypted_content": "c2VhbGVk"}],
        [{"type": "reasoning_deadline", "id": "d", "deadline": "2030-01-01T00:00:00Z"}],
        [call("a", **{"async": True})],
    ],
    ids=lambda items: items[0]["type"],
)
def test_items_that_stay_in_force_are_sent_again(folds, items):
    for request in folds("responses", items):
        assert [item for item in request["input"] if item in items] == items


@pytest.mark.parametrize(
    "message",
    [
        user([{"type": "container_upload", "file_id": "f"}]),
        user([{"type": "tool_addition", "tool": {"type": "tool_reference", "name": "mail"}}]),
        assistant({"type": "mcp_tool_listing", "mcp_server_name": "shop", "tools": []}),
    ],
    ids=lambda message: message["content"][0]["type"],
)
def test_blocks_that_stay_in_force_are_sent_again(folds, message):
    for request in folds("anthropic", [message, user("Go on.")]):
        assert found(request, message["content"][0]["type"]) == message["content"]


def test_the_providers_last_compaction_goes_before_the_digest_which_it_would_hide(folds):
    old, new, failed = (
        {"type": "compaction", "content": one, "signature": "s"} for one in ("A.", "B.", None)
    )
    history = [message for block in (old, new, failed) for message in (assistant(block, "So."), user("On."))]
    for request in folds("anthropic", history):
        assert request["messages"][0] == assistant(new) and found(request, "compaction") == [new]
        assert request["messages"][1]["content"][0]["text"].startswith("[elbowroom digest")


def test_of_settings_only_those_that_still_count_are_repeated(folds):
    updates = [
        {"type": "configuration_update", **setting}
        for setting in (
            {"reasoning": {"effort": "low"}},
            {"tools": {"add": [{"name": "a"}]}},
            {"tools": {"replace": []}},
            {"tools": {"add": [{"name": "b"}]}},
            {"tools": {"add": [{"name": "c"}]}},
            {"reasoning": {"effort": "high"}},
        )
    ]
    for request in folds("responses", updates):
        assert found(request, "configuration_update") == updates[2:]


def test_an_expired_reminder_stays_expired_but_its_effort_holds(folds):
    reminder = {"role": "system", "clear_at": "next_user_message", "content": "Do not edit."}
    effort = {"output_config": {"effort": "max"}}
    for request in folds("anthropic", [reminder, assistant("No."), user("On."), reminder | effort]):
        assert [one for one in request["messages"] if one["role"] == "system"] == [
            {"role": "system", "content": [], **effort}
        ]


@pytest.mark.parametrize("format", ["responses", "openai"])
def test_a_breakpoint_moves_to_the_digest(folds, format):
    kind = "input_text" if format == "responses" else "text"
    for request in folds(
        format, [user([{"type": kind, "text": "So.", "prompt_cache_breakpoint": {"mode": "explicit"}}])]
    ):
        assert [block["type"] for block in found(request, kind) if "prompt_cache_breakpoint" in block] == [
            kind
        ]


def test_a_breakpoint_may_move_on_without_a_new_fold(fit):
    def marked(history):
        block = {"type": "input_text", "text": "Next.", "prompt_cache_breakpoint": {"mode": "explicit"}}
        return [*history, call("m"), output("m", [block])]

    history = [ASK, *reads("responses", 9)]
    assert fit("responses", marked(history)).folded
    unmarked = [*history, call("m"), output("m", [{"type": "input_text", "text": "Next."}]), user("On.")]
    assert not fit("responses", unmarked).folded


@pytest.mark.parametrize("fields", [{}, THINKS], ids=["plain", "thinking"])
@pytest.mark.parametrize("format", ["anthropic", "responses"])
def test_a_running_program_keeps_its_code_and_gets_its_result_exactly(fit, format, fields):
    if format == "anthropic":
        program = use("p", type="server_tool_use")
        caller = {"caller": {"type": "code_execution_20260120", "tool_id": "p"}}
        rounds = [
            [assistant(use(f"c{n}", **caller)), user([result(f"c{n}", server_log(100 + n))])]
            for n in range(9)
        ]
        rounds[0][0]["content"].insert(0, program)
    else:
        program = {"type": "program", "id": "i", "call_id": "p", "code": "…", "fingerprint": "f"}
        caller = {"caller": {"type": "program", "caller_id": "p"}}
        rounds = [[call(f"c{n}", **caller), output(f"c{n}", server_log(100 + n), **caller)] for n in range(9)]
        rounds[0].insert(0, program)
    history, folded = [ASK], 0
    for one in rounds:
        fitted = fit(format, history := [*history, *one], **fields)
        folded += fitted.folded
        sent = fitted.request["input" if format == "responses" else "messages"]
        assert found(sent, program["type"]).count(program) == 1 and sent[-1] == one[-1]
    assert folded >= 2


def test_a_result_for_a_program_is_not_cut_to_the_budget(fit):
    caller = {"caller": {"type": "code_execution_20260120", "tool_id": "p"}}
    turn = assistant(use("p", type="server_tool_use"), use("c", **caller))
    with pytest.raises(BudgetError, match="waits for results"):
        fit("anthropic", [ASK, turn, user([result("c", server_log(2_000))])])


def test_a_servers_result_in_a_later_turn_keeps_its_call(fit):
    search, hits = use("s", type="server_tool_use"), {"type": "web_search_tool_result", "tool_use_id": "s"}
    history = [ASK, *reads("anthropic", 8), assistant(search, use("c")), user([result("c", "x " * 900)])]
    sent = fit("anthropic", [*history, assistant(hits, "Found."), user("On.")]).request["messages"]
    assert sent[1:] == [assistant(search, hits, "Found."), user("On.")]


def test_an_approval_reaches_the_provider_as_an_approval(fit):
    asked = {"type": "mcp_approval_request", "id": "r", "name": "pay", "arguments": "{}"}
    approval = {"type": "mcp_approval_response", "approval_request_id": "r", "approve": True}
    fitted = fit("responses", [ASK, *reads("responses", 9), asked, approval], plain=True)
    assert fitted.folded and fitted.request["input"][-2:] == [asked, approval]


@pytest.mark.parametrize("fields", [{}, THINKS], ids=["plain", "thinking"])
@pytest.mark.parametrize("rounds", [1, 9])
def test_a_running_call_takes_its_later_results_even_after_a_fold(fit, rounds, fields):
    history = [ASK, assistant(use("b")), user([result("b", "Started.", status="running")])]
    history += reads("anthropic", rounds)
    before = fit("anthropic", history, **fields).request["messages"]
    assert use("b") in found(before, "tool_use")
    late = [assistant(use("w")), user([result("b", "Built.", status="completed"), result("w", "")])]
    fitted = fit("anthropic", history + late, **fields)
    assert (fitted.request["messages"], fitted.repairs) == (before + late, 0)
    assert use("b") not in found(
        fit("anthropic", history + late + reads("anthropic", 9, 9), **fields).request, "tool_use"
    )


@pytest.mark.parametrize("rounds", [1, 9])
def test_an_async_call_gets_no_made_up_result_and_its_own_when_it_comes(fit, rounds):
    history = [ASK, call("b", **{"async": True}), *reads("responses", rounds)]
    before = fit("responses", history).request["input"]
    assert "no result" not in json.dumps(before)
    late = [call("w"), output("b", "Built."), output("w", "")]
    fitted = fit("responses", history + late)
    assert (fitted.request["input"], fitted.repairs) == (before + late, 0)


def test_a_script_may_report_in_a_later_turn(fit):
    history = [ASK, call("s", "custom_tool_call"), output("s", "Running.", "custom_tool_call")]
    fit("responses", history)
    history += [call("w"), output("s", "Half way.", "custom_tool_call"), output("w", "Done.")]
    assert fit("responses", history).request["input"] == history


def test_a_turn_that_is_refused_without_its_reasoning_is_quoted(fit):
    last = [{"role": "assistant", "content": "Done.", "reasoning_content": "Hm."}, user("On.")]
    [sent] = fit("openai", [ASK, *reads("openai", 9), *last]).request["messages"]
    assert "Done." in sent["content"]
    thought = {"type": "reasoning", "id": "rs", "encrypted_content": "e"}
    drawn = {"type": "image_generation_call", "id": "ig", "result": PNG}
    [sent] = fit("responses", [ASK, *reads("responses", 9), thought, drawn, user("Bluer.")]).request["input"]
    assert found(sent, "input_image")[0]["image_url"].endswith(PNG)


def test_a_request_that_resumes_another_is_not_folded(fit):
    history = [ASK, *reads("anthropic", 6), assistant("So."), user([text("word " * 400)])]
    fit("anthropic", history[:3])
    with pytest.raises(BudgetError, match="resumes"):
        fit("anthropic", history + reads("anthropic", 3, 6), resumption={"type": "enabled", "token": "t"})


def test_a_thread_that_the_provider_holds_is_left_alone(fit):
    history = [user([result("c", "42")])]
    assert fit("anthropic", history, thread={"type": "continue"}).request["messages"] == history
