"""Random conversations that mix many kinds of state, which the provider must see at every request."""

import random

import pytest

from elbowroom import Engine
from tests.engine.test_carry import THINKS, call, output, result, use
from tests.formats.histories import ASK, assistant, body, found, user
from tests.proxy.errand import source

BUDGET, STEPS = 12_000, 40
COMMON = ["read", "read", "read", "say", "effort", "search", "late", "program"]
DEFERRED = [{"name": f"tool_{n}", "description": "Does it.", "defer_loading": True} for n in range(STEPS)]


def bulk(chance, n):
    return source(n, chance.choice([2, 20, 60]))


def responses_steps(chance, thinks):
    """Each step is what the model and the client add between two requests."""
    waiting = []
    for n in range(STEPS):
        thought = [{"type": "reasoning", "id": f"rs{n}", "encrypted_content": f"e{n}"}] if thinks else []
        read = [call(f"c{n}"), output(f"c{n}", bulk(chance, n))]
        match chance.choice([*COMMON, "listing", "async", "approval"]):
            case "say":
                yield [*thought, {"role": "assistant", "content": "So."}, user(f"Step {n}.")]
            case "effort":
                update = {"type": "configuration_update", "reasoning": {"effort": f"level {n}"}}
                yield [*thought, {"role": "assistant", "content": "So."}, update, user("Think.")]
            case "search":
                asked = {"type": "tool_search_call", "call_id": f"s{n}", "execution": "client"}
                yield [*thought, asked, asked | {"type": "tool_search_output", "tools": [DEFERRED[n]]}]
            case "listing":
                yield [{"type": "mcp_list_tools", "id": f"l{n}", "server_label": "shop"}, *thought, *read]
            case "async":
                waiting.append(f"a{n}")
                yield [*thought, call(f"a{n}", **{"async": True}), *read]
            case "late" if waiting:
                yield [*thought, *read, output(waiting.pop(0), "Built.")]
            case "program":
                opening = [*thought, {"type": "program", "id": f"i{n}", "call_id": f"p{n}", "code": "…"}]
                by = {"caller": {"type": "program", "caller_id": f"p{n}"}}
                for at in range(chance.randint(1, 4)):
                    yield [*opening, call(f"c{n}.{at}", **by), output(f"c{n}.{at}", bulk(chance, n), **by)]
                    opening = []
                yield [{"type": "program_output", "id": f"o{n}", "call_id": f"p{n}"}, *thought, *read]
            case "approval":
                named = {"approval_request_id": f"r{n}"}
                approval = {"type": "mcp_approval_response", "approve": True, **named}
                yield [*thought, {"type": "mcp_approval_request", "id": f"r{n}"}, approval]
                yield [{"type": "mcp_call", "id": f"m{n}", **named}, *read]
            case _:
                yield [*thought, *read]


def responses_state(request):
    """Also asserts that each item stands behind the one that it refers to."""
    known, waiting = set(), set()
    for item in request["input"]:
        kind = item.get("type", "message")
        refers = [item.get("caller", {}).get("caller_id"), item.get("approval_request_id")]
        refers.append(item["call_id"] if kind.endswith("_output") else None)
        assert set(refers) - {None} <= known, item
        known.add(item.get("call_id") or item.get("id"))
        waiting = waiting | {item["call_id"]} if item.get("async") else waiting - set(refers)
    newest = [found(request, kind)[-1:] for kind in ("configuration_update", "mcp_list_tools")]
    return newest, [one["tools"] for one in found(request, "tool_search_output")], waiting


def anthropic_steps(chance, thinks):
    running = []
    for n in range(STEPS):
        thought = [{"type": "thinking", "thinking": "Hm.", "signature": f"s{n}"}] if thinks else []
        asked, read = use(f"c{n}"), result(f"c{n}", bulk(chance, n))
        match chance.choice([*COMMON, "upload", "running", "server"]):
            case "say":
                yield [assistant(*thought, "So."), user(f"Step {n}.")]
            case "effort":
                effort = {"role": "system", "content": [], "output_config": {"effort": f"level {n}"}}
                yield [assistant(*thought, "So."), user("Think."), effort]
            case "search":
                loaded = [{"type": "tool_reference", "tool_name": f"tool_{n}"}]
                yield [assistant(*thought, asked), user([result(f"c{n}", loaded)])]
            case "upload":
                yield [assistant(*thought, "So."), user([{"type": "container_upload", "file_id": f"f{n}"}])]
            case "running":
                running.append(f"c{n}")
                yield [assistant(*thought, asked), user([read | {"status": "running"}])]
            case "late" if running:
                done = result(running.pop(0), "Built.", status="completed")
                yield [assistant(*thought, asked), user([done, read])]
            case "program":
                opening = [*thought, use(f"p{n}", type="server_tool_use")]
                by = {"caller": {"type": "code_execution_20260120", "tool_id": f"p{n}"}}
                for at in range(chance.randint(1, 4)):
                    answer = result(f"c{n}.{at}", bulk(chance, n))
                    yield [assistant(*opening, use(f"c{n}.{at}", **by)), user([answer])]
                    opening = []
                ended = {"type": "code_execution_tool_result", "tool_use_id": f"p{n}"}
                yield [assistant(ended, *thought, asked), user([read])]
            case "server":
                yield [assistant(*thought, use(f"w{n}", type="server_tool_use"), asked), user([read])]
                hits = {"type": "web_search_tool_result", "tool_use_id": f"w{n}"}
                yield [assistant(hits, "Found."), user("On.")]
            case _:
                yield [assistant(*thought, asked), user([read])]


def anthropic_state(request):
    known, running, messages = set(), set(), request["messages"]
    for block in (one for each in messages if isinstance(each["content"], list) for one in each["content"]):
        assert {block.get("tool_use_id"), block.get("caller", {}).get("tool_id")} - {None} <= known, block
        known.add(block.get("id"))
        if block["type"] == "tool_result":
            (running.add if block.get("status") == "running" else running.discard)(block["tool_use_id"])
    loaded = {tool["name"] for tool in request["tools"] if not tool.get("defer_loading")}
    loaded |= {one["tool_name"] for one in found(messages, "tool_reference")}
    efforts = [one["output_config"] for one in messages if "output_config" in one]
    return loaded, efforts[-1:], {one["file_id"] for one in found(messages, "container_upload")}, running


def converse(format, thinks, seed):
    steps, state, key, fields = {
        "responses": (responses_steps, responses_state, "input", {}),
        "anthropic": (
            anthropic_steps,
            anthropic_state,
            "messages",
            {"tools": DEFERRED} | (THINKS if thinks else {}),
        ),
    }[format]
    history, before, folds = [ASK], [], 0
    with Engine(":memory:", budget=BUDGET) as engine:
        for step in steps(random.Random(seed), thinks):
            request = body(format, history := [*history, *step], **fields)
            fitted = engine.fit(request, format=format)
            sent = fitted.request[key]
            assert state(fitted.request) == state(request)
            assert fitted.tokens_after <= BUDGET and not fitted.repairs
            assert fitted.folded or sent[: len(before)] == before
            before, folds = sent, folds + fitted.folded
    assert folds


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("thinks", [False, True])
@pytest.mark.parametrize("format", ["anthropic", "responses"])
def test_the_provider_sees_the_same_state_at_every_request(format, thinks, seed):
    converse(format, thinks, seed)
