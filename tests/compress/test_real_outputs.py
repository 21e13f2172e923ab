"""Outputs of real tools, run on small programs with faults put in. The questions are model-labelled."""

import json
from pathlib import Path

import pytest

from elbowroom.compress.signals import clean
from elbowroom.tokens import count
from tests.compress.promises import check_promises, shown_lines

FOLDER = Path(__file__).parent / "outputs"
CASES = [json.loads(line) for line in (FOLDER / "cases.jsonl").read_text(encoding="utf-8").splitlines()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
@pytest.mark.parametrize("told", [("question", "command"), ("command",), ()], ids="+".join)
def test_the_failure_survives_and_a_question_cuts_deep(case, told):
    text = (FOLDER / case["file"]).read_text(encoding="utf-8")
    query, command = (case[key] if key in told else "" for key in ("question", "command"))
    short = check_promises(text, query=query, command=command).text
    assert [fact for fact in case["must_keep"] if fact not in short] == []
    assert count(short) < 0.35 * count(text) or not query
    if short != text and "characters omitted" not in short and "every row" not in short:
        shown_lines(short, clean(text))
