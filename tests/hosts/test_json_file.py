import json

from hypothesis import given
from hypothesis import strategies as st

from elbowroom.configfiles.json_file import rewrite_json

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text('a]}",\\é', max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab", max_size=2), inner, max_size=3),
    max_leaves=8,
)
OBJECTS = st.dictionaries(st.text("ab", max_size=2), VALUES, max_size=3)
STYLES = st.sampled_from(
    [{}, {"indent": 2}, {"indent": "\t"}, {"separators": (" , ", " : ")}, {"separators": (",", ":")}]
)


def grown(value):
    if isinstance(value, dict):
        return {**{key: grown(item) for key, item in value.items()}, "new": {"k": [1]}}
    return [*value, {"new": []}] if isinstance(value, list) else value


@given(OBJECTS, OBJECTS, STYLES)
def test_the_text_means_the_new_value(old, new, style):
    assert json.loads(rewrite_json(json.dumps(old, **style), new)) == new


@given(OBJECTS, STYLES)
def test_adding_and_removing_gives_the_same_text(value, style):
    text = f" {json.dumps(value, **style)}\n"
    assert rewrite_json(rewrite_json(text, grown(value)), value) == text


def test_numbers_escapes_and_repeated_keys_keep_their_spelling():
    text = '{"a": 1.50, "b": "\\/", "a": 1e3, "c": NaN}'
    assert rewrite_json(text, json.loads(text) | {"d": 1}) == text[:-1] + ', "d": 1}'
