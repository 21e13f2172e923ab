"""The official SDKs read the same through the proxy as directly, for every stream shape that they know.

Each shape is sent three ways: alone, in the round after a recall, and behind a recall call in the same round.
The direct stream holds the same reply without the recall.
"""

import json
import threading
import warnings
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import anthropic
import openai
import pytest

from elbowroom.proxy.access import Access
from elbowroom.proxy.server import Options, Server
from elbowroom.proxy.upstream import Upstream
from tests.formats import sdk_types as sdk
from tests.provider import sse
from tests.proxy.serving import KEY, http

QUERY = '{"query": "cart"}'
_numbers = count()


class Playing(BaseHTTPRequestHandler):
    """Answers each request with the next of its server's `streams`."""

    def do_POST(self):
        self.server.bodies.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(b"".join(map(sse, self.server.streams.pop(0))))

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with ThreadingHTTPServer(("127.0.0.1", 0), Playing) as upstream:
        threading.Thread(target=upstream.serve_forever, args=(0.01,), daemon=True).start()
        upstream.url = f"http://127.0.0.1:{upstream.server_port}"
        store = str(tmp_path_factory.mktemp("differential") / "store.db")
        options = Options({"": Upstream(upstream.url)}, Access(), store=store, budget=100_000)
        with Server(options) as proxy, proxy.in_background():
            yield upstream, proxy.url
        upstream.shutdown()


def compare(rig, read, stream, shape, hidden, words):
    """`stream(pieces)` gives the events of a reply. Returns what upstream was sent after the third way."""
    upstream, proxy = rig

    def result(url, *streams):
        upstream.streams, upstream.bodies = list(streams), []
        with warnings.catch_warnings(action="ignore"):
            return read(url, [{"role": "user", "content": f"Question {next(_numbers)}."}])

    direct = result(upstream.url, stream(shape))
    assert result(proxy, stream(shape)) == direct
    assert result(proxy, stream(hidden), stream(shape)) == direct
    proxied = result(proxy, stream(hidden + shape), stream(words))
    bodies = upstream.bodies
    assert proxied == result(upstream.url, stream(shape + words * (len(bodies) - 1)))
    return direct, bodies


@contextmanager
def noting_errors(seen):
    try:
        yield
    except (anthropic.APIError, openai.OpenAIError) as error:
        seen.append((type(error).__name__, str(getattr(error, "body", None))))


# Anthropic. A piece is a block, its deltas and the fields of its last event; or else an event of its own.

CLAUDE = anthropic.Anthropic(api_key=KEY, max_retries=0, http_client=http)


def block(kind, *deltas, **fields):
    return sdk.sample(sdk.ANTHROPIC_REPLY_BLOCKS[kind]) | fields, deltas, {}


def delta(kind, **fields):
    return sdk.sample(sdk.ANTHROPIC_DELTAS[kind]) | fields


def incomplete(piece):
    return *piece[:2], {"incomplete": True}


ARGUMENTS = [delta("input_json_delta", partial_json=piece) for piece in (QUERY[:5], QUERY[5:])]
TEXT = block("text", delta("text_delta"), delta("citations_delta"), delta("text_delta"))
THINKING = block("thinking", delta("thinking_delta"), delta("signature_delta", signature="sealed"))
SEARCH = block("tool_use", *ARGUMENTS, name="elbowroom_search", id="own")
MESSAGE_SHAPES = {kind: [block(kind)] for kind in sdk.ANTHROPIC_REPLY_BLOCKS} | {
    "text in pieces": [TEXT],
    "thinking in pieces": [THINKING, TEXT],
    "call in pieces": [block("tool_use", *ARGUMENTS)],
    "server call in pieces": [block("server_tool_use", *ARGUMENTS), block("web_search_tool_result")],
    "compaction in pieces": [
        block("compaction", delta("compaction_delta", content="So.", encrypted_content="e"))
    ],
    "fallback after an incomplete call": [
        incomplete(block("tool_use", ARGUMENTS[0])),
        block("fallback"),
        TEXT,
    ],
    "incomplete text at the end": [THINKING, incomplete(TEXT)],
    "unknown block and delta": [({"type": "hologram"}, [{"type": "hologram_delta"}], {}), TEXT],
    "ping and unknown event": [{"type": "ping"}, TEXT, {"type": "heartbeat"}],
    "error": [TEXT, {"type": "error", "error": {"type": "overloaded_error", "message": "Busy."}}],
}


