"""Search results. Each kept line of code is exact; only its file's name may move up to a heading."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from elbowroom._base.patterns import pattern
from elbowroom.compress.excerpt import Excerpt, Scores, complete, ends, gap_marker, merge, raise_to, tally
from elbowroom.compress.job import Draft, Job, weight
from elbowroom.compress.relevance import relevance
from elbowroom.compress.source import DEFINITION

KIND = "search"

_WITH_PATH = 5
_NUMBERED = pattern(r"((?:[A-Za-z]:)?[^:\s][^:]{0,400}):(?=\d{1,9}:)")
_UNNUMBERED = pattern(r"((?:[A-Za-z]:)?[^:\s]{0,400}[./][^:\s]{1,80}):(?!//)")
_NUMBER = pattern(r"[0-9]+([:-])")
_CONTEXT = pattern(r"[^:\s]{1,400}?\.\w{1,8}-\d{1,9}-|--$")
_REMARK = pattern(r"\d+:(?:\d+:)? (?:error|warning|note|fatal|[A-Z]{1,5}\d{3,4})|\d+:\d+: \S")


def recognises(sample: list[str], is_search_command: bool) -> bool:
    """A compiler's remarks have the same form as matches, so without the command's word they are left out."""
    matches = context = 0
    for line in sample:
        if found := _NUMBERED.match(line) or (is_search_command and _UNNUMBERED.match(line)):
            is_path = is_search_command or (" " not in found[1] and "." in found[1])
            matches += is_path and (is_search_command or not _REMARK.match(line, found.end()))
        else:
            context += bool(_CONTEXT.match(line))
    return matches > 0 and matches + context > 0.7 * len(sample)


def _files(lines: list[str]) -> list[str]:
    """The file of each line, or nothing. A line of context takes its file from the match beside it."""
    files = []
    for line in lines:
        found = _NUMBERED.match(line) or _UNNUMBERED.match(line)
        files.append(found[1] if found and not _CONTEXT.match(found[1]) else "")
    for order in (range(len(lines)), range(len(lines) - 1, -1, -1)):
        current = ""
        for index in order:
            if (
                current
                and lines[index].startswith(f"{current}-")
                and not _is_match(lines[index], files[index])
            ):
                files[index] = current
            current = files[index] or current
    return files


def _is_match(line: str, file: str) -> bool:
    return bool(file) and line[len(file) : len(file) + 1] == ":"


def _without_file(line: str, file: str) -> str:
    rest = line[len(file) + 1 :]
    is_numbered = file and (number := _NUMBER.match(rest)) and number[1] == line[len(file)]
    return rest if is_numbered else line[len(file) :]


def _under_files(excerpt: Excerpt, files: list[str], job: Job) -> Iterator[str]:
    following, current = 0, ""
    for index in [*sorted(excerpt.kept), len(files)]:
        if index > following:
            yield gap_marker(following + job.first_line, index - 1 + job.first_line)
        if index < len(files):
            if files[index] not in ("", current):
                yield f"{files[index]}:"
            yield excerpt.kept[index]
            current = files[index]
        following = index + 1


def _reads_as_grouped(line: str) -> bool:
    """Whether a line that is shown as it is would be taken for a file's name, or for a match under one."""
    return line != "--" and bool(line.startswith((":", "-")) or _NUMBER.match(line) or _is_heading(line))


def _is_heading(line: str) -> bool:
    return line.endswith(":") and line.count(":") == 1 + (line[1:3] == ":\\")


def _grouped(lines: list[str], files: list[str]) -> str:
    if any(_reads_as_grouped(f"{file}." if file else line) for line, file in zip(lines, files, strict=True)):
        return "\n".join(lines)
    rows, current = [], ""
    for line, file, following in zip(lines, files, [*files[1:], ""], strict=True):
        if file and (file in (current, following) or _is_heading(line)):
            if file != current:
                rows.append(f"{file}:")
            current = file
            rows.append(_without_file(line, file))
        else:
            current = current if line == "--" else ""
            rows.append(line)
    return "\n".join(rows)


def _variety(lines: list[str], files: list[str]) -> Scores:
    """Definitions first, then a few matches of each file, and little for a text that was already seen."""
    scores: Scores = {}
    met: Counter[str] = Counter()
    texts = set()
    for index, (line, file) in enumerate(zip(lines, files, strict=True)):
        if not file:
            scores[index] = 0.5 / (1 + met[""] / 4) * (line != "--")
            met[""] += line != "--"
        elif _is_match(line, file):
            code = line[len(file) + 1 : len(file) + 300].lstrip("0123456789").removeprefix(":").strip()
            worth = 0.3 if DEFINITION.match(code) else 0.2
            scores[index] = worth / (1 + met[file] / 4) / (3 if code in texts else 1)
            met[file] += 1
            texts.add(code)
    return scores


def compress(lines: list[str], job: Job) -> Draft:
    files = _files(lines)
    if job.may_fit_complete and job.fits_complete(body := _grouped(lines, files)):
        is_denser = job.is_worthwhile(weight(whole := "\n".join(lines)), weight(body), is_complete=True)
        if is_denser or not job.fits_complete(whole):
            return Draft(KIND, body, "every match shown, under its file's name", is_complete=True)
        return complete(KIND, lines)
    scores = _variety(lines, files)
    matches = relevance(job.query, lines)
    merge(scores, matches, 1.1)
    merge(scores, ends(len(lines), 1, 2, 0.5))
    for index, score in list(matches.items())[:40]:
        for step in (-1, 1):
            near, level = index + step, score
            while 0 <= near < len(lines) and files[near] == files[index] and level > 0.1:
                level *= (
                    0.5
                    if _is_match(lines[near], files[near]) and _is_match(lines[near - step], files[near])
                    else 0.88
                )
                raise_to(scores, near, level)
                near += step
    counts = Counter(file for line, file in zip(lines, files, strict=True) if _is_match(line, file))
    most = ", ".join(f"{file[-80:]} ×{count}" for file, count in counts.most_common(job.room // 1_000))
    closing = [f"[{counts.total():,} matches in {len(counts):,} files{most and '; most in '}{most}]"]
    # The best matches keep their paths, to be copied whole. For the rest a path would take half the room.
    best = {index for index, score in islice(matches.items(), _WITH_PATH) if score > 0.5}
    named = ["" if index in best else file for index, file in enumerate(files)]
    excerpt = Excerpt(list(map(_without_file, lines, named)), job, line_chars=260)
    excerpt.overheads = dict(enumerate(named))
    excerpt.spent = weight(closing[0])
    excerpt.fill(scores, matches)
    body = "\n".join([*_under_files(excerpt, named, job), *closing, *tally(lines, job)])
    return Draft(KIND, body, f"{len(excerpt.kept):,} of {len(lines):,} lines shown, under their files' names")
