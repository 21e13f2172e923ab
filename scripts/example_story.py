"""The script of the bundled example: five requests to a coding agent, and the steps that it takes."""

INLINE = "markdown_it/rules_inline"
BLOCK = "markdown_it/rules_block"
CORE = "markdown_it/rules_core"
ALL_TESTS = "python -m pytest -v"

BASELINE_TESTS = """import pytest

from markdown_it import MarkdownIt

WRAPPERS = {"plain": "{}", "heading": "## {}", "quote": "> {}", "bullet": "- {}", "ordered": "1. {}"}
SPANS = {
    "emphasis": ("*soft*", "<em>soft</em>"),
    "strong": ("**loud**", "<strong>loud</strong>"),
    "code": ("`a == b`", "<code>a == b</code>"),
    "link": ("[docs](/docs)", '<a href="/docs">docs</a>'),
    "image": ("![logo](a.png)", 'alt="logo"'),
    "entity": ("&copy;", "©"),
    "escape": (r"\\*literal\\*", "*literal*"),
    "autolink": ("<https://example.com>", ">https://example.com</a>"),
    "equals": ("x ==y== z", "x ==y== z"),
}


@pytest.mark.parametrize("preset", ["commonmark", "js-default"])
@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("span", SPANS)
def test_span_renders(preset, wrapper, span):
    source, expected = SPANS[span]
    assert expected in MarkdownIt(preset).render(WRAPPERS[wrapper].format(source))
"""

MARK_RULE = '''# ==marked text==
from __future__ import annotations

from .state_inline import Delimiter, StateInline


def tokenize(state: StateInline, silent: bool) -> bool:
    """Insert each pair of markers as a text token, and add it to the delimiter list."""
    if silent or state.src[state.pos] != "=":
        return False
    scanned = state.scanDelims(state.pos, True)
    if scanned.length != 2:
        return False
    state.push("text", "", 0).content = "=="
    position = len(state.tokens) - 1
    state.delimiters.append(
        Delimiter(ord("="), 0, position, -1, scanned.can_open, scanned.can_close)
    )
    state.pos += scanned.length
    return True


def _pair_markers(state: StateInline, delimiters: list[Delimiter]) -> None:
    for opener in delimiters:
        if opener.marker != ord("=") or opener.end == -1:
            continue
        ends = ((opener, "mark_open", 1), (delimiters[opener.end], "mark_close", -1))
        for delimiter, kind, nesting in ends:
            token = state.tokens[delimiter.token]
            token.type, token.tag, token.nesting = kind, "mark", nesting
            token.markup, token.content = "==", ""


def postProcess(state: StateInline) -> None:
    _pair_markers(state, state.delimiters)
'''

MARK_TESTS = """import pytest

from markdown_it import MarkdownIt

CASES = {
    "simple": ("==key==", "<mark>key</mark>"),
    "nested": ("==a *b*==", "<mark>a <em>b</em></mark>"),
    "spaced": ("a == b == c", "a == b == c"),
    "unclosed": ("==open", "==open"),
    "in_link": ("[==new==](/n)", '<a href="/n"><mark>new</mark></a>'),
}


@pytest.mark.parametrize("case", CASES)
def test_mark(case):
    source, expected = CASES[case]
    assert MarkdownIt("js-default", {"marked_text": True}).renderInline(source) == expected
"""

HEADING_RULE = '''"""Give every heading an id, so that it can be linked to."""

import re

from .state_core import StateCore

NOT_IN_SLUG = re.compile(r"[^a-z0-9]+")


def make_slug(title: str) -> str:
    return NOT_IN_SLUG.sub("-", title.lower()).strip("-") or "section"


def heading_ids(state: StateCore) -> None:
    if not state.md.options.get("heading_ids", False):
        return
    for token, content in zip(state.tokens, state.tokens[1:]):
        if token.type == "heading_open":
            words = [c.content for c in content.children or [] if c.type in ("text", "code_inline")]
            token.attrSet("id", make_slug("".join(words)))
'''

HEADING_TESTS = """import re

import pytest

from markdown_it import MarkdownIt

CASES = {
    "atx": ("# Getting started", ["getting-started"]),
    "setext": ("Install it\\n===", ["install-it"]),
    "markup": ("# The `render` *method*", ["the-render-method"]),
    "twice": ("# Usage\\n# Usage", ["usage", "usage-2"]),
    "chinese": ("# 快速开始", ["快速开始"]),
}


@pytest.mark.parametrize("case", CASES)
def test_heading_ids(case):
    source, expected = CASES[case]
    page = MarkdownIt("commonmark", {"heading_ids": True}).render(source)
    assert re.findall(r'id="([^"]*)"', page) == expected
"""

GUIDE = "# Guide\n\n" + "".join(
    f"## Step {n}\n\nRun `step{n}` and *check* the [log](/logs/{n}).\n\n- first\n- second\n\n"
    for n in range(1, 4)
)


