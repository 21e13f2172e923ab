"""HTML: the page's text with its headings, lists, tables and links, then passages chosen as for prose."""

import re
from itertools import pairwise

from elbowroom._base.patterns import pattern
from elbowroom.compress import prose
from elbowroom.compress.excerpt import complete
from elbowroom.compress.job import Draft, Job

KIND = "html"

_EXACT_UNASKED = 12_000
_OPENING = pattern(r"<!doctype html|<html[\s>]|<body[\s>]", re.IGNORECASE)
_TEMPLATE_TAG = pattern(r"\{\{[ #\w.]|\{%|<%|<\?php|@(?:model|foreach|if|Model|Html)\b| th:\w+=|<#\w")
_QUOTING = pattern(r"<(script|style|pre|code)\b.*?(?:</\1>|\Z)", re.DOTALL)
_TEMPLATE_CHARS = 200_000
_PREAMBLE = pattern(r"\s*(?:$|HTTP/|[\w-]+: |% Total|Dload|\d+ +\d)")
_COMMON_TAG = pattern(r"</(?:div|p|a|li|span|td|h[1-6])>")
# A tag cannot hold `<`, so a tag that never closes costs no more than the distance to the next one.
_TAG = pattern(r"<(?:(/?)([a-zA-Z][\w:-]{0,40}+)([^<>]*+)>|!--|[!?][^<>]*+>)")
_ATTRIBUTE = pattern(r"""(?<![\w-])([a-z-]{1,20})=(?:"([^"]*)"|'([^']*)'|([^\s"']+))""")
_UNSEEN = {name: pattern(f"</{name}", re.IGNORECASE) for name in ("script", "style", "svg", "template")}
_BLOCKS = frozenset(
    """address article aside blockquote body br button caption dd details div dl dt fieldset figcaption figure
    footer form h1 h2 h3 h4 h5 h6 head header hr li main nav ol option p pre section summary table title tr
    ul""".split()  # noqa: SIM905
)
_LEADS = {"li": "- ", "title": "# ", "dt": "###### "} | {f"h{n}": "#" * n + " " for n in range(1, 7)}


def recognises(text: str) -> bool:
    head = text[:4_000]
    opening = _OPENING.search(head)
    # A test's report or a program may quote a page, and then the text around it is what matters.
    if opening and all(map(_PREAMBLE.match, head[: opening.start()].partition("<")[0].split("\n"))):
        return True
    return head.lstrip().startswith("<") and len(_COMMON_TAG.findall(head)) > 10


def is_template(text: str) -> bool:
    """Whether it holds a template's tags outside of scripts and quoted code. It is then source code."""
    if not _TEMPLATE_TAG.search(text):
        return False
    return bool(_TEMPLATE_TAG.search(_QUOTING.sub("", text[:_TEMPLATE_CHARS])))


def _attributes(source: str) -> dict[str, str]:
    return {name: "".join(values) for name, *values in _ATTRIBUTE.findall(source[:4_000])}


class _Reader:
    def __init__(self, with_every_link: bool) -> None:
        self.blocks: list[str] = []
        self._with_every_link = with_every_link
        self._parts: list[str] = []
        self._links: list[tuple[int, str]] = []
        self._lead = self._href = ""
        self._in_pre = self._in_row = False

    def read(self, page: str) -> None:
        position = 0
        while tag := _TAG.search(page, position):
            self._parts.append(page[position : tag.start()])
            position, name = tag.end(), (tag[2] or "").lower()
            if tag[0] == "<!--":
                end = page.find("-->", position)
                position = end + 3 if end >= 0 else len(page)
            elif name in _UNSEEN and not tag[1] and not tag[3].endswith("/"):
                closing = _UNSEEN[name].search(page, position)
                position = closing.start() if closing else len(page)
            elif name in _BLOCKS:
                self._boundary(name, bool(tag[1]))
            elif name == "a" and tag[1] and self._href:
                self._links.append((len(self._parts), self._href))
                self._parts.append("")
                self._href = ""
            elif not tag[1]:
                self._open(name, tag[3])
        self._parts.append(page[position:])
        self._flush()

    def _open(self, name: str, source: str) -> None:
        if name == "a":
            href = _attributes(source).get("href", "")
            self._href = "" if href.startswith(("#", "javascript:", "data:")) else href
        elif name in ("td", "th"):
            self._parts.append(" | ")
        elif name == "img" and (alt := _attributes(source).get("alt")):
            self._parts.append(f" {alt} ")
        elif name in ("input", "select", "textarea"):
            found = _attributes(source)
            facts = (
                f" {key}={found[key][:80]}"
                for key in ("type", "name", "value", "placeholder")
                if key in found
            )
            self._parts.append(f" [{name}{''.join(facts)}] ")
        elif name == "meta" and (found := _attributes(source)).get("name") == "description":
            self._parts.append(found.get("content", ""))

    def _boundary(self, name: str, is_closing: bool) -> None:
        if self._in_pre and name != "pre":
            self._parts.append("\n" if name == "br" or is_closing else "")
        elif self._in_row and name not in ("tr", "table") and len(self._parts) < 100:
            self._parts.append(" ")
        else:
            self._flush()
            self._lead = "" if is_closing else _LEADS.get(name, self._lead)
            self._in_pre, self._in_row = (name == wanted and not is_closing for wanted in ("pre", "tr"))

    def _flush(self) -> None:
        from html import unescape  # its table of entities is too slow for every hook to load

        parts = self._parts
        # A link that stands by itself is what its line is for. One in running text is rarely wanted.
        if self._links and (
            self._with_every_link or (len(self._links) == 1 and len("".join(parts).split()) < 9)
        ):
            for place, href in self._links:
                parts[place] = f" <{href}>" if self._with_every_link or "#" not in href else ""
        text = unescape("".join(parts))
        text = (
            text.strip("\n") if self._in_pre else " ".join(text.split()).removesuffix("¶").removeprefix("| ")
        )
        if text.strip():
            self.blocks.append(self._lead + text)
            self._lead = ""
        self._parts, self._links = [], []


def compress(lines: list[str], job: Job) -> Draft:
    if not job.asked and job.size <= min(_EXACT_UNASKED, job.ceiling):
        return complete(KIND, lines)  # whoever fetches a small page may be checking its markup
    reader = _Reader(
        with_every_link=bool(re.search(r"(?i)link|url|href|download|链接|リンク|링크", job.query))
    )
    reader.read("\n".join(lines))
    body = "\n".join(reader.blocks)
    if len(body) < min(200, job.size // 100):  # an application's shell: whatever it holds is in its scripts
        return prose.compress(lines, job)
    if job.fits_complete(body):
        return Draft(KIND, body, "all of the page's text, without markup, scripts and styles")
    passages = [
        block[start:end]
        for block in reader.blocks
        for start, end in pairwise([*prose.pieces(block, 0, len(block)), len(block)])
    ]
    excerpt = prose.choose(passages, job)
    body = "\n".join(excerpt.rows())
    return Draft(KIND, body, f"{len(excerpt.kept):,} of {len(passages):,} passages of the page's text shown")
