"""Indented text: accessibility snapshots, YAML, XML, dependency trees. A kept line brings those above it."""

import math
from collections import Counter, defaultdict

from elbowroom._base.patterns import pattern
from elbowroom.compress.excerpt import Excerpt, Scores, around, complete, ends, merge, with_descendants
from elbowroom.compress.job import Draft, Job, weight
from elbowroom.compress.relevance import relevance
from elbowroom.compress.signals import reports_trouble

_INDENT = " \t│├└─┬|`+\\\xa0"
_DRAWING = " │├└─┬\xa0"
_EXACT_UNASKED = 16_000
_OUTLINE_LINES = 200
_ROLE = pattern(
    r"\s*- '?(?:link|button|generic|heading|list(?:item)?|text(?:box)?|cell|row|img|paragraph|/url)\b"
    r"|\s*uid=\w+ "
)
_NODE = pattern(r"\s*(?:[│├└|`+]|- |<|\"|[}\]]|[\w./()-]{1,60}(?: [\w-]{1,20}){0,2}(?::(?: |$)| +=|\t))")
_WRAPPER = pattern(
    r"\s*- (?:generic|listitem|list|paragraph|group|rowgroup|cell|code|emphasis|strong)(?: \[ref=\w+\])?:?"
)
_STATIC_REF = pattern(
    r"^( *- (?:generic|listitem|paragraph|code|emphasis|strong|cell|term|definition)"
    r"(?: \"[^\n]*\")?) \[ref=\w+\](?=:|$)"
)
_CONTROL = pattern(
    r"\s*- '?(?:heading|button|textbox|searchbox|combobox|checkbox|alert\w*|dialog|status|tab)\b"
)


def is_snapshot(sample: list[str]) -> bool:
    return sum(bool(_ROLE.match(line)) for line in sample) > 0.5 * len(sample)


def recognises(sample: list[str]) -> bool:
    nested = [line for line in sample if line[:1] in _INDENT and _NODE.match(line)]
    is_markup = all(line.lstrip().startswith("<") for line in nested)  # whose few deeper lines matter most
    return len(nested) > 0.35 * len(sample) and (is_markup or len(set(map(_depth, sample))) > 1)


def _depth(line: str) -> int:
    text = line.lstrip(_INDENT)
    return len(line) - len(text) + text.startswith("- ")


def _key(line: str) -> str:
    """A line's indentation and first word."""
    text = line.lstrip(_INDENT + "-")
    return line[: len(line) - len(text) + len(text[:80].partition(":")[0].partition(" =")[0])]


def _parents(lines: list[str]) -> list[int]:
    parents: list[int] = []
    above: list[tuple[int, int]] = []
    opening = _key(lines[0])
    for index, line in enumerate(lines):
        # Records may follow each other at one depth, each starting with the same key.
        depth = -1 if line.startswith(opening) and _key(line) == opening else _depth(line)
        line = line.strip(_INDENT)
        while above and above[-1][0] >= depth and line:
            above.pop()
        parents.append(above[-1][1] if above else -1)
        if line:
            above.append((depth, index))
    return parents


def _without_repeats(lines: list[str]) -> Draft:
    """Where the lines after a key are those after its first use, a note says so."""
    rows: list[str] = []
    firsts: dict[str, int] = {}
    is_shown = [False] * len(lines)
    index = 0
    while index < len(lines):
        name = _key(lines[index]).lstrip(_INDENT + "-")
        first = firsts.setdefault(name, index)
        rows.append(lines[index])
        is_shown[index] = True
        index, length = index + 1, 0
        while (
            index + length < len(lines)
            and is_shown[first + 1 + length]
            and lines[first + 1 + length] == lines[index + length]
        ):
            length += 1
        note = f'[{length} lines as after the first "{name}"]'
        if name and length > 1 and weight("".join(lines[index : index + length])) > 1.5 * len(note):
            rows.append(note)
            index += length
    return Draft("tree", "\n".join(rows), "nothing left out; a note stands for lines that were already shown")


