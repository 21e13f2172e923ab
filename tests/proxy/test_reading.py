import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from elbowroom.formats.wire import parse_object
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
        assert repr(reader.parse(body, "messages", "ann")) == repr(parse_object(body))


@pytest.mark.parametrize(
    "body", [b"", b"[]", b'{"messages": ["\xff"]}', b'{"messages": [1,]}', b'{"a": %b}' % (b"[" * 100_000)]
)
def test_what_is_no_request_is_none(body):
    assert RequestReader(1 << 20).parse(body, "messages", "ann") is None


def test_a_repeated_message_is_shared_only_with_its_owner():
    reader, body = RequestReader(1 << 20), body_of({"role": "user"})
    first, again, other = (reader.parse(body, "messages", owner)["messages"] for owner in ("a", "a", "b"))
    assert (first[2] is again[2], first is again, first[2] is other[2]) == (True, False, False)


def test_a_body_too_large_for_the_cache_is_not_kept():
    reader = RequestReader(1_000)
    assert reader.parse(body_of("x" * 2_000), "messages", "ann")
    assert reader.recent.bytes == 0
