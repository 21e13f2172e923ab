"""Unified diffs: whole if they fit. Otherwise each change with its context, and the unusual ones first."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, repeat, takewhile

from elbowroom._base.patterns import pattern
from elbowroom.compress.excerpt import Excerpt, complete, merge
from elbowroom.compress.job import Draft, Job
from elbowroom.compress.relevance import Matches, relevance
from elbowroom.compress.source import DEFINITION

KIND = "diff"
HUNK = pattern(r"^@@ -\d{1,9}(?:,(\d{1,9}))? \+\d{1,9}(?:,(\d{1,9}))? @@", re.MULTILINE)

_GENERATED = pattern(r"(?:[.-]lock(?:\.json|\.yaml)?|go\.sum|\.min\.(?:js|css)|\.map)(?:\s|$)")
_WORD = pattern(r"\w+|[^\w\s]")
_CONTEXT_LINES = 3
_PIECE_LINES = 24
_HUNK_LINES = 32


class _Patch:
    """Which lines are files' headers, hunks' headers, changes and context, and what each stands under."""

    def __init__(self, lines: list[str]) -> None:
        self.lines = lines
        self.parents = [-1] * len(lines)
        self.changes: dict[int, list[int]] = {}  # by the file's header
        self.hunks: dict[int, range] = {}  # by the hunk's header
        self.context: set[int] = set()
        self.other: list[int] = []  # commit messages, renames, and whatever else was printed
        file = index = -1
        while (index := index + 1) < len(lines):
            line = lines[index]
            if hunk := HUNK.match(line):
                self.parents[index] = file
                index = self._read_hunk(index, int(hunk[1] or 1), int(hunk[2] or 1), file)
            elif line.startswith("diff ") or (line.startswith("+++ ") and self.changes.get(file, True)):
                file = index
                self.changes[file] = []
            elif line.strip() and not line.startswith(("index ", "--- ", "+++ ", "\\ ")):
                self.other.append(index)

    def _read_hunk(self, header: int, old: int, new: int, file: int) -> int:
        index, changes = header, self.changes.setdefault(file, [])
        while (old > 0 or new > 0) and index + 1 < len(self.lines) and self.lines[index + 1][:1] in " +-\\":
            index += 1
            sign = self.lines[index][:1] or " "
            old, new = old - (sign in " -"), new - (sign in " +")
            self.parents[index] = header
            if sign in "+-":
                changes.append(index)
            else:
                self.context.add(index)
        self.hunks[header] = range(header + 1, index + 1)
        return index

    def is_generated(self, file: int) -> bool:
        return file >= 0 and bool(_GENERATED.search(self.lines[file]))

    def body_of(self, file: int) -> range:
        """From the file's first hunk to the end of its last."""
        if not (changes := self.changes[file]):
            return range(0)
        end = changes[-1] + 1
        while end in self.context:
            end += 1
        return range(self.parents[changes[0]], end)

    def blocks(self) -> list[list[int]]:
        """Runs of changed lines, but for those in generated files."""
        return [
            [index for _, index in run]
            for file, changes in self.changes.items()
            if not self.is_generated(file)
            for _, run in groupby(enumerate(changes), key=lambda pair: pair[1] - pair[0])
        ]


def _substitution(old: str, new: str) -> tuple[str, str] | None:
    """The one word that changed between two lines, if that is all."""
    before, after = _WORD.findall(old[1:500]), _WORD.findall(new[1:500])
    pairs = {pair for pair in zip(before, after, strict=False) if pair[0] != pair[1]}
    return pairs.pop() if len(pairs) == 1 and old[1:].replace(*next(iter(pairs))) == new[1:] else None


def _likeness(lines: list[str], block: list[int]) -> tuple[object, object]:
    """A change's text, and what it has in common with the rest of a rename."""
    text = tuple(lines[index] for index in block)
    half = len(text) // 2
    if len(text) % 2 or any(old[0] + new[0] != "-+" for old, new in zip(text, text[half:], strict=False)):
        return text, text
    pairs = {_substitution(old, new) for old, new in zip(text, text[half:], strict=False)}
    return text, pairs.pop() if len(pairs) == 1 and None not in pairs else text


