"""What a model is shown of the turns that it sums up: old output pruned, in chunks that fit its window."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import Struct

from elbowroom._base.references import MARK, ref_of
from elbowroom.conversation import Message
from elbowroom.conversation.messages import fenced
from elbowroom.digest.names import names_in
from elbowroom.digest.sizing import Measure, both_ends, shortened_to
from elbowroom.digest.steps import StepReader, TextStep, ToolStep

_MOST_NAMES = 12
_RECENT_CALLS = 6
_BLOCK_GAP_TOKENS = 2
_BACKTICKED = re.compile(r"`([^`\s]{5,90})`")


class _Detail(Struct, frozen=True):
    """The most characters shown of each kind of text."""

    user: int
    assistant: int
    recent_call: int
    failed_call: int
    older_call: int


# Each is tried in turn, until the span fits the calls allowed. Tool output is the first to go.
_DETAILS = (
    _Detail(8000, 3000, 2000, 800, 200),
    _Detail(8000, 1500, 600, 300, 0),
    _Detail(2000, 400, 0, 0, 0),
)


class Block(Struct, frozen=True):
    """One remark, or one call together with its result. It is never split."""

    text: str
    tokens: int
    from_user: bool
    names: tuple[str, ...]  # what the summary may not lose


def _call_text(step: ToolStep, chars: int) -> str:
    is_whole = len(step.result.text) <= chars
    outcome = f"{'FAILED' if step.outcome.failed else 'done'} {'' if is_whole else step.outcome.headline}"
    lines = [f"{step.action.label} -> {outcome.strip()}"]
    if chars and step.action.kind in ("edit", "write") and not step.outcome.failed:
        lines.append(both_ends(step.call.text, chars, ref_of(step.call.text)))
    elif step.result.text and is_whole:
        lines.append(step.result.text)
    elif step.result.text and chars > _DETAILS[0].older_call:
        lines.append(both_ends(step.result.text, chars, step.ref))
    return "\n".join(lines)


def _block(step: TextStep | ToolStep, detail: _Detail, is_recent: bool, room: int, measure: Measure) -> Block:
    if isinstance(step, TextStep):
        source = step.speaker
        text = both_ends(step.text, detail.user if source == "user" else detail.assistant, step.ref)
        names = names_in(text) if source == "user" else []
    else:
        source = "tool"
        chars = detail.recent_call if is_recent else detail.older_call
        text = _call_text(step, max(chars, detail.failed_call * step.outcome.failed))
        changed = (
            step.action.paths if step.action.kind in ("edit", "write") and not step.outcome.failed else ()
        )
        names = [re.split(r"[\\/]", path)[-1] for path in changed]
    quoted = fenced(text, source)
    if (tokens := measure(quoted)) > room:
        text = shortened_to(text, room // 2, step.ref, measure)
        quoted = fenced(text, source)
        tokens = measure(quoted)
    return Block(quoted, tokens + _BLOCK_GAP_TOKENS, source == "user", tuple(n for n in names if n in text))


def _packed(blocks: Iterable[Block], room: int) -> list[list[Block]]:
    chunks: list[list[Block]] = []
    left = 0
    for block in blocks:
        if block.tokens > left:
            chunks.append([])
            left = room
        chunks[-1].append(block)
        left -= block.tokens
    return chunks


def _newest(blocks: Sequence[Block], allowance: int, measure: Measure) -> list[Block]:
    """The user's words take up to half, then the newest steps; the rest is declared missing."""
    kept: set[int] = set()
    used = 0
    for only_user, limit in ((True, allowance // 2), (False, allowance)):
        for index in reversed(range(len(blocks))):
            if index not in kept and (blocks[index].from_user or not only_user):
                if used + blocks[index].tokens > limit:
                    break
                kept.add(index)
                used += blocks[index].tokens
    notice = f"{MARK}: {len(blocks) - len(kept):,} older steps are not shown.]"
    return [Block(notice, measure(notice), False, ()), *(blocks[index] for index in sorted(kept))]


def chunks_of(messages: Sequence[Message], room: int, most: int, measure: Measure) -> list[list[Block]]:
    """At most `most` chunks, each of at most `room` tokens."""
    reader = StepReader()
    steps = [step for position, message in enumerate(messages) for step in reader.read(message, position)]
    steps = [step for step in steps if isinstance(step, ToolStep) or step.speaker != "client"]
    recent = [index for index, step in enumerate(steps) if isinstance(step, ToolStep)][-_RECENT_CALLS:]
    for detail in _DETAILS:
        blocks = [
            _block(step, detail, index in recent, room - _BLOCK_GAP_TOKENS, measure)
            for index, step in enumerate(steps)
        ]
        if len(chunks := _packed(blocks, room)) <= most:
            return chunks
    allowance = most * room
    while len(chunks) > most:
        allowance = int(0.9 * allowance)
        chunks = _packed(_newest(blocks, allowance, measure), room)
    return chunks


def names_to_keep(chunk: Sequence[Block], previous: str) -> list[str]:
    """The names that the user typed, the files that were changed, and what the last summary quoted."""
    counts = Counter(name for block in reversed(chunk) for name in block.names)
    carried = [name for name in dict.fromkeys(_BACKTICKED.findall(previous)) if names_in(name)]
    carried = [name for name in carried if name not in counts][: _MOST_NAMES // 3]
    return [name for name, _ in counts.most_common(_MOST_NAMES - len(carried))] + carried
