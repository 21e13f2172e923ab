"""The manual's Python examples run, its commands parse, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from elbowroom.cli import COMMANDS
from elbowroom.cli.dispatch import parser_for

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")])


def blocks(page, *languages):
    tokens = MarkdownIt().parse(page.read_text(encoding="utf-8"))
    return [token.content for token in tokens if token.type == "fence" and token.info in languages]


def commands(page):
    for block in blocks(page, "sh", "bash", "console"):
        for line in block.replace("\\\n", " ").splitlines():
            for found in re.findall(r"(?:^|^\$ |\| )elbowroom ([^|<>#]+)", line):
                yield shlex.split(found)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def named(pages):
    return [pytest.param(page, id=page.name) for page in pages]


@pytest.mark.parametrize("page", named(page for page in PAGES if blocks(page, "python")))
def test_python_examples_run(page, tmp_path):
    script = tmp_path / "example.py"
    script.write_text("\n".join(blocks(page, "python")), encoding="utf-8")
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", named(page for page in PAGES if any(commands(page))))
def test_commands_parse(page):
    for arguments in commands(page):
        assert parser_for(arguments[0], COMMANDS).parse_args(arguments).run_command


@pytest.mark.parametrize("page", named(PAGES))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(
        r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")
    ):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"


def test_both_readmes_list_every_page_and_agree_on_commands_and_figures():
    english, chinese = (ROOT / "README.md", ROOT / "README.zh-CN.md")
    texts = [page.read_text(encoding="utf-8") for page in (english, chinese)]
    assert all(f"docs/{page.name}" in text for page in ROOT.glob("docs/*.md") for text in texts)
    assert list(commands(english)) == list(commands(chinese))
    figures = [re.findall(r"\d[\d.]*%", text) for text in texts]
    assert figures[0] == figures[1] != []


@pytest.mark.parametrize("page", named(sorted(ROOT.glob("README*.md"))))
def test_the_readmes_digest_is_a_real_one(page):
    example = [sys.executable, "-X", "utf8", ROOT / "examples" / "small_digest.py"]
    [shown] = blocks(page, "text")
    assert shown in subprocess.run(example, capture_output=True, encoding="utf-8", check=True).stdout
