"""The user's messages, word for word and in order."""

from __future__ import annotations

from collections.abc import Sequence

from elbowroom.conversation.messages import fenced
from elbowroom.digest.sizing import Measure, both_ends, shortened_to
from elbowroom.digest.steps import TextStep

# A longer message is mostly pasted material, and what was typed is at its ends.
TYPED_CHARS = 1_500
_PASTE_CHARS = 700
# Unless it reads as sentences, like a specification, of which the middle matters as much.
_WRITTEN_CHARS = 8_000
_WRITING_SHARE = 0.3
_LEAST_WORDY = 0.88
_NOTICE_CHARS = 500
_RECENT_NOTICES = 3
_NOTICE_TURNS = 15
# A reply as short as "yes, option 2" means nothing without its question.
_TERSE_CHARS = 60
_QUESTION_CHARS = 300
_RECENT_QUESTIONS = 5
_FRAME = 16


def _block(said: TextStep, text: str, *, current: bool) -> str:
    if said.speaker == "client":
        return fenced(text, f"client notice, turn {said.turn}")
    return fenced(text, f"user, turn {said.turn}, {'latest' if current else 'earlier'}")


def _question(said: TextStep) -> str:
    asked = said.answers.strip()
    ending = asked if len(asked) <= _QUESTION_CHARS else "…" + asked[-_QUESTION_CHARS:]
    return fenced(ending, f"assistant, turn {said.turn}") + "\n"


def _is_long_writing(text: str) -> bool:
    """Logs, code and data have many more digits and signs than any language's sentences."""
    if not TYPED_CHARS < len(text) <= _WRITTEN_CHARS:
        return False
    marks = "".join(text.split())
    return sum(mark.isalpha() or not mark.isascii() or mark in ".,'" for mark in marks) >= _LEAST_WORDY * len(
        marks
    )


def _distinct(messages: Sequence[TextStep]) -> list[TextStep]:
    """A text that was sent twice stands where it was sent last."""
    last = {said.text: said for said in messages}
    return [said for said in messages if last[said.text] is said]


def render_instructions(
    messages: Sequence[TextStep], allowance: int, measure: Measure, *, superseded: bool = False
) -> str:
    """`superseded` says that a newer user message is in view, so none of these is the latest.

    The latest message comes first in the claim on the allowance. Then come the opening, which holds the task
    and the project's standing instructions, and the rest from new to old.
    """
    messages = _distinct(messages)
    typed = [index for index, said in enumerate(messages) if said.speaker == "user"]
    latest = [] if superseded else typed[-1:]
    opening = [index for index, said in enumerate(messages) if said.turn == 0]
    lately = messages[-1].turn - _NOTICE_TURNS if messages else 0
    notices = [
        index for index, said in enumerate(messages) if said.speaker == "client" and said.turn >= lately
    ]
    kept: dict[int, tuple[str, int]] = {}
    left = allowance - 2 * _FRAME

    def offer(index: int, text: str) -> None:
        nonlocal left
        before = kept.get(index, ("", 0))
        if len(text) > len(before[0]) and left > _FRAME:
            size = measure(_block(messages[index], text, current=False)) + 1
            if size - before[1] <= left:
                kept[index] = text, size
                left -= size - before[1]

    def offer_up_to(index: int, share: float) -> None:
        said = messages[index]
        room = min(int(share * allowance), left + kept.get(index, ("", 0))[1]) - 2 * _FRAME
        offer(index, shortened_to(said.text, room, said.ref, measure))

    for index in latest:
        offer_up_to(index, 0.9 if len(messages[index].text) <= TYPED_CHARS else 0.3)
    for index in dict.fromkeys([*(index for index in opening if index in typed), *reversed(typed)]):
        said = messages[index]
        offer(
            index,
            said.text if len(said.text) <= TYPED_CHARS else both_ends(said.text, _PASTE_CHARS, said.ref),
        )
    for index in reversed(opening):
        offer_up_to(index, 0.6)
    long_writing = [index for index in typed if index in kept and _is_long_writing(messages[index].text)]
    reserved = left - int(_WRITING_SHARE * allowance)
    for index in reversed(long_writing):
        if left - measure(messages[index].text) + kept[index][1] >= reserved:
            offer(index, messages[index].text)
    for index in reversed(notices[-_RECENT_NOTICES:]):
        offer(index, both_ends(messages[index].text, _NOTICE_CHARS, messages[index].ref))

    questions = {}
    terse = [index for index in typed if index in kept and len(messages[index].text) <= _TERSE_CHARS]
    for index in reversed([index for index in terse if messages[index].answers][-_RECENT_QUESTIONS:]):
        question = _question(messages[index])
        if (size := measure(question)) <= left:
            questions[index], left = question, left - size

    blocks = [
        questions.get(index, "") + _block(messages[index], kept[index][0], current=index in latest)
        for index in sorted(kept)
    ]
    if blocks and (missing := sum(index not in kept for index in typed)):
        blocks.insert(0, f"({missing} more user messages did not fit here; search or recall finds them.)")
    return "\n".join(blocks)
