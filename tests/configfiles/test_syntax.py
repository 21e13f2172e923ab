import json
import tomllib

import json5
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from elbowroom.configfiles.syntax import rewrite_json, rewrite_toml, rewrite_yaml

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


KEYS = st.sampled_from(["a", "b", "c d", "é", "}", "//"])
ODD_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 1) | st.sampled_from(["", "/*", "'\"", "\\", "{,"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
ODD_OBJECTS = st.dictionaries(KEYS, ODD_VALUES, max_size=4)


@settings(max_examples=30)
@given(ODD_OBJECTS, ODD_OBJECTS, st.sampled_from([None, 2]))
def test_an_edited_text_holds_the_new_value_and_plain_json_stays_plain(old, new, indent):
    loose = "/* } */" + json5.dumps(old, indent=indent).replace("\n", " // {\n")

    assert json5.loads(rewrite_json(loose, new)) == new
    assert json.loads(rewrite_json(json.dumps(old, indent=indent), new)) == new


def test_a_lone_surrogate_stays_an_escape():
    assert json.loads(rewrite_json("{}", {"a": "\ud800"}).encode()) == {"a": "\ud800"}


def test_comments_stay_beside_their_members_and_outlive_them():
    text = "{\n  // first\n  a: 1, // about a\n}"
    added = rewrite_json(text, {"a": 1, "b": 2})
    assert added == '{\n  // first\n  a: 1, // about a\n  "b": 2,\n}'
    assert rewrite_json(added, {"a": 1}) == text
    assert rewrite_json(added, {"b": 2}) == '{\n  // first\n // about a\n  "b": 2,\n}'.replace(
        "\n //", "\n   //"
    )


@given(
    ODD_OBJECTS,
    ODD_OBJECTS.filter(bool),
    st.sampled_from([False, None, True]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_a_yaml_text_means_the_new_value_and_keeps_its_comments(old, new, flow, newline):
    text = f"# top\n{yaml.safe_dump(old, default_flow_style=flow)}# end".replace("\n", newline)
    edited = rewrite_yaml(text, new)
    assert yaml.safe_load(edited) == new and "# top" in edited and "# end" in edited


TOML = """\
# top
limit = 5  # mine
"a = b".c = [
  "]",  # [not.a.table]
]
text = '''
[pi]
budget = 1
'''

[[jobs]]
name = "one"

[ 'pi' ]
other = { x = 1 }

# end
"""


@pytest.mark.parametrize("text", [TOML, TOML.rstrip(), TOML.replace("\n", "\r\n"), "", "x = 1"], ids=range(5))
@pytest.mark.parametrize("keys", [["new"], ["pi", "budget"], ["a b", "c", "d"]], ids=".".join)
def test_a_toml_value_is_added_and_taken_out_again(text, keys):
    holder = new = tomllib.loads(text)
    for key in keys[:-1]:
        holder = holder.setdefault(key, {})
    holder[keys[-1]] = ["é", 1]
    edited = rewrite_toml(text, new)
    assert tomllib.loads(edited) == new
    assert rewrite_toml(edited, tomllib.loads(text)).rstrip() == text.rstrip()


def test_a_changed_toml_value_keeps_its_comment():
    assert rewrite_toml(TOML, tomllib.loads(TOML) | {"limit": 7}) == TOML.replace("= 5", "= 7")


@pytest.mark.parametrize("text", ["x = 1\n  ", "x = 1\n \n", " "])
def test_blanks_at_the_end_of_toml_outlast_a_table(text):
    old = tomllib.loads(text)
    assert rewrite_toml(rewrite_toml(text, old | {"pi": {"budget": 1}}), old) == text