def tell(agent):
    for task in (_survey, _marked_text, _heading_ids, _token_dump, _rename):
        task(agent)


def _survey(agent):
    agent.user(
        "We are going to extend this Markdown parser. Two rules for the whole job: every new feature is off "
        "by default, and no new dependencies. Start by learning the layout and pin today's output with tests."
    )
    agent.say("I'll look at the layout first.")
    agent.bash("git ls-files | xargs wc -l")
    agent.read("markdown_it/main.py", "markdown_it/ruler.py", "markdown_it/renderer.py")
    agent.bash("grep -rn 'def ' markdown_it --include='*.py' | sort")
    agent.say("Rules live in three chains: core, block and inline. Now tests that pin the output.")
    agent.write("tests/test_baseline.py", BASELINE_TESTS)
    agent.bash(ALL_TESTS)
    agent.bash("git add -A && git commit -m 'Pin the output of inline spans'")
    agent.answer("Each rule is a function in a chain, and presets pick the rules. 90 tests pin the output.")


def _marked_text(agent):
    agent.user("Add ==marked text== that renders as a mark element. It has to work inside link labels too.")
    agent.say("Strikethrough is the closest rule, so I'll see how it is wired.")
    agent.bash("grep -rn -i strikethrough markdown_it | sort")
    agent.read(f"{INLINE}/strikethrough.py", f"{INLINE}/state_inline.py", f"{INLINE}/balance_pairs.py")
    agent.read("markdown_it/parser_inline.py", f"{INLINE}/__init__.py", "markdown_it/utils.py")
    agent.write(f"{INLINE}/mark.py", MARK_RULE)
    agent.edit(
        f"{INLINE}/__init__.py",
        "from . import emphasis, strikethrough",
        "from . import emphasis, mark, strikethrough",
    )
    for step in ("tokenize", "postProcess"):
        line = f'    ("emphasis", rules_inline.emphasis.{step}),'
        agent.edit("markdown_it/parser_inline.py", line, f'    ("mark", rules_inline.mark.{step}),\n{line}')
    agent.write("tests/test_mark.py", MARK_TESTS)
    agent.bash(ALL_TESTS, fails=True)
    agent.say("Two faults. First, js-default enables every rule, so the feature needs its own option.")
    guard = '    if silent or state.src[state.pos] != "=":'
    option = '    if not state.md.options.get("marked_text", False):\n        return False\n'
    agent.edit(f"{INLINE}/mark.py", guard, option + guard)
    line = "    strikethrough_single_tilde: NotRequired[bool]"
    field = '    marked_text: NotRequired[bool]\n    """Render ``==text==`` as a mark element."""\n'
    agent.edit("markdown_it/utils.py", line, field + line)
    agent.bash(ALL_TESTS, fails=True)
    agent.say("The link case remains. I'll check where a label's delimiters go.")
    agent.read(f"{INLINE}/link.py", f"{INLINE}/emphasis.py")
    agent.say("A link keeps its own list in tokens_meta, which I never visit.")
    line = "    _pair_markers(state, state.delimiters)\n"
    nested = (
        "    for meta in state.tokens_meta:\n"
        '        if meta and "delimiters" in meta:\n'
        '            _pair_markers(state, meta["delimiters"])\n'
    )
    agent.edit(f"{INLINE}/mark.py", line, line + nested)
    agent.bash(ALL_TESTS)
    agent.bash("git add -A && git diff --cached && git commit -m 'Add marked text'")
    agent.answer("Marked text works, in links too. I decided on an option, marked_text, off by default.")


