import pytest
from hypothesis import given
from hypothesis import strategies as st

from elbowroom.audit import markdown
from elbowroom.audit.markdown import parse_document


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("plain words", "plain words"),
        ('"quoted: yes"', "quoted: yes"),
        (">\n  one\n  two", "one two\n"),
        ("|-\n  one\n  two", "one\ntwo"),
        ("Use when: asked", "Use when: asked"),
        ("*bold* move", "*bold* move"),
        ('say "x": \\y', 'say "x": \\y'),
        ("kept # dropped", "kept"),
        ("yes", "yes"),
        ("12", "12"),
        ("中文：描述", "中文：描述"),
        ("~", ""),
        ("[a, b]", ""),
    ],
)
@pytest.mark.parametrize("save", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_values_are_read_as_the_client_reads_them(written, read, save):
    document = parse_document(save(f"---\ndescription: {written}\ntools: [Read, Grep]\n---\nBody"))
    assert (document.text("description"), document.texts("tools")) == (read, ["Read", "Grep"])
    assert (document.body, document.problem) == ("Body", "")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("a: 'it's'", "line 2"),
        ("a: one\ntwo", "line"),
        ('a: "one\ntwo"', "indentation"),
        ("- a\n- b", "key: value"),
        ("a:\n " + "[" * 60, "nested deeper"),
        ("a: " + "x" * 200_000, "longer than the limit"),
    ],
    ids=range(6),
)
def test_broken_front_matter_gives_no_fields_and_keeps_the_body(source, cause):
    document = parse_document(f"---\n{source}\n---\nBody")
    assert (document.fields, document.body) == ({}, "Body")
    assert cause in document.problem


def test_front_matter_ends_at_the_first_three_dashes_or_is_text():
    assert parse_document("---\na: x --- y\nb: 1\n---\n")[:2] == ({"a": "x"}, "y\nb: 1\n---\n")
    assert parse_document("---\na: 1\n").body == "---\na: 1\n"


def test_the_second_try_is_more_timid_with_crlf():
    text = "---\ndescription: [draft] tidy\n---\n"
    assert parse_document(text).text("description") == "[draft] tidy"
    assert "is ignored" in parse_document(text.replace("\n", "\r\n")).problem


def test_aliases_are_not_expanded():
    levels = "".join(f"k{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(40))
    document = parse_document(f"---\nk0: &a0 x\n{levels}---\n")
    assert (document.texts("k1"), document.texts("k40")) == (["x"] * 9, [])


@given(st.text("-:\n\r\t '\"[]{}&*!|>#%@?,a1\\\0\x85中\ud800", max_size=40))
def test_any_text_parses(source):
    text = f"---\n{source}\n---\nBody"
    assert text.endswith(parse_document(text).body)


def test_only_comments_that_open_a_block_are_removed():
    kept = "b <!-- inline -->\n\n```\n<!-- fenced -->\n```\n\n- item\n  <!-- listed -->"
    assert markdown.without_comments(f"a\n\n<!-- one\ntwo -->\n\n{kept}") == f"a\n\n{kept}"


def test_imports_are_found_in_running_text_only():
    text = "@a.md, **@b.md** me@c.md `@d.md` @e\\ f.md#part\n\n    @g.md\n\n```\n@h.md\n```\n- @i.md."
    assert markdown.imports(text) == ["a.md", "b.md", "e f.md", "i.md"]
    assert markdown.possible_imports(text) >= set(markdown.imports(text))
