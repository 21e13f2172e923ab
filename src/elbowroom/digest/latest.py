"""The newest turns as text, for a fold after which no earlier turn may be sent as a turn."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from elbowroom._base.references import ref_of
from elbowroom.conversation import Call, Media, Message, Opaque, Result
from elbowroom.conversation.actions import action_of, one_line
from elbowroom.conversation.calls import CallLog
from elbowroom.conversation.messages import Text, fenced
from elbowroom.digest.planner import SHORTEST_CUT
from elbowroom.digest.sizing import Measure, fair_cap, shortened_to
from elbowroom.digest.voices import label_of, voices_in, voices_in_result

_HEADING = "\n\n## Latest turns"
_CLOSING = "Carry on from here."


def _quotes(messages: Sequence[Message], attached: Sequence[Media]) -> Iterator[tuple[str, str]]:
    calls = CallLog()
    for message in messages:
        calls.see(message)
        for part in message.parts:
            if isinstance(part, Call):
                yield f"call of {one_line(part.name, 80)}", part.text
            elif isinstance(part, Result) and not calls.is_typed(part, message):
                label = one_line(action_of(calls.call_for(part)).label, 60)
                yield f"output of {'FAILED ' if part.failed else ''}{label}", part.text
                for voice in voices_in_result(calls.call_for(part), part):
                    if voice.speaker in ("user", "unsure"):
                        yield label_of(voice.speaker, voice.name), voice.text
            elif isinstance(part, Opaque):
                yield f"{one_line(part.kind, 40)} block", part.text
            elif isinstance(part, Media):
                is_attached = part in attached
                missing = (
                    f"NOT SHOWN: its {part.tokens:,} tokens found no room. The digest's ref leads to it."
                )
                yield part.name, "attached below" if is_attached else missing
            elif isinstance(part, Text | Result) and message.role == "user":
                yield from ((label_of(one.speaker, one.name), one.text) for one in voices_in(part.text))
            elif isinstance(part, Text) and part.text.strip():
                yield "assistant", part.text


def _cut_to(text: str, source: str, allowance: int, measure: Measure) -> str:
    """The fence is measured too, since it grows with the backticks inside."""
    short = shortened_to(text, allowance, ref_of(text), lambda short: measure(fenced(short, source)))
    return fenced(short, source)


def quote_turns(
    messages: Sequence[Message], allowance: int, measure: Measure, attached: Sequence[Media] = ()
) -> tuple[str, list[str]]:
    """The section, and the texts that were cut in it, which must be archived."""
    quotes = [
        (source, text, measure(fenced(text, source)) + 1, measure(fenced("", source)) + 1)
        for source, text in _quotes(messages, attached)
    ]
    left = allowance - measure(f"{_HEADING}\n(999 earlier blocks did not fit.)\n{_CLOSING}")
    start, least = len(quotes), 0
    for _, _, size, frame in reversed(quotes):
        if (least := least + min(size, frame + SHORTEST_CUT)) > left:
            break
        start -= 1
    kept = quotes[start:]
    if not kept:
        return "", []
    cap = fair_cap([size - frame for _, _, size, frame in kept], left - sum(frame for *_, frame in kept))
    blocks, cut_texts = [], []
    for source, text, size, frame in kept:
        is_cut = size - frame > cap
        blocks.append(_cut_to(text, source, cap + frame - 1, measure) if is_cut else fenced(text, source))
        cut_texts += [text] * is_cut
    missing = [f"({start} earlier blocks did not fit.)"] if start else []
    return "\n".join([_HEADING, *missing, *blocks, _CLOSING]), cut_texts
