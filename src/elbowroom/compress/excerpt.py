"""Choose the best lines that fit the room, and show them in order with every gap marked."""

import heapq
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence

from elbowroom.compress.job import Draft, Job, weight
from elbowroom.compress.relevance import Matches, plain, terms_of, wants_count

Scores = dict[int, float]

_GAP_WEIGHT = 26
_MAX_MISFITS = 25
_END_LINES = 10
_WINDOW_CHARS = 160
_MAX_SPREAD = 40
_SAMPLE_SCORE = 0.13
_FAINTEST_MATCH = 0.1


def raise_to(scores: Scores, index: int, score: float) -> None:
    if score > scores.get(index, 0):
        scores[index] = score


def merge(scores: Scores, more: Mapping[int, float], factor: float = 1.0) -> None:
    """Two reasons to keep a line count for a little more than the better of them."""
    for index, score in more.items():
        new, old = score * factor, scores.get(index, 0)
        scores[index] = new + 0.25 * old if new > old else old + 0.25 * new


def ends(count: int, head: int, tail: int, score: float) -> Scores:
    """The first and last lines, the outermost of them scoring highest."""
    scores = {count - 1 - n: score / (1 + n / 4) for n in range(min(tail, count))}
    return scores | {n: score / (1 + n / 4) for n in range(min(head, count))}


