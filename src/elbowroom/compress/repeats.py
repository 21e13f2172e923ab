"""An output that equals or resembles one still in view: a reference to that one, and the difference."""

from collections.abc import Sequence

from elbowroom.compress.contract import Earlier
from elbowroom.compress.job import Draft

KIND = "repeat"

_CANDIDATES = 12
_PROBES = 16
_LEAST_RUN_CHARS = 160
_CLOSING_LINES = 3  # always shown, because they say how the run ended
_GONE_CHARS = 600
_MAX_CHARS = 1_000_000


def _name(earlier: Earlier) -> str:
    label = " ".join(earlier.label[:400].split())[:100].replace("]", ")")
    return f"the output of `{label}` above ({earlier.ref})" if label else f"{earlier.ref} above"


def same(text: str, earlier: Sequence[Earlier]) -> Draft | None:
    for candidate in reversed(earlier):
        if candidate.text == text:
            ending = "\n".join(text[-300:].rstrip().split("\n")[-_CLOSING_LINES:])
            extent = f"all {len(text):,} characters are the same as {_name(candidate)}, which ends as below"
            return Draft(KIND, ending, extent)
    return None


def _difference(lines: list[str], old: list[str]) -> str:
    """One pass, following the earlier output for as long as it matches, so the time is linear."""
    first_at = {line: index for index, line in reversed(list(enumerate(old)))}
    rows, index, expected, end = [], 0, 0, max(len(lines) - _CLOSING_LINES, 0)
    while index < end:
        in_step = next((at for at in (expected, expected + 1) if old[at : at + 1] == [lines[index]]), None)
        start = first_at.get(lines[index], len(old)) if in_step is None else in_step
        length = 0
        while (
            index + length < end
            and start + length < len(old)
            and lines[index + length] == old[start + length]
        ):
            length += 1
        run = lines[index : index + max(length, 1)]
        if length and sum(map(len, run)) >= _LEAST_RUN_CHARS:
            rows.append(f"[lines {index + 1}-{index + length}: as its lines {start + 1}-{start + length}]")
        else:
            rows += run
        index, expected = index + len(run), start + length if length else expected
    present = set(lines)
    gone = [line for line in old if line not in present]
    if gone:
        listed = "".join(f"\n[gone] {line}" for line in gone) if sum(map(len, gone)) <= _GONE_CHARS else ""
        rows.insert(0, f"[{len(gone):,} of its lines are gone]{listed}")
    return "\n".join(rows + lines[end:])


def similar(text: str, earlier: Sequence[Earlier]) -> Draft | None:
    candidates = [
        found for found in earlier if len(text) / 2 < len(found.text) < min(2 * len(text), _MAX_CHARS)
    ]
    if not candidates:
        return None
    lines = text.removesuffix("\n").split("\n")
    probes = [line for line in lines[:: len(lines) // _PROBES + 1] if len(line) > 12]
    shared = {
        found: sum(probe in found.text for probe in probes) for found in reversed(candidates[-_CANDIDATES:])
    }
    best = max(shared, key=shared.__getitem__)
    if shared[best] <= 0.6 * len(probes):
        return None
    body = _difference(lines, best.text.removesuffix("\n").split("\n"))
    return Draft(KIND, body, f"only what differs from {_name(best)}")
