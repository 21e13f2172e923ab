"""Find the model's turns in a client's history, and put back the rounds that the client never saw.

A turn is known by a hash chain over all that comes before it, and by what it says. So a fork, a retry or a
subagent needs no bookkeeping, and any replica finds the same record.
"""

import hashlib
import itertools
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct

from elbowroom._base.references import to_bytes
from elbowroom.conversation import Json
from elbowroom.proxy.dialects.base import Dialect, Glance

_KEY_DIGITS = 32
_SPACES = b" \t\r\n"


class Turn(Struct, frozen=True):
    start: int
    end: int
    place: str  # the chain up to it
    bare_key: str  # its key for a client that does not send thinking back
    seals: tuple[str, ...]

    @property
    def key(self) -> str:
        # Only the first seal counts, because some clients drop the thinking at the end of a turn.
        return _with_seal(self.bare_key, self.seals[0]) if self.seals else self.bare_key

    def lead_in_key(self, seal: str) -> str:
        # The seal alone will not do: some servers that copy the API sign all thinking alike.
        return _with_seal(self.place, seal)


def _with_seal(key: str, seal: str) -> str:
    return hashlib.sha256(to_bytes(key + seal)).hexdigest()[:_KEY_DIGITS]


class Chain(NamedTuple):
    root: str  # the same for every request of a conversation
    tip: str
    turns: list[Turn]


def chain_of(glances: Sequence[Glance]) -> Chain:
    """Boundaries between one role's messages, and spaces in replies, do not count: clients change them."""
    running, root, tip, turns = hashlib.sha256(), "", "", []
    position = 0
    for role, run in itertools.groupby(glances, attrgetter("role")):
        start = position
        text, ids, seals = [], list[str](), list[str]()
        for glance in run:
            position += 1
            text.append(glance.text)
            ids += glance.ids
            seals += glance.seals
        if role == "system":
            continue
        said = to_bytes("".join(text)).translate(None, _SPACES if role == "assistant" else b"")
        place = tip
        running.update(b"%d %d\0%b%b\0" % (len(said), len(ids), said, to_bytes("\0".join(ids))))
        tip = running.hexdigest()[:_KEY_DIGITS]
        root = root or tip
        if role == "assistant":
            turns.append(Turn(start, position, place, tip, tuple(seals)))
    return Chain(root, tip, turns)


class Recorded(NamedTuple):
    turns: Mapping[str, list[Json]]  # the whole of each turn that had hidden rounds, by its key
    lead_ins: Mapping[str, list[Json]]  # the hidden rounds before a piece of thinking, by its key
    stale_turns: int = 0  # how many turns, from the first, have thinking that upstream refuses


class Restored(NamedTuple):
    messages: list[Json]
    open_turn: list[Json]  # the end of `messages`, when the model is to go on with its own last turn
    reopened: bool = False  # that turn is not sent as the client has it


def _whole_turn(dialect: Dialect, echoed: list[Json], turn: Turn, recorded: Recorded) -> list[Json] | None:
    """None for a turn that is sent as the client has it."""
    if turn.key in recorded.turns:
        return dialect.adopt(recorded.turns[turn.key], echoed)
    # A client may keep the start of a reply that was interrupted. Its thinking is bound to the hidden rounds.
    for seal in reversed(turn.seals) if recorded.lead_ins else ():
        if (lead_in := recorded.lead_ins.get(turn.lead_in_key(seal))) is not None:
            return dialect.finished([*lead_in, *dialect.from_seal(echoed, seal)])
    finished = dialect.finished(echoed)
    return finished if len(finished) < len(echoed) else None


def restore(dialect: Dialect, history: list[Json], turns: Sequence[Turn], recorded: Recorded) -> Restored:
    """The history as upstream saw it."""
    messages: list[Json] = []
    replayed: list[Json] = []
    position = 0
    for turn in turns:
        whole = _whole_turn(dialect, history[turn.start : turn.end], turn, recorded)
        if whole is not None:
            messages += dialect.join(replayed, history[position : turn.start])
            replayed, position = whole, turn.end
    messages += dialect.join(replayed, history[position:])
    if not turns or turns[-1].end < len(history):
        return Restored(messages, [])
    if position == len(history):
        return Restored(messages, replayed, reopened=True)
    return Restored(messages, history[turns[-1].start :])
