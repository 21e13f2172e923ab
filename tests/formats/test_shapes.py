"""Every type of the installed SDKs has a stated treatment. When one fails here, a new SDK has added it."""

import base64
import json
import random

import pytest

from elbowroom import Engine
from elbowroom.formats import codec_for
from elbowroom.formats.shapes import BLOCKS, ITEMS, Paired
from tests.formats import sdk_types as sdk
from tests.formats.histories import ASK, body, reads, user

# The fields of a request. Those under `passed` are sent as they are, and change nothing that Elbowroom does.
FIELDS = {
    "fitted": "messages input",
    "counted with the fixed part": "system instructions tools functions response_format text output_config",
    "size or shape a fold": "model max_tokens max_completion_tokens max_output_tokens thinking",
    "make the proxy pass the request on": "thread previous_response_id conversation background n",
    "forbid a fold": "resumption fallback_credit_token",
    "read by the proxy": "container tool_choice store cache_control metadata user safety_identifier",
    "passed": """access_programs audio background_options betas billing_policy compaction context_management
        diagnostics fallbacks frequency_penalty function_call image include inference_geo logit_bias logprobs
        max_tool_calls mcp_servers modalities moderation parallel_tool_calls prediction presence_penalty
        prompt prompt_cache_key prompt_cache_options prompt_cache_retention reasoning reasoning_effort seed
        server_timeout_minutes service_tier speed stop stop_sequences storage_routing stream_options
        temperature top_logprobs top_p truncation user_profile_id verbosity web_search_options
        workspace_id""",
}
PNG = base64.b64encode(
    b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\4\0\0\0\4\0" + random.Random(0).randbytes(300_000)
).decode()
NOISE = base64.b64encode(random.Random(1).randbytes(30_000)).decode()


@pytest.fixture
def engine():
    with Engine(":memory:", budget=12_000) as opened:
        yield opened


@pytest.mark.parametrize("format", sdk.REQUEST_FIELDS)
def test_every_field_of_a_request_has_a_treatment(format):
    assert sdk.REQUEST_FIELDS[format].keys() - set(" ".join(FIELDS.values()).split()) == set()


def test_every_block_and_item_has_a_treatment():
    blocks = (
        sdk.ANTHROPIC_BLOCKS | sdk.ANTHROPIC_REPLY_BLOCKS | sdk.ANTHROPIC_RESULT_BLOCKS | sdk.OPENAI_BLOCKS
    )
    assert blocks.keys() ^ BLOCKS.keys() == {"computer_screenshot"}  # which stands alone, and in no list
    assert (sdk.ITEMS | sdk.REPLY_ITEMS).keys() ^ ITEMS.keys() == set()


def test_the_fields_that_the_tables_name_are_in_the_sdks():
    for table, records in ((BLOCKS, sdk.ANTHROPIC_BLOCKS), (ITEMS, sdk.ITEMS)):
        for kind in table.keys() & records.keys() - {"local_shell_call_output"}:  # it names its call by `id`
            shape, known = table[kind], sdk.fields(records[kind])
            assert {shape.key, shape.arguments} - {""} <= known.keys(), kind
            if table is ITEMS and shape.paired in (Paired.CALL, Paired.OPENS):
                assert shape.needs_id == known["id"][1], kind


