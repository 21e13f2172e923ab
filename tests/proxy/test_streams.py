"""Event streams as servers really send them, and as they should not."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from elbowroom.formats import codec_for
from elbowroom.formats.replies import OWN_TOOLS
from elbowroom.formats.wire import EventReader, MalformedReply
from tests.provider import SHAPES, Call, sse

ANTHROPIC, CHAT, RESPONSES = (codec_for({}, name) for name in ("anthropic", "openai", "responses"))
CODECS = {"anthropic": ANTHROPIC, "chat": CHAT, "responses": RESPONSES}
PARTS = ["Héllo.", Call("elbowroom_search", {"query": "q"}), Call("read", {"path": "a"})]


def read(*pieces):
    reader = EventReader()
    return [event for piece in pieces for event in reader.feed(piece)] + reader.close()


def spliced(codec, *pieces):
    """The reply that the proxy reads, and the events that the client gets."""
    merger = codec.merger(OWN_TOOLS)
    shown = b"".join(map(merger.feed, read(*pieces)))
    reply = merger.reply()
    events = read(shown + merger.finish([reply]))
    return reply, [json.loads(event.data) for event in events if event.data not in (None, b"[DONE]")]


@pytest.mark.parametrize("api", SHAPES)
@given(size=st.integers(1, 400), line_end=st.sampled_from([b"\n", b"\r\n", b"\r"]), bom=st.booleans())
@settings(max_examples=15)
def test_a_stream_gives_the_same_reply_however_it_is_cut(api, size, line_end, bom):
    whole, events = SHAPES[api](PARTS, "signature", "model", 100, False)
    data = b"\xef\xbb\xbf" * bom + b": keep-alive\n\n".join(map(sse, events)).rstrip().replace(
        b"\n", line_end
    )
    reply, shown = spliced(CODECS[api], *(data[at : at + size] for at in range(0, len(data), size)))
    expected = CODECS[api].read_reply(whole)
    assert (reply.messages, reply.calls) == (expected.messages, expected.calls)
    assert reply.usage.counts() == expected.usage.counts()
    assert "elbowroom" not in json.dumps(shown)


def test_data_may_span_lines():
    assert [event.data for event in read(b"event: a\ndata:{\ndata: }\n\n")] == [b"{\n}"]


def test_a_cut_inside_a_line_end_changes_nothing():
    pieces = [b"data: 1\r\n\r", b"\n\xef\xbb\xbfdata: 2\r\n\r\n"]
    assert [event.data for event in read(*pieces)] == [event.data for event in read(b"".join(pieces))]


def chunk(finish=None, **delta):
    return sse({"id": "c", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})


def call(name="", arguments="", **fields):
    return {"function": {"name": name, "arguments": arguments}, **fields}


@pytest.mark.parametrize(
    "pieces",
    [
        pytest.param(
            [
                chunk(
                    "tool_calls",
                    tool_calls=[call("elbowroom_search", "{}", id="a"), call("read", "{}", id="b")],
                )
            ],
            id="one chunk, with no index and no DONE",
        ),
        pytest.param(
            [
                chunk(tool_calls=[call("elbow", id="a", index=0), call("read", id="b", index=1)]),
                chunk(tool_calls=[call("room_search", "{}", index=0), call("read", "{}", index=1)]),
                chunk("stop"),
            ],
            id="one name in pieces and one repeated",
        ),
        pytest.param(
            [
                chunk(tool_calls=[call("elbowroom_search", "{}", id="a", index=0)]),
                chunk(tool_calls=[call("read", "{}", id="b", index=0)]),
                sse("[DONE]"),
            ],
            id="the same index twice, and no finish reason",
        ),
    ],
)
def test_servers_that_copy_chat_completions_loosely(pieces):
    reply, shown = spliced(CHAT, *pieces)
    assert reply.calls == [("a", "elbowroom_search", "{}"), ("b", "read", "{}")]
    calls = [each for event in shown for each in event["choices"][0]["delta"].get("tool_calls", ())]
    assert {(each["function"]["name"], each.get("index", 0)) for each in calls} == {("read", 0)}


@pytest.mark.parametrize("fields", [{}, {"id": ""}, {"id": "same", "index": 0}])
def test_calls_that_share_their_index_and_id_stay_apart(fields):
    names = ["elbowroom_search", "read", "read"]
    reply, shown = spliced(
        CHAT, *(chunk(tool_calls=[call(name, "{}", **fields)]) for name in names), chunk("stop")
    )
    assert [one.name for one in reply.calls] == names
    assert json.dumps(shown).count('"read"') == 2 and "elbowroom" not in json.dumps(shown)


def test_a_custom_call_in_a_chat_stream_stays_one():
    first = {"index": 0, "id": "a", "type": "custom", "custom": {"name": "patch", "input": "x"}}
    reply, shown = spliced(
        CHAT, chunk(tool_calls=[first]), chunk("stop", tool_calls=[{"index": 0, "custom": {"input": "y"}}])
    )
    assert reply.messages[0]["tool_calls"] == [
        {"id": "a", "type": "custom", "custom": {"name": "patch", "input": "xy"}}
    ]
    assert shown[0]["choices"][0]["delta"]["tool_calls"] == [first]


def test_responses_with_only_finished_items_and_no_output_at_the_end():
    items = [
        {"type": "function_call", "call_id": name, "name": name} for name in ("elbowroom_recall", "read")
    ]
    events = [
        {"type": "response.created", "response": {"id": "r"}},
        *({"type": "response.output_item.done", "item": item} for item in items),
        {"type": "response.completed", "response": {"id": "r"}},
    ]
    reply, shown = spliced(RESPONSES, *map(sse, events), sse("[DONE]"))
    assert reply.messages == items
    assert [event["item"] for event in shown if "item" in event] == items[1:]


@pytest.mark.parametrize(
    ("codec", "body"),
    [
        (ANTHROPIC, {"content": [{"type": "tool_use", "id": 1, "name": "read"}]}),
        (ANTHROPIC, {"content": [{"type": "thinking", "signature": [None]}]}),
        (ANTHROPIC, {"content": [None]}),
        (CHAT, {"choices": [{"message": {"content": True}}]}),
        (RESPONSES, {"output": [{"type": "function_call", "name": "read", "call_id": 1}]}),
    ],
)
def test_a_reply_with_values_of_the_wrong_type_is_upstreams_error(codec, body):
    with pytest.raises(MalformedReply):
        codec.read_reply(body)


@pytest.mark.parametrize(
    ("codec", "body"),
    [
        (ANTHROPIC, {"content": [{"type": "tool_use", "id": [], "name": "read"}]}),
        (CHAT, {"choices": [{"message": {"tool_calls": [call("read", id=[])]}}]}),
        (RESPONSES, {"output": [{"type": "function_call", "name": "read", "call_id": []}]}),
    ],
)
def test_an_empty_id_of_any_type_is_no_id(codec, body):
    messages = codec.read_reply(body).messages
    assert codec.adopt(codec.remove(messages, calls={"other"}), messages) == messages
