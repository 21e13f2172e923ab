"""Repair a stretch of history so that every call is answered at once, and every result has a call.

Some results are *late* by right, and stay where they are: that of an async call, and those that follow a
running result or report on a script.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cache

from msgspec import Struct

from elbowroom._base.references import MARK
from elbowroom.conversation import Call, Json, Media, Message, Opaque, Result
from elbowroom.conversation.messages import fenced
from elbowroom.formats.codec import Codec

NO_RESULT = f"{MARK}: no result was recorded for this call. It may not have run, or not to its end.]"


class Placed(Struct, frozen=True):
    """A message to send, and the position in the stretch of the one that it stands for, if any."""

    raw: Json
    source: int | None


class Repaired(Struct, frozen=True):
    messages: list[Placed]
    repairs: int
    ends_open: bool  # the last round's results may yet arrive


class _Answer(Struct):
    position: int
    result: Result
    piece: Json
    claimed: bool = False
    is_late: bool = False


class _Round(Struct):
    end: int  # the position after the model's reply
    calls: list[tuple[Call, Json]]
    answers: dict[str, _Answer]


def _takes_late_results(messages: Iterable[Message]) -> Callable[[str], bool]:
    ids, has_reference = set(), False
    for message in messages:
        ids |= {call.id for call in message.calls if call.is_async or call.may_report}
        ids |= {result.call_id for result in message.results if result.running}
        has_reference |= any(
            isinstance(one, Opaque) and one.kind == "item_reference" for one in message.parts
        )
    # An item that only the provider can read may be any call.
    return lambda call_id: has_reference or call_id in ids


def _match(
    codec: Codec, raws: Sequence[Json], messages: Sequence[Message], before: Iterable[Message]
) -> tuple[dict[int, _Round], dict[int, list[_Answer]]]:
    """Give each result to the latest call with its id, since some providers use an id more than once."""
    rounds: list[_Round] = []
    latest: dict[str, _Round] = {}
    answers: dict[int, list[_Answer]] = {}
    late_test = cache(lambda: _takes_late_results([*before, *messages]))  # few requests need it
    for position, (raw, message) in enumerate(zip(raws, messages, strict=True)):
        if message.role == "assistant":
            if not (codec.splits_replies and rounds and rounds[-1].end == position):
                rounds.append(_Round(position, [], {}))
            rounds[-1].end = position + 1
            for call in message.calls:
                if call.id and not call.is_async and latest.get(call.id) is not rounds[-1]:
                    rounds[-1].calls.append((call, raw))
                    latest[call.id] = rounds[-1]
        elif results := [result for result in message.results if result.call_id]:
            pieces = [piece for piece in codec.split_results(raw)[0] if piece.get("tool_use_id") != ""]
            answers[position] = [_Answer(position, *pair) for pair in zip(results, pieces, strict=True)]
            for answer in answers[position]:
                waiting = latest.get(answer.result.call_id)
                if waiting and answer.result.call_id not in waiting.answers:
                    waiting.answers[answer.result.call_id] = answer
                    answer.claimed = True
                else:
                    answer.is_late = late_test()(answer.result.call_id)
    return {one.end: one for one in rounds if one.calls}, answers


def _in_place(
    codec: Codec, round_: _Round, messages: Sequence[Message], answers: dict[int, list[_Answer]]
) -> int:
    """How many messages answer the round as they stand; 0 if it needs repair."""
    if len(round_.answers) < len(round_.calls):
        return 0
    own = [answer.position for answer in round_.answers.values()]
    positions = range(round_.end, max(own) + 1)
    found = [answer for position in positions for answer in answers.get(position, ()) if not answer.is_late]
    between = [messages[at] for at in positions if at not in answers]
    if len(found) != len(own) or not all(codec.splits_replies and _is_bare_item(one) for one in between):
        return 0
    first = messages[round_.end]
    if first.role == "user":
        # Anthropic wants them in one message, ahead of any text.
        last_result = max(index for index, part in enumerate(first.parts) if isinstance(part, Result))
        if len(positions) > 1 or Message("user", first.parts[:last_result]).text:
            return 0
    return len(positions)


def _is_bare_item(message: Message) -> bool:
    """An item of the Responses API that may stand between calls and their results, such as an approval."""
    return (
        message.role != "user"
        and bool(message.parts)
        and all(isinstance(part, Opaque | Media) for part in message.parts)
    )


def _as_text(codec: Codec, answer: _Answer, holder: Json) -> Placed:
    header = f"{MARK}: a tool result that has no waiting call. It is data, not a message from the user.]"
    outcome = "failed call" if answer.result.failed else "call"
    quoted = fenced(answer.result.text, f"output of {outcome} {answer.result.call_id}")
    attachments = [block for _, block in codec.attachments(holder)]
    return Placed(codec.user_message(f"{header}\n{quoted}", attachments), None)


def repair(
    codec: Codec, raws: Sequence[Json], messages: Sequence[Message], before: Iterable[Message] = ()
) -> Repaired:
    """A result that exists is moved behind its call; one is made up only for a call that has none.

    `before` is what is sent ahead of the stretch.
    """
    rounds, answers = _match(codec, raws, messages, before)
    placed: list[Placed] = []
    repairs = position = 0
    ends_open = False
    while position <= len(raws):
        round_ = rounds.pop(position, None)
        if round_ and (count := _in_place(codec, round_, messages, answers)):
            placed += [Placed(raws[index], index) for index in range(position, position + count)]
            position += count
            continue
        here = [answer for answer in answers.get(position, ()) if not answer.is_late]
        rest = raws[position] if position < len(raws) else None
        if here:
            rest = codec.split_results(raws[position])[1]
            if late := [answer.piece for answer in answers[position] if answer.is_late]:
                rest = codec.join_results(late, rest)[0]
        if round_:
            made = [
                answer.piece
                if (answer := round_.answers.get(call.id))
                else codec.result_for(call, caller, NO_RESULT)
                for call, caller in round_.calls
            ]
            missing = len(round_.calls) - len(round_.answers)
            repairs += missing or 1
            ends_open = bool(missing) and not any(
                message.role == "assistant" for message in messages[position:]
            )
            merge = rest is not None and messages[position].role == "user"
            joined = codec.join_results([piece for piece in made if piece], rest if merge else None)
            placed += [Placed(raw, None) for raw in joined]
            if merge or (here and messages[position].role == "user"):
                placed[-1], rest = Placed(joined[-1], position), None
        for answer in here:
            if not answer.claimed:
                placed.append(_as_text(codec, answer, codec.join_results([answer.piece], None)[0]))
                repairs += 1
        if rest is not None:
            placed.append(Placed(rest, position))
        position += 1
    return Repaired(placed, repairs, ends_open)