def histories():
    """One for each kind, in which it stands where its API wants it."""
    for kind, record in sdk.ANTHROPIC_BLOCKS.items():
        if BLOCKS[kind].paired not in (Paired.CALL, Paired.RESULT) if kind in BLOCKS else True:
            yield "anthropic", kind, [{"role": "assistant", "content": [sdk.sample(record)]}]
    for kind, record in sdk.ANTHROPIC_RESULT_BLOCKS.items():
        call = {"role": "assistant", "content": [sdk.sample(sdk.ANTHROPIC_BLOCKS["tool_use"])]}
        result = {"type": "tool_result", "tool_use_id": "x1", "content": [sdk.sample(record)]}
        yield "anthropic", f"result with {kind}", [call, user([result])]
    for kind, record in sdk.OPENAI_BLOCKS.items():
        yield (
            "responses" if kind.endswith("_text") or "input_" in kind else "openai",
            kind,
            [user([sdk.sample(record)])],
        )
    for kind, record in sdk.ITEMS.items():
        if f"{kind}_output" in sdk.ITEMS:
            output = sdk.sample(sdk.ITEMS[f"{kind}_output"]) | {"call_id": "x1"}
            yield "responses", kind, [sdk.sample(record), output]
        elif kind.removesuffix("_output") not in sdk.ITEMS or not kind.endswith("_output"):
            yield "responses", kind, [sdk.sample(record)]
    for role in sdk.CHAT_ROLES.keys() - {"tool"}:
        yield "openai", role, [sdk.sample(sdk.CHAT_ROLES[role])]
    yield "anthropic", "unknown", [{"role": "assistant", "content": [{"type": "hologram", "depth": 3}]}]
    yield "responses", "unknown", [{"type": "hologram", "depth": 3}]
    yield "responses", "reference without a type", [{"id": "fc_1"}, reads("responses", 1)[1]]
    yield (
        "responses",
        "output without a call",
        [{"type": "function_call_output", "id": "o", "output": "green"}],
    )


@pytest.mark.parametrize(
    ("format", "messages"),
    [
        pytest.param(format, messages, id=f"{format} {kind}")
        for format, kind, messages in sorted(histories(), key=lambda one: one[:2])
    ],
)
def test_each_shape_is_sent_untouched_and_can_be_folded(engine, format, messages):
    request = body(format, [ASK, *messages, user("Go on.")])
    fitted = engine.fit(request, format=format)
    assert (fitted.request, fitted.repairs) == (request, 0)
    later = engine.fit(
        body(format, [ASK, *messages, user("Go on."), *reads(format, 3)]), format=format, budget=2_500
    )
    assert later.folded and later.repairs == 0


def fetched(source):
    content = {"type": "web_fetch_result", "url": "u", "content": {"type": "document", "source": source}}
    return {"type": "web_fetch_tool_result", "tool_use_id": "s", "content": content}


@pytest.mark.parametrize(
    ("format", "piece"),
    [
        ("responses", {"type": "image_generation_call", "id": "ig", "result": PNG}),
        (
            "responses",
            {"type": "code_interpreter_call", "outputs": [{"url": f"data:image/png;base64,{PNG}"}]},
        ),
        (
            "responses",
            {
                "type": "video_read_call_output",
                "output": {"frames": [{"image_url": f"data:image/png;base64,{PNG}"}]},
            },
        ),
        ("responses", {"type": "hologram", "points": NOISE}),
        ("anthropic", fetched({"type": "base64", "media_type": "application/pdf", "data": NOISE})),
        ("anthropic", {"type": "mcp_tool_result", "content": [{"type": "image", "source": {"data": PNG}}]}),
        ("anthropic", {"type": "code_execution_tool_result", "content": {"encrypted_stdout": NOISE}}),
        ("openai", {"type": "video_url", "video_url": {"url": f"data:video/mp4;base64,{PNG}"}}),
    ],
)
def test_binary_data_is_neither_counted_nor_quoted_as_text(engine, format, piece):
    message = piece if format == "responses" else {"role": "assistant", "content": [piece]}
    request = body(format, [ASK, *reads(format, 2), message, user("Go on.")])
    whole = engine.fit(request, format=format, budget=50_000)
    assert whole.request == request and whole.tokens_before < 12_000
    folded = engine.fit(request, format=format, budget=50_000, fold=True, plain=True)
    chain = engine.fit(
        body(format, codec_for(request, format).history(request)[:-1]), "other", format=format, budget=50_000
    ).chain
    for text in (folded.digest, engine.call_tool("elbowroom_recall", {"ref": chain})):
        assert PNG[100:140] not in text and NOISE[100:140] not in text
    assert json.loads(engine.recall(chain))["message"] == message


def test_a_command_that_prints_base64_is_counted_as_the_text_that_the_model_reads(engine):
    block = {"type": "bash_code_execution_tool_result", "content": {"stdout": NOISE}}
    request = body("anthropic", [ASK, {"role": "assistant", "content": [block]}])
    assert engine.fit(request, budget=100_000).tokens_before > engine.count(NOISE)
