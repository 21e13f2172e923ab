"""Unified diffs: changes before context, and a change that is repeated all over only a few times."""

import re
from collections import Counter, defaultdict
from itertools import groupby

from elbowroom.compress.excerpt import Excerpt, Scores, around, complete, gap_marker, merge
from elbowroom.compress.job import Draft, Job, weight
from elbowroom.compress.relevance import relevance
from elbowroom.compress.source import DEFINITION

KIND = "diff"
HUNK = re.compile(r"^@@ -\d{1,9}(?:,(\d{1,9}))? \+\d{1,9}(?:,(\d{1,9}))? @@", re.MULTILINE)

_GENERATED = re.compile(r"(?:[.-]lock(?:\.json|\.yaml)?|go\.sum|\.min\.(?:js|css)|\.map)(?:\s|$)")
_WORD = re.compile(r"\w+|[^\w\s]")
_EXAMPLES = 2
_EXACT_IN_PASSING = 30_000


class _Patch:
    """Which lines are files' headers, hunks' headers, changes and context, and what each stands under."""

    def __init__(self, lines: list[str]) -> None:
        self.lines = lines
        self.parents = [-1] * len(lines)
        self.changes: dict[int, list[int]] = {}  # by the file's header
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
        return index

    def blocks(self) -> list[list[int]]:
        """Runs of changed lines, but for those in generated files."""
        return [
            [index for _, index in run]
            for file, changes in self.changes.items()
            if file < 0 or not _GENERATED.search(self.lines[file])
            for _, run in groupby(enumerate(changes), key=lambda pair: pair[1] - pair[0])
        ]


def _substitution(old: str, new: str) -> tuple[str, str] | None:
    """The one word that changed between two lines, if that is all."""
    before, after = _WORD.findall(old[1:500]), _WORD.findall(new[1:500])
    pairs = {pair for pair in zip(before, after, strict=False) if pair[0] != pair[1]}
    return pairs.pop() if len(pairs) == 1 and old[1:].replace(*next(iter(pairs))) == new[1:] else None


def _repeated(lines: list[str], blocks: list[list[int]]) -> tuple[set[int], list[str]]:
    """The lines of substitutions that were already shown, and a note on each."""
    places = defaultdict(list)
    for block in blocks:
        half = len(block) // 2
        for old, new in zip(block[:half], block[half:], strict=False):
            if lines[old][0] + lines[new][0] == "-+" and (pair := _substitution(lines[old], lines[new])):
                places[pair].append((old, new))
    common = {pair: found[_EXAMPLES:] for pair, found in places.items() if len(found) > _EXAMPLES + 2}
    notes = [
        f"[{len(found):,} more lines change only {old[:80]} to {new[:80]}]"
        for (old, new), found in common.items()
    ]
    return {index for found in common.values() for pair in found for index in pair}, notes[:20]


def _scores(patch: _Patch, blocks: list[list[int]], repeats: set[int]) -> Scores:
    scores: Scores = {file: 0.75 / (1 + rank / 30) for rank, file in enumerate(patch.changes) if file >= 0}
    merge(scores, {index: 0.5 / (1 + rank / 20) for rank, index in enumerate(patch.other)})
    merge(scores, dict.fromkeys(patch.other[-2:], 0.6))
    for block in blocks:
        novel = [index for index in block if index not in repeats]
        for index in novel:
            code = patch.lines[index][1:300]
            is_remark = not code.strip() or code.lstrip().startswith(("#", "//", "*", "/*"))
            worth = (0.1 if is_remark else 0.2) + 0.2 / (1 + len(novel) / 4)
            scores[index] = worth + 0.15 * (not is_remark and bool(DEFINITION.match(code)))
    return scores


def compress(lines: list[str], job: Job) -> Draft:
    patch = _Patch(lines)
    blocks = patch.blocks()
    is_moderate = job.in_passing and job.size <= min(_EXACT_IN_PASSING, job.ceiling)
    if is_moderate and sum(map(len, blocks)) == sum(map(len, patch.changes.values())):
        return complete(KIND, lines)
    repeats, closing = (set(), []) if is_moderate else _repeated(lines, blocks)
    scores = _scores(patch, blocks, repeats)
    changes_fit = job.fits_complete("\n".join([lines[index] for index in scores]))
    if job.in_passing:
        changed = {index: 0.3 for block in blocks for index in block if index not in repeats}
        near = (index + step for index in changed for step in (range(-3, 4) if is_moderate else (-1, 1)))
        merge(scores, {index: 0.05 for index in near if index in patch.context})
    matches = relevance(job.query, lines, patch.parents)
    novel = {index: score for index, score in matches.items() if index not in repeats}
    merge(scores, around(novel, len(lines), 0.88), 1.1)

    def gap(first: int, last: int) -> str:
        if last - first < 8 and patch.context.issuperset(range(first, last + 1)):
            return f"[{last - first + 1} unchanged]"
        return gap_marker(first + job.first_line, last + job.first_line)

    excerpt = Excerpt(lines, job, patch.parents, line_chars=1_000, gap=gap)
    excerpt.spent = sum(map(weight, closing))
    roomy = int(1.25 * job.ceiling) if job.max_chars is None and not job.asked else job.ceiling
    excerpt.reserve({i: novel[i] for i in novel.keys() - patch.context}, 0.3 * matches.room(job))
    excerpt.take(scores, roomy if changes_fit and not job.asked else matches.room(job), least=0.01)
    notes = {}
    for file, changes in patch.changes.items():
        if file in excerpt.kept and not excerpt.kept.keys() >= set(changes):
            signs = Counter(lines[index][0] for index in changes)
            notes[file] = f"[+{signs['+']} -{signs['-']} in all]"
    return excerpt.draft(KIND, notes, closing)