def _heading_ids(agent):
    agent.user(
        "Next, ids on headings, for our table of contents. Repeated titles get -2, -3 and so on. "
        "Half of our pages are in Chinese, so do not strip other scripts."
    )
    agent.bash("grep -rn -A3 -B3 'heading' markdown_it --include='*.py'")
    agent.read(f"{BLOCK}/heading.py", f"{BLOCK}/lheading.py", f"{BLOCK}/state_block.py")
    agent.say("Two block rules make headings, so one core rule after inline parsing covers both.")
    agent.read("markdown_it/parser_core.py", f"{CORE}/text_join.py", "markdown_it/token.py")
    agent.write(f"{CORE}/heading_ids.py", HEADING_RULE)
    line = "from .rules_core.state_core import StateCore"
    agent.edit("markdown_it/parser_core.py", line, f"from .rules_core.heading_ids import heading_ids\n{line}")
    line = '    ("text_join", text_join),'
    agent.edit("markdown_it/parser_core.py", line, f'{line}\n    ("heading_ids", heading_ids),')
    line = "    marked_text: NotRequired[bool]"
    field = '    heading_ids: NotRequired[bool]\n    """Give every heading an id."""\n'
    agent.edit("markdown_it/utils.py", line, field + line)
    agent.write("tests/test_heading_ids.py", HEADING_TESTS)
    agent.bash(ALL_TESTS, fails=True)
    agent.say("No ids at all: the commonmark preset lists its core rules by name.")
    agent.read("markdown_it/presets/commonmark.py", "markdown_it/presets/__init__.py")
    agent.edit(
        "markdown_it/presets/commonmark.py", '"inline", "text_join"', '"inline", "text_join", "heading_ids"'
    )
    agent.bash(ALL_TESTS, fails=True)
    agent.say("Repeats and Chinese still fail. I'll see whether a helper for other scripts exists.")
    agent.read("markdown_it/common/utils.py")
    rule = f"{CORE}/heading_ids.py"
    agent.edit(rule, 'NOT_IN_SLUG = re.compile(r"[^a-z0-9]+")', 'NOT_IN_SLUG = re.compile(r"[\\W_]+")')
    line = "    for token, content in zip(state.tokens, state.tokens[1:]):"
    agent.edit(rule, line, f"    times_used: dict[str, int] = {{}}\n{line}")
    agent.edit(
        rule,
        '            token.attrSet("id", make_slug("".join(words)))',
        '            slug = make_slug("".join(words))\n'
        "            count = times_used[slug] = times_used.get(slug, 0) + 1\n"
        '            token.attrSet("id", slug if count == 1 else f"{slug}-{count}")',
    )
    agent.bash(ALL_TESTS)
    agent.bash("git add -A && git commit -m 'Add heading ids' && git log --stat -3")
    agent.answer("Headings get ids under the heading_ids option. Repeats are numbered and Chinese is kept.")


def _token_dump(agent):
    agent.user(
        "Give the command line a --tokens flag that prints the token stream as JSON. Then use it to tell me "
        "why paragraphs in tight lists have no p tags. Do not change the list rule."
    )
    cli = "markdown_it/cli/parse.py"
    agent.read(cli, "markdown_it/tree.py")
    agent.edit(cli, "import io\nimport os\n", "import io\nimport json\nimport os\n")
    line = '    parser.add_argument("-v", "--version", action="version", version=version_str)'
    flag = '    parser.add_argument("--tokens", action="store_true", help="print tokens as JSON")\n'
    agent.edit(cli, line, flag + line)
    agent.edit(
        cli,
        "    if namespace.filenames:\n        _use_utf8(sys.stdout)",
        "    if namespace.tokens:\n"
        "        for filename in namespace.filenames:\n"
        '            with open(filename, encoding="utf-8-sig") as source:\n'
        "                print(json.dumps(md.parse(source.read()), indent=1))\n"
        "    elif namespace.filenames:\n        _use_utf8(sys.stdout)",
    )
    agent.write("tests/guide.md", GUIDE)
    dump = "python -m markdown_it.cli.parse --tokens tests/guide.md"
    agent.bash(dump, fails=True)
    agent.say("Tokens need as_dict before they can be serialised.")
    agent.edit(
        cli,
        "                print(json.dumps(md.parse(source.read()), indent=1))",
        "                tokens = [token.as_dict() for token in md.parse(source.read())]\n"
        "            print(json.dumps(tokens, indent=1))",
    )
    agent.bash(dump)
    agent.say("The paragraph tokens are there, with hidden set. I'll find who sets it.")
    agent.bash("grep -rn -B4 -A4 'hidden' markdown_it --include='*.py'")
    agent.read(f"{BLOCK}/list.py", f"{BLOCK}/paragraph.py", "markdown_it/parser_block.py")
    agent.bash(ALL_TESTS)
    agent.bash("git add -A && git commit -m 'Print the token stream on request'")
    agent.answer("--tokens works. markTightParagraphs hides those tokens, and renderToken skips hidden ones.")


def _rename(agent):
    agent.user(
        "Reviewers want the marked_text option called inline_marks. Rename it, then show me the whole diff."
    )
    for path, line in (
        (f"{INLINE}/mark.py", '    if not state.md.options.get("marked_text", False):'),
        ("markdown_it/utils.py", "    marked_text: NotRequired[bool]"),
    ):
        agent.edit(path, line, line.replace("marked_text", "inline_marks"))
    agent.bash(ALL_TESTS, fails=True)
    agent.say("The tests still pass the old name.")
    line = 'MarkdownIt("js-default", {"marked_text": True}).renderInline(source)'
    agent.edit("tests/test_mark.py", line, line.replace("marked_text", "inline_marks"))
    agent.bash("grep -rn marked_text markdown_it tests || echo 'none left'")
    agent.bash(ALL_TESTS)
    agent.bash("git commit -qam 'Rename the option to inline_marks' && git diff HEAD~4")
    agent.answer(
        "Renamed, and all 100 tests pass. All three features are off by default, with no new dependency."
    )