def evenly(count: int, samples: int, score: float) -> Scores:
    return dict.fromkeys(range(0, count, max(count // samples, 1)), score)


def around(matches: Mapping[int, float], count: int, decay: float) -> Scores:
    """The matches, and less and less of the best ones' scores for their neighbours."""
    scores = dict(matches)
    for index in heapq.nlargest(_MAX_SPREAD, matches, key=matches.__getitem__):
        for step, rate in ((1, decay), (-1, decay**1.5)):
            near, level = index + step, matches[index] * rate
            while 0 <= near < count and level > 0.05:
                raise_to(scores, near, level)
                near, level = near + step, level * rate
    return scores


def with_descendants(matches: Mapping[int, float], parents: Sequence[int]) -> Scores:
    """The matches, and what stands under the best of them, the nearest first."""
    scores = dict(matches)
    for index in heapq.nlargest(_MAX_SPREAD, matches, key=matches.__getitem__):
        for below in range(index + 1, min(index + 300, len(parents))):
            if parents[below] < index:
                break
            raise_to(scores, below, 0.9 * matches[index] / (1 + (below - index) / 30))
    return scores


def clip(line: str, limit: int, query: str = "") -> str:
    """A long line's two ends, and the places where it holds the query's rarest words."""
    if len(line) <= limit + 60:
        return line
    spans = [(0, limit * 2 // 3), (len(line) - limit // 3, len(line))]
    lowered = plain(line)
    present = [(lowered.count(t.text) / t.weight, t.text) for t in terms_of(query) if t.text in lowered]
    for _, text in sorted(present)[:4]:
        at = min(lowered.find(text), len(line))
        spans.append((max(at - _WINDOW_CHARS // 2, 0), at + _WINDOW_CHARS))
    pieces, shown = [], 0
    for start, end in sorted(spans):
        if start > shown + 40:
            pieces.append(f"[… {start - shown:,} characters omitted …]")
            shown = start
        pieces.append(line[shown:end])
        shown = max(shown, end)
    return "".join(pieces)


def gap_marker(first: int, last: int) -> str:
    return f"[line {first} omitted]" if first == last else f"[lines {first}-{last} omitted]"


def counted_gap(first: int, last: int) -> str:
    """For entries that are not the original's lines."""
    return f"[{last - first + 1:,} omitted]"


def tally(lines: Sequence[str], job: Job) -> list[str]:
    """For a question of how many, which an excerpt cannot answer: how many lines hold each of its words."""
    if not job.asked or not wants_count(job.query):
        return []
    lowered = list(map(plain, lines))
    counts = {term.text: sum(term.text in line for line in lowered) for term in terms_of(job.query)[:8]}
    parts = [f'"{text}" {count:,}' for text, count in counts.items() if count]
    return [f"[of all lines, these many hold: {', '.join(parts)}]"] if parts else []


class Excerpt:
    """A growing choice of lines. A line brings its headings, which `parents` gives (-1 for none)."""

    def __init__(
        self,
        lines: Sequence[str],
        job: Job,
        parents: Sequence[int] | None = None,
        line_chars: int = 500,
        gap: Callable[[int, int], str] | None = None,
    ) -> None:
        self.lines = lines
        self.kept: dict[int, str] = {}
        self.spent = 0
        self.reserved: Container[int] = ()  # lines of records, which are taken together or not at all
        self._briefs: dict[int, int] = {}  # for a line that stands for a whole record, where that ends
        self.overheads: Mapping[int, str] = {}  # a legend that a line needs, paid for by the first to need it
        self._last_brief = -1
        self._paid = {""}
        self._gap = gap or (lambda first, last: gap_marker(first + job.first_line, last + job.first_line))
        self._job = job
        self.parents = parents
        self._line_chars = min(line_chars, max(job.ceiling // 3, 40))

    def take_ending(self) -> None:
        """Of a failed call, whatever it printed. The reason tends to come last, in words of any kind."""
        if self._job.failed:
            self.take(ends(len(self.lines), 0, _END_LINES, 0.5), self.spent + self._job.room // 6)

    def form(self, index: int, score: float) -> str:
        """The line as it would be shown. One that matters may be longer."""
        limit = self._line_chars * (3 if score >= 0.6 and self._job.ceiling > 9 * self._line_chars else 1)
        return clip(self.lines[index], limit, self._job.query)

    def _legend_cost(self, legend: str) -> int:
        """A record is no use without its keys, so a long legend must not keep every record out."""
        size = weight(legend)
        return min(size, self._job.room // 3) if self._job.max_chars is None and size < 6_000 else size

    def more(self, room: float) -> float:
        """The limit that allows this much more to be spent."""
        return min(self.spent + room, self._job.ceiling)

    def pay(self, cost: int, room: float) -> bool:
        if self.spent + cost > room:
            return False
        self.spent += cost
        return True

    def _add(self, new: dict[int, str], room: float) -> bool:
        kept = self.kept
        if parents := self.parents:
            for index in list(new):
                while (index := parents[index]) >= 0 and index not in kept and index not in new:
                    new[index] = self.form(index, 0)
        legends = {self.overheads.get(i, "") for i in new} - self._paid if self.overheads else set()
        cost = sum(map(weight, new.values())) + sum(map(self._legend_cost, legends))
        for i in new:
            if i in kept:
                cost -= weight(kept[i])
            else:
                cost += _GAP_WEIGHT * (1 - (i - 1 in kept or i - 1 in new) - (i + 1 in kept))
        if not self.pay(cost, room):
            return False
        kept.update(new)
        self._paid |= legends
        return True

    def take_together(self, indexes: Sequence[int], room: float) -> bool:
        """Add all of these lines, or none."""
        new = {i: self.form(i, 1) for i in indexes if i not in self.kept or i in self._briefs}
        if new and not self._add(new, room):
            return False
        for index in new:
            self._briefs.pop(index, None)
        return True

    def take_in_order(self, indexes: Iterable[int], room: float) -> None:
        """Add lines until one does not fit, so that those shown have no gap between them."""
        for index in indexes:
            if not self.take_together([index], room):
                break

    def take_in_brief(self, record: range, brief: str, room: float) -> bool:
        """Add one line in place of a record's lines."""
        if record.start in self.kept:
            return True
        if len(record) == 1:
            return self.take_together(record, room)
        first, last = record.start + self._job.first_line, record[-1] + self._job.first_line
        text = f"{clip(brief, self._line_chars)} [lines {first}-{last} in brief]"
        follows = self._briefs.get(self._last_brief) == record.start
        if not self._add({record.start: text}, room):
            return False
        self.spent -= _GAP_WEIGHT * follows
        self._briefs[record.start], self._last_brief = record.stop, record.start
        return True

    def take(self, scores: Mapping[int, float], room: float, least: float = 0.0) -> None:
        """Add the lines that score above `least`, best first, while the total stays within `room`."""
        kept, misfits = self.kept, 0
        candidates = sorted([index for index, score in scores.items() if score > least and index not in kept])
        for index in sorted(candidates, key=scores.__getitem__, reverse=True):
            if misfits > _MAX_MISFITS:
                break
            if index in kept or index in self.reserved:
                continue
            if not self._add({index: self.form(index, scores[index])}, room):
                misfits += 1

    def reserve(self, matches: Mapping[int, float], room: float) -> None:
        """A common word scores low wherever it stands, yet its lines are the likeliest to answer."""
        if self._job.asked:
            self.take(matches, self.more(room), least=_FAINTEST_MATCH)

    def fill(self, scores: Mapping[int, float], matches: Matches) -> None:
        """Take the best lines. Mere samples need not use up the room."""
        room = matches.room(self._job)
        self.take_ending()
        self.take(scores, 0.6 * room, least=_SAMPLE_SCORE)
        self.reserve(matches, min(0.25 * room, room - self.spent))
        self.take(scores, room, least=_SAMPLE_SCORE)
        self.take(scores, 0.6 * room if self._job.asked else room, least=0.001)

    def rows(self, notes: Mapping[int, str] | None = None) -> Iterator[str]:
        """The kept lines and the gaps' markers. A gap that is smaller than its marker is filled."""
        following = 0
        for index in [*sorted(self.kept), len(self.lines)]:
            skipped = self.lines[following : min(index, following + 4)]
            if len(skipped) < 4 and sum(map(len, skipped)) <= (0 if self.overheads else _GAP_WEIGHT):
                self.kept.update(enumerate(skipped, following))
                yield from skipped
            else:
                yield self._gap(following, index - 1)
            if index < len(self.lines):
                yield self.kept[index]
                if notes and index in notes:
                    yield notes[index]
            following = self._briefs.get(index, index + 1)

    def draft(self, kind: str, notes: Mapping[int, str] | None = None, closing: Sequence[str] = ()) -> Draft:
        body = "\n".join([*self.rows(notes), *closing, *tally(self.lines, self._job)])
        return Draft(kind, body, f"{len(self.kept):,} of {len(self.lines):,} lines shown")


def complete(kind: str, lines: Sequence[str]) -> Draft:
    """Every line. This is shorter than the original only when that held terminal noise."""
    return Draft(kind, "\n".join(lines), "every line shown, without terminal codes", drops_only_noise=True)


def both_ends(text: str, limit: int) -> str:
    """At most `limit` characters from the start and end, cut between lines where there are any."""
    half = max(limit - 70, 0) // 2
    head, tail = text[:half], text[len(text) - half :]
    head_end, tail_start = head.rfind("\n"), tail.find("\n")
    if head_end >= half // 2 and 0 <= tail_start <= half // 2:
        head, tail = head[:head_end], tail[tail_start + 1 :]
        marker = gap_marker(head.count("\n") + 2, text.count("\n") - tail.count("\n"))
        return f"{head}\n{marker}\n{tail}"
    return f"{head}[… {len(text) - 2 * half:,} characters omitted …]{tail}"


MAX_LINES = 1_000_000

_TROUBLE = ("FATAL", "ERROR", "FAIL", "panic", "Traceback", "Exception", "Error", "error", "fail", "WARN")
_HITS_A_WORD = 12


def needs_sifting(text: str) -> bool:
    lines = text.count("\n")
    return lines > MAX_LINES or (lines > MAX_LINES // 20 and len(text) < 4 * lines)


def _starts_of(word: str, text: str) -> Iterator[int]:
    """Where the first lines that hold the word start, and the last."""
    position = 0
    for _ in range(_HITS_A_WORD):
        if (at := text.find(word, position)) < 0:
            return
        yield text.rfind("\n", 0, at) + 1
        position = text.find("\n", at) + 1
    yield text.rfind("\n", 0, text.rfind(word)) + 1


def _wanted(text: str, query: str) -> Iterator[int]:
    """The starts of lines, the most wanted first."""
    head, tail = 0, len(text)
    for _ in range(_END_LINES):
        yield (tail := text.rfind("\n", 0, max(tail - 1, 0)) + 1)
        yield head
        head = (text.find("\n", head) + 1) % len(text)
    strongest = sorted(terms_of(query), key=lambda term: -term.weight)[:12]
    forms = dict.fromkeys(form(term.text) for term in strongest for form in (str, str.capitalize, str.upper))
    for word in sorted([*forms, *_TROUBLE], key=text.count):
        yield from _starts_of(word, text)


def sift(text: str, job: Job) -> Draft:
    """For too many lines to weigh each: both ends, and lines with a rare term or a word of trouble."""
    text = text if text.endswith("\n") else f"{text}\n"
    kept: dict[int, str] = {}
    left = job.room
    for start in _wanted(text, job.query):
        if start not in kept:
            line = clip(text[start : text.find("\n", start)], 400, job.query)
            if (cost := weight(line) + 30) <= left:
                kept[start], left = line, left - cost
    rows, position, number = [], 0, job.first_line
    for start in [*sorted(kept), len(text)]:
        if skipped := text.count("\n", position, start):
            rows.append(gap_marker(number, number + skipped - 1))
        if start in kept:
            rows.append(kept[start])
        position, number = text.find("\n", start) + 1, number + skipped + 1
    return Draft("sieve", "\n".join(rows), f"{len(kept):,} of {text.count(chr(10)):,} lines shown")
