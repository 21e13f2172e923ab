import json
import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from elbowroom import BadInput, Engine, compress
from elbowroom.compress import UNCHANGED, builds, excerpt, shrink
from elbowroom.compress.contract import Earlier
from elbowroom.compress.signals import clean
from elbowroom.compress.source import outline
from elbowroom.engine.outputs import installed_compressors
from tests.compress.promises import PIECES, REF, check_promises, shown_lines

RUN = "".join(f"tests/test_shop.py::test_case_{n} PASSED\n" for n in range(600)) + "600 passed in 3.1s\n"
CODE = "import os\n\n\n" + "".join(
    f"def step_{n}(order):\n    if not order:\n        raise ValueError('error {n}')\n    return order\n\n\n"
    for n in range(300)
)
NUMBERED = "".join(f"{n:6}\t{line}\n" for n, line in enumerate(CODE.split("\n"), 1))
NOTES = "".join(
    f"## Part {n}\n\nThe value of this part is set in the morning. It is {n}.\n\n" for n in range(200)
)
SETTINGS = json.dumps([{"name": f"rule-{n}", "enabled": True} for n in range(120)], indent=2)
ROWS = [
    f"item {n} is kept on shelf {n * 7919 % 1009} of the main store, next to the loading bay"
    for n in range(150)
]

blocks = st.lists(st.sampled_from(PIECES), min_size=1, max_size=25).map("".join)


