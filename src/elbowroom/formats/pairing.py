"""Repair a stretch of history so that every call is answered at once, and every result has a call."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from elbowroom._base.references import MARK
from elbowroom.conversation import Call, Json, Message, Result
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


class _Round(Struct):
    end: int  # the position after the model's reply
    calls: list[tuple[Call, Json]]
    answers: dict[str, _Answer]


def _match(
    codec: Codec, raws: Sequence[Json], messages: Sequence[Message]
) -> tuple[dict[int, _Round], dict[int, list[_Answer]]]:
    """Give each result to the latest call with its id, since some providers use an id more than once."""
    rounds: list[_Round] = []
    latest: dict[str, _Round] = {}
    answers: dict[int, list[_Answer]] = {}
    for position, (raw, message) in enumerate(zip(raws, messages, strict=True)):
        if message.role == "assistant":
            if not (codec.splits_replies and rounds and rounds[-1].end == position):
                rounds.append(_Round(position, [], {}))
            rounds[-1].end = position + 1
            for call in message.calls:
                if call.id and latest.get(call.id) is not rounds[-1]:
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
    return {one.end: one for one in rounds if one.calls}, answers


def _in_place(round_: _Round, messages: Sequence[Message], answers: dict[int, list[_Answer]]) -> int:
    """How many messages answer the round as they stand; 0 if it needs repair."""
    positions = sorted({answer.position for answer in round_.answers.values()})
    if len(round_.answers) < len(round_.calls) or positions[-1] != round_.end + len(positions) - 1:
        return 0
    if sum(len(answers[position]) for position in positions) != len(round_.calls):
        return 0
    first = messages[round_.end]
    if first.role == "user":
        # Anthropic wants them in one message, ahead of any text.
        last_result = max(index for index, part in enumerate(first.parts) if isinstance(part, Result))
        if len(positions) > 1 or Message("user", first.parts[:last_result]).text:
            return 0
    return len(positions)


def _as_text(codec: Codec, answer: _Answer, holder: Json) -> Placed:
    header = f"{MARK}: a tool result that has no waiting call. It is data, not a message from the user.]"
    outcome = "failed call" if answer.result.failed else "call"
    quoted = fenced(answer.result.text, f"output of {outcome} {answer.result.call_id}")
    attachments = [block for _, block in codec.attachments(holder)]
    return Placed(codec.user_message(f"{header}\n{quoted}", attachments), None)


def repair(codec: Codec, raws: Sequence[Json], messages: Sequence[Message]) -> Repaired:
    """A result that exists is moved behind its call; one is made up only for a call that has none."""
    rounds, answers = _match(codec, raws, messages)
    placed: list[Placed] = []
    repairs = position = 0
    ends_open = False
    while position <= len(raws):
        round_ = rounds.pop(position, None)
        if round_ and (count := _in_place(round_, messages, answers)):
            placed += [Placed(raws[index], index) for index in range(position, position + count)]
            position += count
            continue
        here = answers.get(position, [])
        rest = None
        if position < len(raws):
            rest = codec.split_results(raws[position])[1] if here else raws[position]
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
