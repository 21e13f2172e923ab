"""When to fold, where to cut, and how much room each piece gets.

A fold costs a rewrite of all that it leaves, so folds are rare and deep. Every share is of the room: the
budget less the fixed part.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from elbowroom.conversation import Message
from elbowroom.digest.voices import typed_text

# A good moment is worth a fold before the room runs out.
NEW_TURN_SHARE = 0.88
COLD_CACHE_SHARE = 0.7
NOTES_SHARE = 0.8  # from here on a fold is near, and notes may be asked for ahead of it

FOLDED_SHARE = 0.345  # what a fold leaves
MOST_FOLDED_SHARE = 0.75  # if standing orders and the user's words need it
TAIL_SHARE = 0.05
LEAST_DIGEST_SHARE = 0.22
SYSTEM_SHARE = 0.35
MOST_SYSTEM_SHARE = 0.65  # for what cannot be shortened, such as a provider's sealed summary
REMINDER_SHARE = 0.04

# The newest input arrives whole if it leaves some room for a digest. Otherwise it is cut.
WHOLE_INPUT_SHARE = 0.85
CUT_INPUT_SHARE = 0.6
WHOLE_TAIL_SHARE = 0.92
SHORTEST_CUT = 40  # tokens; a marker takes most of them


def is_due(tokens: int, room: int, *, new_turn: bool, cold_cache: bool) -> bool:
    share = COLD_CACHE_SHARE if cold_cache else NEW_TURN_SHARE if new_turn else 1
    return tokens > share * room


def newest_input(messages: Sequence[Message]) -> int:
    """Where the messages after the model's last reply begin."""
    return next((at + 1 for at in reversed(range(len(messages))) if messages[at].role == "assistant"), 0)


def _starts_reply(messages: Sequence[Message], position: int) -> bool:
    return messages[position].role == "assistant" and (
        not position or messages[position - 1].role != "assistant"
    )


def newest_exchange(messages: Sequence[Message]) -> int:
    """Where the model's last reply begins; the last message if it has not replied."""
    replies = (at for at in reversed(range(len(messages))) if _starts_reply(messages, at))
    return next(replies, len(messages) - 1)


def is_mid_round(messages: Sequence[Message]) -> bool:
    """Whether the model's last reply made calls, so that its turn is not over."""
    return any(message.calls for message in messages[newest_exchange(messages) :])


def is_new_turn(messages: Sequence[Message]) -> bool:
    return not is_mid_round(messages) and any(map(typed_text, messages[newest_input(messages) :]))


def open_turn_thinks(messages: Sequence[Message]) -> bool:
    for message in reversed(messages):
        if message.has_thinking:
            return True
        if message.role == "user" and not message.results:
            break
    return False


def choose_cut(messages: Sequence[Message], tokens_from: Callable[[int], int], room: int) -> int:
    """The tail starts with a reply, so that it follows the digest in turn and no call loses its result."""
    cut = newest_exchange(messages)
    for position in range(cut - 1, 0, -1):
        if tokens_from(position) > TAIL_SHARE * room:
            break
        if _starts_reply(messages, position):
            cut = position
    return cut


def digest_allowance(room: int, tail_tokens: int) -> int:
    wanted = max(FOLDED_SHARE * room - tail_tokens, LEAST_DIGEST_SHARE * room)
    return int(min(wanted, room - tail_tokens))


def largest_digest(room: int, tail_tokens: int) -> int:
    return int(MOST_FOLDED_SHARE * room - tail_tokens)


def reminder_allowance(room: int, tokens: int) -> int:
    return int(min(REMINDER_SHARE * room, (room - tokens) / 2))
