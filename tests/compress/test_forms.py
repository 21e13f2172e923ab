"""A denser form loses nothing. Each reader here follows the manual, and shares no code with the writer."""

import random
import re

import pytest

from tests.compress.promises import check_promises
from tests.compress.test_kinds import diff, word

SEEDS = range(25)
ENDINGS = ["\n", "\r\n", "\r", "\x0c", "\x0b", "\x85", "\u2028"]


def complete_form(text, claim, **options):
    """The rows under a marker that makes this claim; None if the text was left whole."""
    short = check_promises(text, **options).text
    if short == text:
        return None
    marker, *rows = short.split("\n")
    assert claim in marker
    return rows


def random_table(chance):
    def column():
        values = chance.choice(
            [
                lambda: str(chance.randrange(10 ** chance.randrange(1, 6))),
                lambda: word(chance.randrange(999)),
                lambda: chance.choice(["up", "two words", "-", "a, b", '"q"']),
            ]
        )
        return [values() if chance.random() > 0.2 else "" for _ in range(400)]

    columns = [[f"row-{n}" for n in range(400)], ["kept-in-the-eastern-warehouse"] * 400]
    columns += [column() for _ in range(chance.randrange(2, 5))]
    chance.shuffle(columns)
    return [[f"HEAD{n}" for n in range(len(columns))], *map(list, zip(*columns, strict=True))]


def read_table(rows):
    legend = re.fullmatch(r"# every row is (\S+): (.*), with the cells below in place of the stars", rows[0])
    assert rows[1].split("|") == [
        n for n, c in zip(*(part.split("|") for part in legend.groups()), strict=True) if c == "*"
    ]
    table = [legend[1].split("|")]
    for row in rows[2:]:
        cells = row.split("|")
        table.append([cells.pop(0) if cell == "*" else cell for cell in legend[2].split("|")])
        assert not cells
    return table


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("between", ["  ", " | ", " │ "])
def test_every_cell_of_a_table_keeps_its_column(seed, between):
    table = random_table(random.Random(seed))
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [between.join(map(str.ljust, row, widths)) for row in table]
    rows = complete_form(
        "\n".join(line.rstrip() if between == "  " else line for line in lines), "every row shown"
    )
    assert read_table(rows) == table


@pytest.mark.parametrize("seed", SEEDS)
def test_a_folder_that_is_named_once_reads_back(seed):
    chance, folder = random.Random(seed), "/var/lib/warehouse/exports"
    others = [f"{folder}/", f"{folder}/", f"{folder}/old/", f"{folder}/", f"{folder}-old/", f"/mnt{folder}/"]
    lines = [f"{chance.randrange(9_999)}\t{chance.choice(others)}{word(n)}.csv" for n in range(500)]
    legend, *rows = complete_form("\n".join(lines), "every row shown", command="du -a")
    assert [row.replace("…", legend.removeprefix("# … stands for ")) for row in rows] == lines
    assert complete_form("\n".join([*lines, "7\t…/x"]), "every row shown", command="du -a") is None


def test_a_title_stays_above_its_table():
    table = random_table(random.Random(0))
    lines = ["Stock of the eastern warehouse, as counted on the first of each month:"]
    lines += ["".join(cell.ljust(32) for cell in row).rstrip() for row in table]
    title, *rows = complete_form("\n".join(lines), "every row shown")
    assert title == lines[0] and read_table(rows) == table


def test_indentation_inside_a_cell_stays():
    lines = [f"{n:5} | always-the-same-long-value | {'  ' * (n % 3)}step" for n in range(400)]
    rows = complete_form("\n".join(lines), "every row shown")
    assert rows[1:4] == ["0|step", "1|  step", "2|    step"]


def read_search(rows):
    lines, file = [], ""
    for row in rows:
        if re.fullmatch(r"[^:]+:", row) and not re.match(r"\d+[:-]|[:-]", row):
            file = row[:-1]
        elif number := re.match(r"\d+([:-])", row):
            lines.append(file + number[1] + row)
        else:
            lines.append(file + row if row[:1] in ":-" and row != "--" else row)
    return lines


MATCHED = [
    "x = 1",
    "12:30 lunch",
    "7-up",
    "\tdef f():",
    "",
    "  ",
    "a.py:3:b",
    "ERROR no\r",
    "5%\r9%\r",
    "x\x0cy",
]