def message_stream(pieces, stop=None):
    message = {"id": "msg", "type": "message", "role": "assistant", "model": "m", "content": []}
    events, index = (
        [{"type": "message_start", "message": message | {"usage": {"input_tokens": 9, "output_tokens": 0}}}],
        0,
    )
    for piece in pieces:
        if isinstance(piece, dict):
            events.append(piece)
            continue
        start, deltas, ending = piece
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [{"type": "content_block_delta", "index": index, "delta": one} for one in deltas]
        events.append({"type": "content_block_stop", "index": index, **ending})
        index += not ending
    ending = {"stop_reason": stop or ("tool_use" if pieces == [SEARCH] else "end_turn")}
    return [
        *events,
        {"type": "message_delta", "delta": ending, "usage": {"output_tokens": 0}},
        {"type": "message_stop"},
    ]


def read_message(url, messages):
    seen = []
    client = CLAUDE.with_options(base_url=url)
    with (
        noting_errors(seen),
        client.beta.messages.stream(model="m", max_tokens=9, messages=messages) as stream,
    ):
        seen += [(event.type, getattr(event, "index", None)) for event in stream]
        seen.append(stream.get_final_message().to_dict())
    return seen


@pytest.mark.parametrize("name", MESSAGE_SHAPES)
def test_anthropic_blocks(rig, name):
    direct, bodies = compare(rig, read_message, message_stream, MESSAGE_SHAPES[name], [SEARCH], [TEXT])
    if len(bodies) > 1 and name != "unknown block and delta":
        # The next round gives the provider its blocks back as the SDK would.
        assert bodies[1]["messages"][1]["content"][1:] == [
            without_nulls(one) for one in direct[-1]["content"]
        ]


def without_nulls(holder):
    return {key: value for key, value in holder.items() if value is not None}


@pytest.mark.parametrize("stop", sdk.typing.get_args(sdk.beta.BetaStopReason))
def test_anthropic_stop_reasons(rig, stop):
    def stream(pieces):
        return message_stream(pieces, None if pieces == [SEARCH] else stop)

    assert compare(rig, read_message, stream, [TEXT], [SEARCH], [TEXT])[0][-1]["stop_reason"] == stop


def test_every_anthropic_event_and_delta_is_among_these():
    events = [event for shape in MESSAGE_SHAPES.values() for event in message_stream(shape)]
    assert sdk.ANTHROPIC_EVENTS.keys() <= {event["type"] for event in events}
    assert sdk.ANTHROPIC_DELTAS.keys() <= {event.get("delta", {}).get("type") for event in events}


# Responses. A piece is an item and the events between its first and its last.

GPT = openai.OpenAI(api_key=KEY, max_retries=0, http_client=http)
PART = {"type": "output_text", "text": "", "annotations": []}
LIFECYCLE = {
    f"response.{name}"
    for name in ("created", "queued", "in_progress", "output_item.added", "output_item.done")
}
ENDINGS = {"response.completed", "response.incomplete", "response.failed", "error"}


def item(kind, *events, **fields):
    return sdk.sample(sdk.REPLY_ITEMS[kind]) | fields, events


def with_event(name):
    """The event, in the item that it belongs to."""
    event, subject = sdk.sample(sdk.RESPONSES_EVENTS[name]), name.removeprefix("response.")
    kind = max((kind for kind in sdk.REPLY_ITEMS if subject.startswith(kind)), key=len, default="message")
    if kind != "message":
        return item(kind, event)
    opening = {"type": "response.content_part.added", "output_index": 0, "content_index": 0, "part": PART}
    return item("message", opening, event, content=[PART])


RESPONSE_SHAPES = (
    {kind: [item(kind)] for kind in sdk.REPLY_ITEMS}
    | {name: [with_event(name)] for name in sorted(sdk.RESPONSES_EVENTS.keys() - LIFECYCLE - ENDINGS)}
    | {
        "unknown item": [
            ({"type": "hologram", "id": "h"}, [{"type": "response.hologram", "output_index": 0}])
        ]
    }
)
OWN_CALL = [
    (
        item("function_call", name="elbowroom_search", arguments=QUERY, id="own", call_id="own")[0],
        with_event("response.function_call_arguments.delta")[1],
    )
]
WORDS = [item("message", id="words")]


def response_stream(pieces, ending="response.completed"):
    response = {"id": "resp", "object": "response", "model": "m", "output": []}
    events = [
        {"type": f"response.{name}", "response": response} for name in ("created", "queued", "in_progress")
    ]
    for index, (whole, between) in enumerate(pieces):
        events.append({"type": "response.output_item.added", "output_index": index, "item": whole})
        events += [event | {"output_index": index} if "output_index" in event else event for event in between]
        events.append({"type": "response.output_item.done", "output_index": index, "item": whole})
    status = ending.removeprefix("response.")
    closing = {"response": response | {"status": status, "output": [whole for whole, _ in pieces]}}
    events.append(
        {"type": ending} | ({"message": "Busy.", "code": "server_error"} if ending == "error" else closing)
    )
    return [event | {"sequence_number": number} for number, event in enumerate(events)]


