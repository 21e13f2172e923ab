"""Source code. It stays exact, unless it cannot fit: then an outline stands for it."""

from itertools import pairwise

from elbowroom._base.patterns import pattern
from elbowroom.compress.excerpt import Excerpt, Scores, merge, raise_to
from elbowroom.compress.job import Draft, Job
from elbowroom.compress.relevance import relevance

KIND = "source"
_NUMBERED = pattern(r" {0,7}(\d{1,7})(?:\t|→|\| ?)")

DEFINITION = pattern(
    r"[ \t]{0,8}(?:(?:export|default|pub(?:\(\w+\))?|public|private|protected|internal|static|abstract|final"
    r"|async|unsafe|extern|declare|override|open|data|sealed|suspend) ){0,5}"
    r"(?:def|class|fn|func|fun|function\*?|interface|struct|enum|trait|impl|type|module|mod|namespace|object"
    r"|record|protocol|extension|sub|(?:describe|it|test)(?=\())[ <(]"
    r"|(?:export )?(?:const|let|var) [\w$]{1,80}[ :]|#{1,4} \S|[A-Z][A-Z\d_]{2,80} ?[:=]"
    r"|[ \t]{0,8}(?!(?:if|else|for|while|switch|catch|return|do|try|await|new|throw|go|defer)\b)"
    r"(?:[\w:<>\[\],*&?]{1,60} ){0,6}[*&]?[\w:~$]{1,80}\([^;\"'=]{0,200}\)[\w :<>\[\]|,.]{0,80}\{$"
)
_CODE = pattern(
    r"(?:[{(\[;]|\)[:,]|=>)$|^\s*(?:[})\]]+[,;)]*$|//|/\*|#include|@\w+|(?:import|package|use|return|def|class"
    r"|if|else|elif|for|while|const|let|var|func|fn|end|raise|self\.\w+)\b)|^\s*[\w.\[\]]+ :?= \S"
    r"|^\s+[\w.]+\(.*\)$"
)
_JSON_LINE = pattern(r'\s*(?:"|[][{}]{1,3},?$|-?[\d.]+,?$)')
_DECLARATION = pattern(
    r"\s*(?:(?:async )?def [\w.?!]+(?:\(|$)|class \w+(?:[(:]| [<{]|$)|from [\w.]+ import "
    r"|import (?:[{*\"(]|[\w.]+(?:$|[;,]| as| from))"
    r"|#include [<\"]|#define \w|(?:export|pub) [a-z]+ \w|func \S+|function\*? ?\w*\(|#!/"
    r"|#\s*ifn?def \w|sub \w+ ?[{(]|(?:use|package) [\w:.]+;|require ['\"])"
)
_COMMENT = pattern(r"\s*(?:# |#$|/?\*|//)")
_DECLARATION_LINES = 600


def recognises(sample: list[str]) -> bool:
    """Whether the lines are numbered as a file's, or read as a program's."""
    numbers = [int(found[1]) for line in sample if (found := _NUMBERED.match(line))]
    if sum(b == a + 1 for a, b in pairwise(numbers)) > 0.5 * len(sample):
        return True
    if sum(bool(_JSON_LINE.match(line)) for line in sample) > 0.9 * len(sample):
        return False
    code = [line for line in sample if not _COMMENT.match(line)]
    is_nested = sum(line[:1] in " \t" for line in code) > 0.15 * len(code)
    return is_nested and sum(bool(_CODE.search(line)) for line in code) > 0.45 * max(len(code), 5)


def declares_much(lines: list[str]) -> bool:
    """Weaker evidence, for code that is mostly comments. A build's log may quote as many declarations."""
    start = lines[:_DECLARATION_LINES]
    declarations = sum(bool(_DECLARATION.match(line)) for line in start)
    return declarations >= max(2, 0.01 * len(start)) and not any(line.startswith("```") for line in start)


def _definitions(lines: list[str], first_line: int) -> list[tuple[int, int, str]]:
    """The index, the number in the file and the text of each line that defines something."""
    found = []
    for index, line in enumerate(lines):
        numbered = _NUMBERED.match(line)
        code = line[numbered.end() :] if numbered else line
        if DEFINITION.match(code[:400].rstrip()):
            found.append((index, int(numbered[1]) if numbered else first_line + index, code.rstrip()))
    return found


def _depth(code: str) -> int:
    return len(code.expandtabs(4)) - len(code.expandtabs(4).lstrip())


def outline(text: str, first_line: int = 1, max_chars: int = 4_000) -> str:
    """The definitions, each after its line number. If they do not all fit, the outermost stay."""
    rows = [
        (_depth(code[:100]), number, code[:160])
        for _, number, code in _definitions(text.split("\n"), first_line)
    ]
    kept, left = [], max_chars
    for _, number, code in sorted(rows):
        row = f"{number}: {code}"
        left -= len(row) + 1
        if left < -1:
            break
        kept.append((number, row))
    return "\n".join(row for _, row in sorted(kept))


def compress(lines: list[str], job: Job) -> Draft:
    """For a file past a hard cap: its outline, the regions that the query names, and its start. All exact."""
    scores: Scores = {index: 0.6 / (1 + _depth(code[:100]) / 16) for index, _, code in _definitions(lines, 1)}
    for index, score in list(relevance(job.query, lines).items())[:8]:
        merge(
            scores,
            {
                near: score * 0.97 ** abs(near - index)
                for near in range(max(index - 8, 0), min(index + 30, len(lines)))
            },
        )
    for index in range(min(len(lines), job.ceiling // 8)):
        raise_to(scores, index, 0.2 / (1 + index / 1_000))
    excerpt = Excerpt(lines, job, line_chars=2_000)
    excerpt.take_ending()
    excerpt.take(scores, job.ceiling)
    draft = excerpt.draft(KIND)
    return draft._replace(extent=f"too large to show whole, so an outline: {draft.extent}")