@settings(max_examples=150)
@given(
    opening=st.sampled_from(["", "<html>", "--- a\n+++ b\n@@ -1,9 +1,9 @@\n", "Exit code 1\n"]),
    block=blocks,
    ending=blocks,
    options=st.fixed_dictionaries(
        {
            "query": st.just("") | blocks,
            "asked": st.booleans(),
            "failed": st.booleans(),
            "command": st.sampled_from(["", "pytest", "grep -rn x", "cat a.py", "cat a.md"]),
            "max_chars": st.none() | st.integers(1, 3_000),
        }
    ),
)
def test_the_promises_hold_for_any_text(opening, block, ending, options):
    body = "".join(f"{block}\n".replace("7", str(n)) for n in range(3_000 // (len(block) + 1) + 1))
    check_promises(opening + body + ending, **options)


@pytest.mark.parametrize("asked", [True, False])
@pytest.mark.parametrize(
    ("text", "tool", "command"),
    [
        (CODE, "Bash", "cat shop/steps.py"),
        (CODE, "Bash", "sed -n '1,2000p' steps.py && pytest -q"),
        (CODE, "Bash", "git show HEAD~1:steps.py"),
        (CODE, "", ""),
        (RUN, "Read", ""),
        (CODE, "Bash", "curl -s https://example.com/steps"),
        (NUMBERED, "Read", "C:\\My Files\\steps"),
        (RUN, "Read", "/home/dev/my project/expected.snap"),
        (json.dumps({"content": NUMBERED, "total_lines": 1803}), "read_file", ""),
        ("Exit code: 0\nWall time: 0.1 seconds\nOutput:\n" + CODE, "shell", ""),
    ],
    ids=lambda value: value[:30],
)
def test_source_code_stays_exact(text, tool, command, asked):
    assert (
        shrink(text, ref=REF, query="What does step_7 do?", asked=asked, tool=tool, command=command).text
        == text
    )


@pytest.mark.parametrize(
    ("text", "command"), [(NOTES, "cat NOTES.md"), (SETTINGS, "cat rules.json")], ids=["md", "json"]
)
def test_a_document_that_may_be_edited_is_cut_only_for_a_question(text, command):
    assert shrink(text, ref=REF, query="part 7, rule-7", asked=False, command=command).text == text
    assert len(shrink(text, ref=REF, query="part 7, rule-7", command=command).text) < len(text) / 2


def test_source_past_a_cap_becomes_an_exact_outline():
    short = check_promises(CODE, command="cat steps.py", query="step_212", max_chars=4_000).text
    shown = shown_lines(short, CODE)
    assert "def step_3(order):" in shown
    assert "        raise ValueError('error 212')" in shown


def test_an_outline_gives_the_files_own_line_numbers():
    assert outline(CODE, max_chars=45) == "4: def step_0(order):\n10: def step_1(order):"
    assert outline("   120\tclass A:\n   121\t    x = 1\n") == "120: class A:"
    assert outline("x = 1\nfunc (s *S) Run() {\n", first_line=50) == "51: func (s *S) Run() {"


@pytest.mark.parametrize(
    ("lead", "tool", "command"),
    [
        ("", "Task", ""),
        ("", "mcp__elbowroom__recall", ""),
        ("", "Bash", f"elbowroom recall {REF}"),
        ("[elbowroom: a digest]\n", "Bash", "pytest"),
        ("Exit code 1\n[elbowroom: 9 of 90 lines shown]\n", "Bash", "pytest"),
    ],
)
def test_summaries_and_recalled_text_are_left_alone(lead, tool, command):
    assert shrink(RUN, ref=REF).text != RUN
    assert shrink(lead + RUN, ref=REF, tool=tool, command=command).kind == UNCHANGED


def test_text_that_would_barely_shrink_is_left_alone():
    text = "\x1b[1mStock\x1b[0m\n" + "\n".join(ROWS)
    assert shrink(text, ref=REF, asked=False).text == text


def test_a_hosts_header_stays_and_lines_keep_their_numbers():
    text = "Chunk ID: 9f\nProcess exited with code 3\nOutput:\n" + RUN
    assert "Process exited with code 3" in shown_lines(check_promises(text).text, text)


def test_a_failure_in_unknown_words_does_not_read_as_success():
    text = RUN.replace("test_case_300 PASSED", "test_case_300 PASSED\nthe flux went sideways")
    short = check_promises(text, failed=True).text
    assert "FAILED" in short
    assert "the flux went sideways" in short


@pytest.mark.parametrize(
    ("noisy", "plain"),
    [
        ("\x1b[1;31mred\x1b[0m \x1b]8;;http://a\x07link\x1b]8;;\x07", "red link"),
        ("\ufeffa\r\nb\r\n", "a\r\nb\r\n"),
        ("row 1,5%\rrow 2,7%\rrow 3,9%\r", "row 1,5%\rrow 2,7%\rrow 3,9%\r"),
        ("Copying 1/3\rCopying 2/3\rCopying 3/3, done", "Copying 3/3, done"),
        ("  1% [=   ]\r 50% [==  ]\r100% [====]\nnext", "100% [====]\nnext"),
        ("error: disk full\r100% done", "error: disk full\r100% done"),
        ("N\x08NA\x08A", "NA"),
    ],
)
def test_terminal_noise_goes_and_messages_stay(noisy, plain):
    assert clean(noisy) == plain


def test_an_equal_output_points_at_the_one_in_view():
    shrunk = check_promises(
        CODE, command="cat steps.py", earlier=[Earlier("er_earlier", CODE, "read steps.py")]
    )
    assert "er_earlier" in shrunk.text
    assert "read steps.py" in shrunk.text
    assert len(shrunk.text) < 400


def test_a_close_output_shows_what_came_and_went():
    changed = [*ROWS[:40], "item 40 has moved to the annex", *ROWS[41:90], *ROWS[91:]]
    shrunk = check_promises("\n".join(changed), earlier=[Earlier("er_earlier", "\n".join(ROWS), "$ stock")])
    assert shrunk.text.split("\n")[1:] == [
        "[2 of its lines are gone]",
        f"[gone] {ROWS[40]}",
        f"[gone] {ROWS[90]}",
        "[lines 1-40: as its lines 1-40]",
        "item 40 has moved to the annex",
        "[lines 42-90: as its lines 42-90]",
        "[lines 91-146: as its lines 92-147]",
        *ROWS[-3:],
    ]


def test_changed_source_is_sent_whole_though_a_close_version_is_in_view():
    edited = CODE.replace("step_9(", "step_nine(")
    assert shrink(edited, ref=REF, command="cat a.py", earlier=[Earlier("er_1", CODE, "")]).text == edited


def test_a_repeat_does_not_dangle_after_a_fold(tmp_path):
    output, messages = "\n".join(ROWS), [{"role": "user", "content": "Count the stock."}]
    repeats = folds = 0
    with Engine(tmp_path / "store.db", budget=12_000, tokenizer="o200k") as engine:
        for turn in range(24):
            call = {
                "type": "tool_use",
                "id": f"t{turn}",
                "name": "Bash",
                "input": {"command": f"stock {turn}"},
            }
            result = {"type": "tool_result", "tool_use_id": f"t{turn}", "content": output}
            said = {"type": "text", "text": f"Turn {turn}. " + "I will count again. " * 120}
            messages += [
                {"role": "assistant", "content": [said, call]},
                {"role": "user", "content": [result]},
            ]
            fitted = engine.fit({"model": "claude-opus-4-5", "max_tokens": 100, "messages": messages})
            sent = json.dumps(fitted.request)
            folds += fitted.folded
            if "are the same as" in sent:
                repeats += 1
                assert json.dumps(output) in sent[: sent.index("are the same as")]
    assert repeats and folds


def test_a_compressor_that_fails_leaves_the_text(monkeypatch):
    monkeypatch.setattr(builds, "compress", lambda *_: 1 / 0)
    shrunk = shrink(RUN, ref=REF, command="pytest")
    assert shrunk.text == RUN
    assert "ZeroDivisionError" in shrunk.fault


def test_installed_compressors_run_first_and_a_broken_one_is_passed_over(tmp_path, monkeypatch):
    (tmp_path / "last_line.py").write_text(
        "def compress(text, *, query, tool, command):\n"
        "    return text.splitlines()[-1] if command == 'mine' else None\n"
    )
    (info := tmp_path / "last_line-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: last-line\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[elbowroom.compressors]\nlast = last_line:compress\nbroken = absent:f\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    extra = installed_compressors.__wrapped__()
    mine, other = (shrink(RUN, ref=REF, command=command, extra=extra) for command in ("mine", "pytest"))
    assert (mine.kind, other.kind) == ("last", "build")
    assert mine.text.startswith("[elbowroom") and mine.text.endswith("]\n600 passed in 3.1s")
    assert "broken" in mine.fault


def test_too_many_lines_are_sieved(monkeypatch):
    monkeypatch.setattr(excerpt, "MAX_LINES", 500)
    text = RUN.replace("test_case_300 PASSED", "test_case_300 FAILED")
    shrunk = check_promises(text, query="What about test_case_77?")
    shown = "\n".join(shown_lines(shrunk.text, text))
    assert shrunk.kind == "sieve"
    assert all(fact in shown for fact in ("test_case_300 FAILED", "test_case_77 ", "600 passed"))


@pytest.mark.parametrize("character", ["a", " ", "\n", "\r", "[", "<", "\x1b", "漢"])
def test_a_long_run_of_one_character_shrinks(character):
    assert len(check_promises(character * 500_000).text) < 20_000


def test_past_the_limit_the_refusal_names_it(monkeypatch):
    monkeypatch.setattr(compress, "MAX_CHARS", 5_000)
    with pytest.raises(BadInput, match="limit for compression is 5,000"):
        shrink(RUN, ref=REF)


def test_the_result_is_the_same_in_every_process():
    program = (
        "import glob, hashlib; from elbowroom.compress import shrink\n"
        "for name in sorted(glob.glob('tests/compress/outputs/*')):\n"
        "    text = open(name, encoding='utf-8').read()\n"
        "    print(hashlib.sha256(shrink(text, ref='r', query='why so slow').text.encode()).hexdigest())"
    )
    first, second = (
        subprocess.check_output([sys.executable, "-c", program], env={**os.environ, "PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first and first == second