def _undrawn(lines: list[str]) -> str:
    """Drawn branches cost more tokens than the names beside them."""
    names = [line.lstrip(_DRAWING) for line in lines]
    widths = [len(line) - len(name) for line, name in zip(lines, names, strict=True)]
    level = math.gcd(*widths) or 1
    return "\n".join(" " * (width // level) + name for width, name in zip(widths, names, strict=True))


def _without_wrappers(lines: list[str], parents: list[int]) -> str:
    """A snapshot's every name, text and address, and the reference of whatever can be acted on."""
    rows: list[str] = []
    depths: list[int] = []
    for line, parent in zip(lines, parents, strict=True):
        depth, is_wrapper = depths[parent] if parent >= 0 else 0, bool(_WRAPPER.fullmatch(line))
        depths.append(depth + (not is_wrapper))
        text = _STATIC_REF.sub(r"\1", line) if len(line) < 1_000 else line
        text = text.lstrip().removeprefix("- ")
        if text.startswith(("link ", "button ", "'link ")):
            text = text.replace(" [cursor=pointer]", "")
        if text.startswith("/url: ") and rows:
            rows[-1] += text[5:]
        elif not is_wrapper:
            rows.append(" " * depth + text.removeprefix("text: "))
    return "\n".join(rows)


def _shape(lines: list[str], parents: list[int]) -> Scores:
    """Outer lines before inner ones, and little for a line that has been seen before."""
    scores: Scores = {}
    levels: list[int] = []
    counts = Counter(lines)
    for index, (line, parent) in enumerate(zip(lines, parents, strict=True)):
        levels.append(levels[parent] + 1 if parent >= 0 else 0)
        worth = 0.3 if _CONTROL.match(line) else 0.05 + 0.2 / (1 + levels[index])
        scores[index] = worth / counts[line] ** 0.3
    return scores


def _outline(lines: list[str], parents: list[int]) -> list[list[int]]:
    """The lines of each level, the outermost first."""
    levels: list[int] = []
    outline: dict[int, list[int]] = defaultdict(list)
    for index, parent in enumerate(parents):
        levels.append(levels[parent] + 1 if parent >= 0 else 0)
        if lines[index].strip(_INDENT):
            outline[levels[index]].append(index)
    return [outline[level] for level in sorted(outline)]


def _rare_values(lines: list[str]) -> Scores:
    """Lines such as `phase: Pending` where most others of that key agree on something else."""
    counts = Counter(lines)
    keys: Counter[str] = Counter()
    commonest: dict[str, int] = {}
    for line, count in counts.items():
        key = line.partition(":")[0]
        keys[key] += count
        commonest[key] = max(commonest.get(key, 0), count)
    scores: Scores = {}
    for index, line in enumerate(lines):
        key = line.partition(":")[0]
        if counts[line] * 6 <= commonest[key] and commonest[key] > 0.6 * keys[key] and key.strip(_INDENT):
            scores[index] = 0.5 / counts[line] ** 0.3
    return scores


def _with_names(scores: Scores, lines: list[str], parents: list[int]) -> Scores:
    """A record's name is often a nephew of the line that matters, as `metadata.name` is to `status`."""
    names: dict[int, int] = {}
    for index, line in enumerate(lines):
        if line.lstrip(' -"').startswith(("name:", "Name:", 'name":', "id:", "Id:", 'id":')):
            parent = parents[index]
            for holder in (parent, parents[parent] if parent >= 0 else -1):
                names.setdefault(holder, index)
    found: Scores = {}
    for index in [index for index, score in scores.items() if score > 0.35]:
        holder = index
        for _ in range(12):
            if (holder := parents[holder]) < 0:
                break
            if holder in names:
                found[names[holder]] = max(found.get(names[holder], 0), 0.98 * scores[index])
    return found


def compress(lines: list[str], job: Job, snapshot: bool = False) -> Draft:
    kind, parents = "snapshot" if snapshot else "tree", _parents(lines)
    whole = complete(kind, lines)
    if snapshot and job.may_fit_complete:
        whole = Draft(
            kind, _without_wrappers(lines, parents), "every name, text and control, without empty wrappers"
        )
    elif not job.asked and job.size > _EXACT_UNASKED and job.may_fit_complete:
        brief = _without_repeats(lines)
        whole = brief if weight(brief.body) < 0.75 * job.size else whole
        if not job.in_passing and any(mark in lines[len(lines) // 2] for mark in "├└"):
            whole = Draft(kind, _undrawn(lines), "every line shown, with spaces for the tree's branches")
    if job.fits_complete(whole.body):
        return whole
    scores = _shape(lines, parents)
    merge(scores, ends(len(lines), 3, 3, 0.5))
    merge(scores, _rare_values(lines))
    merge(scores, around(reports_trouble(lines), len(lines), 0.7), 0.65)
    matches = relevance(job.query, lines, parents)
    merge(scores, around(matches, len(lines), 0.8) | with_descendants(matches, parents), 1.1)
    merge(scores, _with_names(scores, lines, parents))
    excerpt = Excerpt(lines, job, parents)
    for level in () if job.asked else _outline(lines, parents):
        if len(level) > _OUTLINE_LINES or not excerpt.take_together(level, 0.5 * job.room):
            break
    excerpt.fill(scores, matches)
    return excerpt.draft(kind)
