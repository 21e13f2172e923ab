import json
import re

from hypothesis import given, settings
from hypothesis import strategies as st

from elbowroom.compress import json_data
from elbowroom.compress.json_data import MAX_DEPTH, Layout
from elbowroom.recall.parts import select
from tests.compress.promises import check_promises

STRING = r'"(?:[^"\\]|\\.)*"'
KEY = rf"{STRING}|[\w@$/][\w @$/-]*"
PATH = rf"(?:{KEY})(?:\.(?:{KEY}))*"


def cells_of(text):
    cells, depth = [""], 0
    for token in re.findall(rf"{STRING}|.", text, re.DOTALL):
        depth += (token in "[{") - (token in "]}")
        if token == "," and not depth:
            cells.append("")
        else:
            cells[-1] += token
    return cells


def named(cell):
    found = re.fullmatch(rf"({PATH})=(.*)", cell, re.DOTALL)
    return found and found.groups()


def word(text):
    return json.loads(text) if text.startswith('"') else text


def value_of(cell):
    if cell[0] in "[{":
        inner = cells_of(cell[1:-1]) if cell[1:-1] else []
        return (
            [*map(value_of, inner)]
            if cell[0] == "["
            else {word(k): value_of(v) for k, v in map(named, inner)}
        )
    try:
        return json.loads(cell) if cell == cell.strip() else cell
    except ValueError:
        return cell


def put(record, path, value):
    *outer, last = map(word, re.findall(KEY, path))
    for key in outer:
        record = record.setdefault(key, {})
    record[last] = value


class Reader:
    """Reads the complete form back by the rules in the manual, sharing no code with the writer."""

    def __init__(self, text):
        self.lines, self.legends = text.split("\n"), {}
        while legend := re.fullmatch(
            rf"# (\[\]|{PATH}): ((?:{PATH}|,)*)(?:; unless stated: (.*))?", self.lines[0]
        ):
            usual = dict(map(named, cells_of(legend[3]))) if legend[3] else {}
            self.legends[legend[1]] = (cells_of(legend[2]) if legend[2] else [], usual)
            self.lines.pop(0)

    def under(self, depth):
        while self.lines and self.lines[0].startswith(" " * depth):
            yield self.lines.pop(0)[depth:]

    def record(self, name, row, depth):
        keys, usual = self.legends.get(name or "[]", ([], {}))
        cells, record = cells_of(row), {}
        stated = dict(zip(keys, cells, strict=False)) | dict(named(c) for c in cells[len(keys) :] if c)
        for path, cell in (usual | stated).items():
            if cell:
                put(record, path, value_of(cell))
        return self.members(depth, record)

    def members(self, depth, record):
        for line in self.under(depth):
            put(record, *self.entry(line, depth))
        return record

    def entry(self, line, depth):
        name, rest = re.fullmatch(rf"({PATH}|)(.*)", line, re.DOTALL).groups()
        if rest[0] == "=":
            return name, value_of(rest[1:])
        if rest == ":":
            return name, self.members(depth + 1, {})
        rows = self.under(depth + 1)
        if rest[0] == "{":
            labelled = (re.fullmatch(rf"({KEY}): (.*)", row).groups() for row in rows)
            return name, {word(label): self.record(name, row, depth + 2) for label, row in labelled}
        if "values" not in rest:
            return name, [self.record(name, row, depth + 2) for row in rows]
        items = []
        for row in rows:
            items += [self.entry(row, depth + 1)[1]] if row.endswith(":") else map(value_of, cells_of(row))
        return name, items


keys = st.sampled_from(["id", "name", "a.b", "", "x y", "=", "名"])
strings = st.sampled_from(
    ["", "1", "true", "ready", "a,b", "k=v", " a", "a:", '"', "\n", "#", "[3]:", "long " * 40]
)
scalars = st.none() | st.booleans() | st.integers(-3, 3) | strings


