"""What holds for every compression, for the property tests and the fuzzer."""

import re

from elbowroom.compress import UNCHANGED, shrink

REF = "er_0123456789abcdef"
PIECES = [
    *'\n\n\n\r\t ,;|:"[]{}<>+-#=\\\0\x08\x1b\ud800ßİ漢。é😀7',
    *(
        "\r\n",
        "  ",
        "\x1b[31m",
        "@@ -1 +1 @@",
        "diff --git a b",
        "+++ b",
        "a.py:7:",
        "a.py-7-",
        "--",
        "src/a/",
    ),
    *("ERROR ", "WARN ", "error: 'a_name' ", "FAILED ", "ok ", "7 passed", "  at f (a.js:7)", "12:00:07 "),
    *("<p>", "</p>", "<pre>", "<tr>", "<td>", "<a href=x>", "</a>", "<script>", "<!--", "&amp;", "&#7", "# "),
    *(
        "- link [ref=e7]:",
        "- /url: x",
        "name: ",
        "def f():",
        "The word is in the text. ",
        "largest ",
        "7.5ms",
    ),
]
_GAP = re.compile(r"\[lines? (\d+)(?:-(\d+))? omitted(?:: passing tests)?\]")
_BRIEF = re.compile(r"(.*) \[lines (\d+)-(\d+) in brief\]")


def check_promises(text, **options):
    shrunk = shrink(text, ref=REF, **options)
    cap = options.get("max_chars")
    assert shrunk.fault is None
    assert shrunk == shrink(text, ref=REF, **options)
    assert len(shrunk.text) <= min(len(text), cap or len(text))
    assert (shrunk.kind == UNCHANGED) == (shrunk.text == text)
    if shrunk.text != text and (cap or 99) >= 99:
        marker = shrunk.text.partition("\n")[0]
        assert marker.startswith("[elbowroom") and REF in marker
        assert ("FAILED" in marker) == options.get("failed", False)
    return shrunk


def with_paths(short):
    """A search's excerpt with each file's name put back before its lines."""
    rows, file = [], ""
    for row in short.split("\n"):
        if re.fullmatch(r"\S+\.\w+:", row):
            file = row[:-1]
        else:
            numbered = re.match(r"\d+([:-])", row)
            rows.append(file + numbered[1] + row if numbered else row)
    return "\n".join(rows)


def shown_lines(short, original):
    """The kept lines, after checking that they and the marked ranges cover the original in order."""
    lines, shown, position = original.removesuffix("\n").split("\n"), [], 0
    for row in short.split("\n")[1:]:
        if gap := _GAP.fullmatch(row):
            assert int(gap[1]) == position + 1
            position = int(gap[2] or gap[1])
        elif brief := _BRIEF.fullmatch(row):
            assert int(brief[2]) == position + 1 and brief[1].strip().startswith(lines[position].strip())
            position = int(brief[3])
        elif lines[position : position + 1] == [row]:
            shown.append(row)
            position += 1
        else:
            assert re.fullmatch(r"\[.*\]", row), f"neither line {position + 1} nor a note: {row}"
    assert position == len(lines)
    return shown
