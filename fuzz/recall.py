"""Fuzz selectors, queries and the reading of a model's summary: python fuzz/recall.py -max_total_time=180"""

import json
import sys
from contextlib import closing, suppress

import atheris

with atheris.instrument_imports(include=["elbowroom.engine", "elbowroom.store", "elbowroom.digest.summary"]):
    from elbowroom._base.references import ref_of
    from elbowroom.conversation import Message, Text
    from elbowroom.digest.summary import SECTIONS, Answer, Limits, NoSummary, write_summary
    from elbowroom.errors import BadInput
    from elbowroom.recall import parts, tools
    from elbowroom.store import Document, open_store, search  # noqa: F401

JSON = json.dumps({"items": [1, {"a.b": "x\ny", "": [[], {}]}, None], "n": -1e5}, indent=1)
PIECES = [*'[]{}"\\.,:*$/-|()?+^ \n\r_\0\ud800ßİﬁ漢é😀0', "items", "12", "{3}", "(?i)", "getName", JSON]
PIECES += [f"\n## {section}\n" for section in SECTIONS]
parts.PATTERN_SECONDS = 0.2


def text_from(source, most):
    return "".join(
        source.PickValueInList(PIECES) if source.ConsumeIntInRange(0, 3) else source.ConsumeUnicode(3)
        for _ in range(source.ConsumeIntInRange(0, most))
    )


def check_selectors(source):
    name = source.PickValueInList(["lines", "grep", "path"])
    selector, text = text_from(source, 10), JSON if source.ConsumeBool() else text_from(source, 20)
    with suppress(BadInput):
        part = parts.select(text, **{name: selector})
        if name == "lines":
            assert set(part.split("\n")) <= set(text.split("\n"))


def check_search(source):
    text, query = text_from(source, 12), text_from(source, 5)
    with closing(open_store(":memory:")) as store:
        store.save(session="s", documents=[Document(text, "result", query[::-1])])
        assert store.read(ref_of(text)) == text
        assert "call failed" not in tools.call(store, "search", {"query": query + " x"}).partition("\n")[0]
        if text.strip():
            (hit,) = store.search(text)
            assert 1 <= hit.line <= text.count("\n") + 1
        store.forget(session="s")
        assert not store.search(text) and not store.check()


def check_summary(source):
    writing = write_summary([Message("user", (Text("go on " * 500),))], "", Limits(8000, 500, 1), len)
    with suppress(NoSummary):
        next(writing)
        try:
            writing.send(Answer(text_from(source, 40)))
        except StopIteration as finished:
            assert finished.value.strip()


def check(data):
    source = atheris.FuzzedDataProvider(data)
    source.PickValueInList([check_selectors, check_selectors, check_search, check_summary])(source)


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
