import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from elbowroom.formats import codec_for
from elbowroom.formats.wire import parse_object, serialize
from elbowroom.proxy.reading import RequestReader

scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "é", "\ud83d"])
values = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.dictionaries(st.just("k"), inner), max_leaves=3
)
items = st.lists(values, max_size=3)


def body_of(*messages, **fields):
    return json.dumps({"messages": ["one", "two", *messages], **fields}).encode()


@given(items, items, items, values)
def test_an_earlier_request_only_saves_work(shared, before, after, other):
    reader = RequestReader(1 << 20)
    for body in (body_of(*shared, *before, other=shared), body_of(*shared, *after, other=other)):
        reading = reader.read(body, "messages", "ann")
        assert repr(reading.request) == repr(parse_object(body))
        changed = reading.request | {"messages": [other, *reading.request["messages"][1:]]}
        assert repr(parse_object(reading.serialize(changed))) == repr(parse_object(serialize(changed)))


def test_only_a_changed_message_is_encoded_anew():
    body = b'{"messages": [{"n": 1.50}, {"n": 2.50}]}'
    reading = RequestReader(1 << 20).read(body, "messages", "ann")
    first, second = reading.request["messages"]
    sent = reading.serialize({"messages": [first | {"cut": True}, second]})
    assert sent == b'{"messages":[{"n":1.5,"cut":true},{"n": 2.50}]}'


def test_an_edited_message_gets_a_new_key():
    reader, codec = RequestReader(1 << 20), codec_for({}, "anthropic")
    for texts in ("abc", "abd", "abde", "ab"):
        body = json.dumps({"messages": [{"role": "user", "content": text} for text in texts]}).encode()
        assert [key.text for key in reader.read(body, "messages", "ann").message_keys(codec)] == list(texts)


@pytest.mark.parametrize(
    "body", [b"", b"[]", b'{"messages": ["\xff"]}', b'{"messages": [1,]}', b'{"a": %b}' % (b"[" * 100_000)]
)
def test_what_is_no_request_is_none(body):
    assert RequestReader(1 << 20).read(body, "messages", "ann") is None


def test_a_repeated_message_is_shared_only_with_its_owner():
    reader, body = RequestReader(1 << 20), body_of({"role": "user"})
    first, again, other = (reader.read(body, "messages", owner).request["messages"] for owner in "aab")
    assert (first[2] is again[2], first is again, first[2] is other[2]) == (True, False, False)


def test_a_body_too_large_for_the_cache_is_not_kept():
    reader = RequestReader(1_000)
    assert reader.read(body_of("x" * 2_000), "messages", "ann")
    assert reader.recent.bytes == 0