def _pieces(patch: _Patch, block: list[int]) -> Iterator[list[int]]:
    """A change's whole hunk. Of a long hunk, the change with its context, and a long change in parts."""
    hunk = patch.hunks[patch.parents[block[0]]]
    if len(hunk) <= _HUNK_LINES:
        yield list(hunk)
        return
    before = takewhile(patch.context.__contains__, range(block[0] - 1, block[0] - 1 - _CONTEXT_LINES, -1))
    after = takewhile(patch.context.__contains__, range(block[-1] + 1, block[-1] + 1 + _CONTEXT_LINES))
    whole = sorted([*before, *block, *after])
    parts = -(-len(block) // _PIECE_LINES)
    for part in range(parts):
        yield whole[part * len(whole) // parts : (part + 1) * len(whole) // parts]


def _ranked(patch: _Patch, matches: Matches) -> list[tuple[float, list[int]]]:
    lines, blocks = patch.lines, patch.blocks()
    likenesses = [_likeness(lines, block) for block in blocks]
    copies, kin = Counter(text for text, _ in likenesses), Counter(kind for _, kind in likenesses)
    met: Counter[object] = Counter()
    ranked = []
    for block, (text, kind) in zip(blocks, likenesses, strict=True):
        # Among many changes of one kind, the first and those with a text of their own say the most.
        novelty = 1 / (1 + met[text]) / (1 + (met[kind] > 0) * min(copies[text], 3)) / kin[kind] ** 0.1
        met.update({text, kind})
        for piece in _pieces(patch, block):
            changed = [index for index in piece if index not in patch.context]
            defines = any(DEFINITION.match(lines[index][1:300]) for index in changed)
            worth = 0.15 + 0.15 / (1 + len(block) / 4) + 0.1 * defines
            match = max(matches.get(index, 0) * (0.6 if index in patch.context else 1) for index in piece)
            match = max(match, 0.7 * matches.get(patch.parents[block[0]], 0))
            ranked.append(((worth + match) * novelty, piece))
    return sorted(ranked, key=lambda pair: -pair[0])


def is_nearly_all(lines: list[str]) -> bool:
    """Whether hunks make up the text, as when a formatter shows what it would change."""
    return sum(len(body) + 1 for body in _Patch(lines).hunks.values()) > 0.8 * len(lines)


def pieces_among(lines: list[str]) -> list[list[int]]:
    """The changes in a text that holds other things too, each with its context, hunk's header and file."""
    if not any(map(str.startswith, lines, repeat("@@ -"))):
        return []
    patch = _Patch(lines)
    pieces = []
    for _, piece in _ranked(patch, Matches()):
        hunk = patch.parents[piece[0]]
        pieces.append([index for index in (patch.parents[hunk], hunk) if index >= 0] + piece)
    return pieces


def compress(lines: list[str], job: Job) -> Draft:
    patch, whole = _Patch(lines), complete(KIND, lines)
    generated = {index for file in patch.changes if patch.is_generated(file) for index in patch.body_of(file)}
    if job.fits_complete(whole.body) and not job.is_worthwhile(
        job.size, job.size - sum(len(lines[i]) for i in generated)
    ):
        return whole
    excerpt = Excerpt(lines, job, patch.parents, line_chars=job.ceiling)
    rest = [index for index in range(len(lines)) if index not in generated]
    if not job.fits_complete("\n".join([lines[i] for i in rest])) or not excerpt.take_together(
        rest, job.ceiling
    ):
        room = 1.2 * job.room if job.asked else 2 * job.room
        room = min(room if job.max_chars is None or job.asked else job.ceiling, job.ceiling)
        excerpt = Excerpt(lines, job, patch.parents, line_chars=1_000)
        outline = {file: 1 / (1 + rank / 30) for rank, file in enumerate(patch.changes) if file >= 0}
        merge(outline, {index: 0.7 / (1 + rank / 20) for rank, index in enumerate(patch.other)})
        merge(outline, dict.fromkeys(patch.other[-2:], 0.8))
        matches = relevance(job.query, lines, patch.parents)
        merge(outline, {i: score for i, score in matches.items() if i in outline})
        excerpt.reserved = {index for body in patch.hunks.values() for index in body}
        excerpt.take_ending()
        excerpt.take(outline, excerpt.spent + 0.3 * room)
        for _, piece in _ranked(patch, matches):
            if excerpt.spent < room - _PIECE_LINES:
                excerpt.take_together(piece, 0.92 * room)
    notes = {}
    for file, changes in patch.changes.items():
        if file in excerpt.kept and not excerpt.kept.keys() >= set(changes):
            signs = Counter(lines[index][0] for index in changes)
            notes[file] = f"[+{signs['+']} -{signs['-']} in all]"
    unseen = sum(file >= 0 and file not in excerpt.kept for file in patch.changes)
    return excerpt.draft(KIND, notes, [f"[{unseen:,} more files are not shown]"] if unseen else [])