@pytest.mark.parametrize("seed", SEEDS)
def test_every_match_of_a_search_stays_exact(seed):
    chance, lines = random.Random(seed), []
    is_numbered = chance.random() < 0.7
    for n in range(120):
        path = f"services/checkout/internal/pricing/v-{n}-old/{word(n)}.py"
        for number in range(1, chance.randrange(2, 8)):
            sign = chance.choice(":::-") if is_numbered and number > 1 else ":"
            lines.append(f"{path}{sign}{f'{number}{sign}' if is_numbered else ''}{chance.choice(MATCHED)}")
    rows = complete_form("\n".join(lines), "every match shown", command="grep -r x .")
    assert read_search(rows) == lines


def read_listing(rows):
    lines = []
    for row in rows:
        folder, is_group, names = row.partition("/: ")
        lines += [f"{folder}/{name}" for name in names.split(" ")] if is_group else [row]
    return lines


@pytest.mark.parametrize("seed", SEEDS)
def test_every_name_of_a_listing_stays_exact(seed):
    chance = random.Random(seed)
    names = [lambda n: f"{word(n)}.py"] * 30 + [
        lambda n: f"my {n}.txt",
        lambda n: f"{n}\r",
        lambda n: f"é{n}/",
    ]
    lines = [f"./services/checkout/{word(n // 20)}/{chance.choice(names)(n)}" for n in range(700)]
    assert read_listing(complete_form("\n".join(lines), "every name shown", command="find .")) == lines


def read_tree(rows):
    lines = []
    for row in rows:
        if note := re.fullmatch(r'\[(\d+) lines as after the first "(.*)"\]', row):
            first = next(at for at, line in enumerate(lines) if line.lstrip(" -").split(":")[0] == note[2])
            lines += lines[first + 1 : first + 1 + int(note[1])]
        else:
            lines.append(row)
    return lines


@pytest.mark.parametrize("seed", SEEDS)
def test_yaml_keeps_every_value_and_every_missing_key(seed):
    chance, lines = random.Random(seed), ["items:"]
    for n in range(80):
        lines += ["- metadata:", f"    name: {word(n)}"]
        for key in range(14):
            if n == 0 or chance.random() > 0.01:
                lines.append(
                    f"    setting{key}: {'odd' if n and chance.random() < 0.01 else 'the usual value'}"
                )
    assert read_tree(complete_form("\n".join(lines), "nothing left out")) == lines


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize(
    "command",
    [
        "cat a.csv",
        "cat data",
        "ssh box 'cat /etc/rates'",
        "kubectl exec web -- cat a.json",
        "git show HEAD:a.txt",
    ],
)
def test_a_printed_file_stays_exact(command, ending):
    for row in (
        '{{"row": {0}, "unit": "always the same one"}}',
        "{0:6}    always the same one    {0}%",
        "a/b/c/d/e/f/g/h/i/j/k/l/m/{0}",
    ):
        text = ending.join(map(row.format, range(800)))
        assert check_promises(text, tool="Bash", command=command).text == text


@pytest.mark.parametrize(
    "command", ["cat page.unheard", "docker exec web cat /app/page", "curl localhost/page", ""]
)
def test_a_template_stays_exact(command):
    rows = "".join(
        f'<div class="row">\n  <a href="/{n}">{{{{ items[{n}] }}}}</a>\n</div>\n' for n in range(400)
    )
    assert check_promises(f"<!DOCTYPE html>\n<html>\n{rows}</html>\n", command=command).kind == "unchanged"


@pytest.mark.parametrize("options", [{}, {"max_chars": 3_000}, {"query": "What changed in total?"}])
def test_a_change_of_line_endings_shows_in_a_diff(options):
    noise = "".join(
        diff(f"{word(n)}.py", [f"{word(n)} = 1"], [f"{word(n)} = 1", "x = 2"]) for n in range(150)
    )
    text = "\x1b[1m" + diff("a.py", ["total = 1\r"], ["total = 1"]) + noise
    assert "-total = 1\r\n+total = 1\n" in check_promises(text, command="git diff", **options).text


def test_a_run_with_mixed_line_endings_keeps_them():
    text = "".join(f"test_{n} PASSED\n" for n in range(400)) + "got: a\r\nwanted: a\n1 failed\n"
    assert "passing tests]\ngot: a\r\nwanted: a\n" in check_promises(text).text


def test_what_a_filter_picked_from_a_log_stays():
    text = "".join(
        f"2026-03-01 10:00:{n % 60:02} INFO served order {n} in the usual way\n" for n in range(300)
    )
    assert check_promises(text, command="./serve").kind == "log"
    for command in ("grep served app.log", "./serve | grep order", "tail -n 300 app.log"):
        assert check_promises(text, command=command).text == text