def containers(inner):
    records = st.dictionaries(keys, inner, min_size=1, max_size=4)
    similar = st.builds(
        lambda usual, changes: [usual | c for c in changes] + [usual] * 4,
        records,
        st.lists(records, max_size=3),
    )
    return st.lists(inner, max_size=5) | records | similar | similar.map(lambda rows: dict(enumerate(rows)))


@settings(max_examples=200)
@given(st.recursive(scalars, containers, max_leaves=20))
def test_the_complete_form_loses_nothing(value):
    text = json.dumps({"root": value})
    short = json_data.complete(Layout(json_data.parse(text).value))
    assert Reader(short).members(0, {}) == json.loads(text)


def servers(count):
    return [
        {"id": f"srv-{n}", "state": "ready", "disk": {"gb": 20 + n % 9}, "region": "north", "port": 7_000 + n}
        for n in range(count)
    ]


def test_numbers_stay_as_written():
    numbers = ["1.50", "1e3", "-0", "12345678901234567890123", "0.10000000000000000001"]
    rows = ",".join(f'{{"identifier": {n}, "measurement": {numbers[n % 5]}}}' for n in range(300))
    shown = check_promises(f"[{rows}]").text.split("\n")
    assert [row.strip() for row in shown[3:8]] == [f"{n},{number}" for n, number in enumerate(numbers)]


def test_a_large_list_keeps_the_named_record_errors_outliers_and_counts():
    rows = servers(5_000)
    rows[900]["state"], rows[2_000]["disk"]["gb"], rows[3_000]["lock"] = "failed", 90_000, "held"
    text = json.dumps({"servers": rows, "next": "page-2"})
    short = check_promises(text, query="Which port does srv-4321 use?").text
    assert "[4321] srv-4321,21,11321" in short
    assert json.loads(select(text, path="servers[4321]"))["port"] == 11_321
    for fact in ("servers[5000]", "srv-900,", "90000", "lock=held", "next=page-2", "ready ×4999, failed ×1"):
        assert fact in short
    assert len(short) < len(text) / 20


def test_lines_of_json_and_text_around_them():
    text = (
        "HTTP/1.1 206 Partial Content\n\n" + "\n".join(map(json.dumps, servers(160))) + "\ncurl: (18) cut off"
    )
    short = check_promises(text).text
    assert all(fact in short for fact in ("206 Partial", "srv-59,", "curl: (18) cut off"))
    assert short.count("north") == 1


def test_text_that_json_wraps_is_compressed_as_what_it_is():
    log = "".join(f"test_{n} PASSED\n" for n in range(500)) + "error: the disk is full\n"
    shrunk = check_promises(json.dumps({"output": log, "exit_code": 2}))
    assert shrunk.kind == "build"
    assert "exit_code=2" in shrunk.text and "\nerror: the disk is full" in shrunk.text


def test_repeated_keys_deep_nesting_and_cut_json_are_treated_as_text():
    whole = json.dumps(servers(300), indent=2)
    deep = ['{"a":' * depth + whole + "}" * depth for depth in (MAX_DEPTH + 1, 100_000)]
    for text in (whole.replace('"region"', '"state"'), whole[:-100], *deep):
        shrunk = check_promises(text, query="srv-123")
        assert shrunk.kind not in ("json", "unchanged")
        assert "srv-123" in shrunk.text


def test_without_a_question_one_failed_record_does_not_push_out_the_others():
    rows = servers(900)
    rows[400]["state"] = "failed"
    short = check_promises(json.dumps(rows)).text
    assert "state=failed" in short and all(f"srv-{n}," in short for n in range(900))


def test_a_match_brings_the_rest_of_its_nested_record():
    def package(n):
        facts = {f"fact{n}_{k}": f"value {n * k}" for k in range(8)}
        return {
            "about": {"name": f"pkg{n}x", **facts},
            f"needs{n}": {f"dep{k}": f">={n}.{k}" for k in range(30)},
        }

    text = json.dumps(
        {f"group{n}": package(n) | {f"odd{n}": 1} for n in range(3)}
        | {f"k{n}": [f"w{n}"] * 9 for n in range(900)}
    )
    assert "value 14" in check_promises(text, query="Tell me about pkg2x").text