def read_response(url, messages):
    seen = []
    with (
        noting_errors(seen),
        GPT.with_options(base_url=f"{url}/v1").responses.stream(model="m", input=messages) as stream,
    ):
        seen += [event.to_dict() for event in stream]
        if seen[-1]["type"] == "response.completed":
            seen.append(stream.get_final_response().to_dict())
    return seen


@pytest.mark.parametrize("name", RESPONSE_SHAPES)
def test_responses_items_and_events(rig, name):
    direct, _ = compare(rig, read_response, response_stream, RESPONSE_SHAPES[name], OWN_CALL, WORDS)
    assert len(direct[-1]["output"]) == 1


@pytest.mark.parametrize("ending", sorted(ENDINGS))
def test_responses_endings(rig, ending):
    def stream(pieces):
        return response_stream(pieces) if pieces == OWN_CALL else response_stream(pieces, ending)

    compare(rig, read_response, stream, [item("message")], OWN_CALL, WORDS)


def test_the_client_is_not_left_to_answer_a_shell_that_the_provider_ran(rig):
    hosted = [item("shell_call", id="call"), item("shell_call_output", id="output")]
    assert len(compare(rig, read_response, response_stream, hosted, OWN_CALL, WORDS)[1]) == 2


# Chat. A piece is the fields of one chunk's choice, or a chunk with no choice.


def call(name, *arguments, **fields):
    first = {"id": name, "type": "function", "function": {"name": name, "arguments": ""}, **fields}
    rest = ({"function": {"arguments": piece}} for piece in arguments)
    return [{"delta": {"tool_calls": [one]}} for one in (first, *rest)]


def said(**fields):
    return [{"delta": fields}, {"delta": fields}]


LOGPROBS = {"content": [{"token": "Hi", "logprob": -1.0, "top_logprobs": [], "bytes": [72]}]}
CHAT_SHAPES = {
    "content": said(content="Hi"),
    "refusal": said(refusal="No"),
    "audio": said(audio={"id": "a", "data": "AAAA", "transcript": "Hi"}),
    "function_call": [{"delta": {"function_call": {"name": "old", "arguments": "{}"}}}],
    "tool_calls": call("read", "{", "}") + call("elbow", "{}"),
    "signed call": call("read", "{}", extra_content={"google": {"thought_signature": "s"}}),
    "reasoning": said(reasoning_content="Hm") + said(content="Hi"),
    "annotations": [{"delta": {"content": "Hi", "annotations": [{"type": "url_citation"}]}}],
    "logprobs with the ending": [{"delta": {"content": "Hi"}, "logprobs": LOGPROBS, "finish_reason": "stop"}],
    "moderation": [
        *said(content="Hi"),
        {"moderation": {"output": {"type": "error", "code": "c", "message": "m"}}},
    ],
    "error": [*said(content="Hi"), {"error": {"message": "Busy.", "type": "server_error"}}],
} | {
    f"ending {reason}": [*said(content="Hi"), {"delta": {}, "finish_reason": reason}]
    for reason in ("length", "content_filter")
}
OWN_CHUNKS = call("elbowroom_search", QUERY[:5], QUERY[5:])


def chat_stream(pieces):
    head = {"id": "chat", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    choices, index = [{"delta": {"role": "assistant"}}], -1
    for piece in (piece for piece in pieces if "delta" in piece):
        if calls := piece["delta"].get("tool_calls"):
            index += "id" in calls[0]
            piece = {"delta": {"tool_calls": [calls[0] | {"index": index}]}}
        choices.append(piece)
    if "finish_reason" not in choices[-1]:
        choices.append({"delta": {}, "finish_reason": "stop"})
    usage = {"prompt_tokens": 9, "completion_tokens": 0, "total_tokens": 9}
    after = [piece for piece in pieces if "delta" not in piece]
    return [
        *(head | {"choices": [{"index": 0, **choice}]} for choice in choices),
        *(head | {"choices": [], **piece} for piece in (*after, {"usage": usage})),
        "[DONE]",
    ]


def read_completion(url, messages):
    seen = []
    completions = GPT.with_options(base_url=f"{url}/v1").chat.completions
    with noting_errors(seen), completions.stream(model="m", messages=messages) as stream:
        seen.append(stream.get_final_completion().to_dict())
    # The proxy puts a blank line between the texts of two rounds.
    return json.dumps(seen, sort_keys=True).replace("\\n\\n", "")


@pytest.mark.parametrize("name", CHAT_SHAPES)
def test_chat_chunks(rig, name):
    compare(rig, read_completion, chat_stream, CHAT_SHAPES[name], OWN_CHUNKS, said(content="So"))


def test_every_field_of_a_chat_delta_is_among_these():
    assert sdk.CHAT_DELTA_FIELDS.keys() - {"role"} <= CHAT_SHAPES.keys()
