import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from elbowroom import BadInput
from elbowroom.recall import parts
from elbowroom.recall.parts import select

NUMBERED = "".join(f"line {n}\n" for n in range(1, 11))
LOG = "Timeout in items[3]\ncall foo(bar\ntimeout again\nerror: a.b\nerror: axb\n"
DATA = '{"items": [{"id": 1.10}, {"id": 2e3, "log": "a\\nb"}, {}, NaN], "a.b": {"c/d": null}, "7": "seven"}'


@pytest.mark.parametrize(
    ("lines", "numbers"),
    [
        ("2-4", [2, 3, 4]),
        ("7", [7]),
        (7, [7]),
        ("9-", [9, 10]),
        ("-2", [9, 10]),
        ("0-1", [1]),
        ("9-500", [9, 10]),
        ("8, 1-2,2-3, 40", [1, 2, 3, 8]),
        ("L2-L3", [2, 3]),
        ("2:3", [2, 3]),
        ("2 – 3", [2, 3]),
    ],
)
def test_line_ranges(lines, numbers):
    assert select(NUMBERED, lines=lines) == "\n".join(f"line {n}" for n in numbers)


def test_only_a_line_feed_ends_a_line():
    assert select("a\x0cb\u2028c\rd\r\nsecond", lines="1") == "a\x0cb\u2028c\rd\r"


@pytest.mark.parametrize(
    ("grep", "numbers"),
    [
        ("timeout", [1, 3]),
        ("Timeout", [1]),
        ("items[3]", [1]),
        ("foo(", [2]),
        (r"a\.b$", [4]),
        ("again|call", [2, 3]),
        (r"again\|call", [2, 3]),
        (r"^error:\s", [4, 5]),
        ("absent", []),
        ("(a{9999}){9999}", []),
    ],
)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_patterns(grep, numbers, ending):
    matches = select(LOG.replace("\n", ending), grep=grep).splitlines()
    assert matches == [f"{n}:{LOG.splitlines()[n - 1]}" for n in numbers]


def test_a_pattern_that_would_never_end_is_stopped(monkeypatch):
    monkeypatch.setattr(parts, "PATTERN_SECONDS", 0.05)
    with pytest.raises(BadInput, match="simpler"):
        select("a" * 5000 + "!", grep="(a|aa)+$")


def test_matches_in_a_long_line_come_as_excerpts():
    text = "x" * 5000 + "needle one" + "y" * 5000 + "needle two" + "z" * 5000
    first, second = select(text, grep="needle", line_chars=90).split("\n")
    assert "needle one" in first and "needle two" in second and len(first) < 100
    assert "more matches" in select("needle " * 5000, grep="needle", line_chars=90)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("items[0]", '{"id": 1.10}'),
        ("$.items[1].id", "2e3"),
        (".items.1.log", "a\nb"),
        ("items[-1]", "NaN"),
        ("items[*].id", "[1.10,\n2e3]"),
        ("items[2:]", "[{},\nNaN]"),
        ("items[2-3]", "[{},\nNaN]"),
        ('["a.b"]', '{"c/d": null}'),
        ("/a.b/c~1d", "null"),
        ("7", "seven"),
        ("$", DATA),
    ],
)
@pytest.mark.parametrize("around", ["{}", "\ufeff{}\r\n", "$ curl\n[info] sent\n{}\nexit status 0"])
def test_paths(path, value, around):
    assert select(around.format(DATA), path=path) == value


def test_json_lines_are_a_list():
    rows = '{"n": 1}\n\n{"n": 2}\n{"n": 3}\n'
    assert (select(rows, path="[1].n"), select(rows, path="n")) == ("2", "[1,\n2,\n3]")


def test_selectors_combine():
    text = json.dumps({"log": NUMBERED})
    assert select(text, path="log", lines="2-", grep="1") == "10:line 10"


@given(
    st.recursive(
        st.none() | st.integers() | st.text(),
        lambda inner: st.lists(inner, min_size=1) | st.dictionaries(st.text(max_size=8), inner, min_size=1),
        max_leaves=8,
    ),
    st.randoms(),
)
def test_any_value_is_reached_by_its_path(value, chance):
    text, path = json.dumps([value], indent=chance.choice([None, 0, 2])), "[0]"
    while isinstance(value, list | dict):
        step = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        path, value = f"{path}[{json.dumps(step)}]", value[step]
    assert select(text, path=path) == (value if isinstance(value, str) else json.dumps(value))


@pytest.mark.parametrize(
    ("text", "selector", "cause"),
    [
        (NUMBERED, {"lines": "11-20"}, "has 10 lines"),
        (NUMBERED, {"lines": "5-2"}, "lower comes first"),
        (NUMBERED, {"lines": "top"}, "not a line range"),
        (NUMBERED, {"lines": [1]}, "must be a string"),
        (NUMBERED, {"grep": "x" * 3000}, "at most 2,000"),
        (NUMBERED, {"path": "a"}, "not valid JSON"),
        ('[\n{"a": 1},\n{"a": 2', {"path": "a"}, "not valid JSON"),
        (DATA, {"path": "item"}, "the keys there are: items, a.b, 7"),
        (DATA, {"path": "items[9]"}, "list of 4"),
        (DATA, {"path": "items[0].id.x"}, "plain value 1.10"),
        (DATA, {"path": "items[?(@.id)]"}, "not a path"),
        pytest.param("[" * 100_000 + "]" * 100_000, {"path": "[0]"}, "nested too deeply", id="deep"),
    ],
)
def test_a_selector_that_cannot_work_says_why(text, selector, cause):
    with pytest.raises(BadInput, match=cause):
        select(text, **selector)
