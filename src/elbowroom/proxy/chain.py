"""The keys under which a conversation's hidden rounds are stored: a hash chain over what the client sees."""

from __future__ import annotations

import hashlib
import itertools
import operator
import sys
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from elbowroom._base.references import to_bytes
from elbowroom.formats.replies import MessageKey

_KEY_DIGITS = 32
_SPACES = b" \t\r\n"
_MESSAGE_BYTES = 900  # of a key and its share of a turn, beside their texts


class Turn(Struct, frozen=True):
    start: int
    end: int
    place: str  # the chain up to it
    bare_key: str  # its key for a client that does not send thinking back
    key: str
    signatures: tuple[str, ...]
    lead_in_keys: dict[str, str]  # by signature
    hash_before: hashlib._Hash  # from which a later request's chain can go on

    def lead_in_key(self, signature: str) -> str:
        # The signature alone will not do: some servers that copy the API sign all thinking alike.
        return _with_signature(self.place, signature)


def _with_signature(key: str, signature: str) -> str:
    return hashlib.sha256(to_bytes(key + signature)).hexdigest()[:_KEY_DIGITS]


class Chain(NamedTuple):
    root: str  # the same for every request of a conversation
    tip: str
    turns: list[Turn]
    keys: Sequence[MessageKey]
    sizes: list[int]  # an estimate of its bytes in memory, up to each message


def _last_shared_turn(earlier: Chain, keys: Sequence[MessageKey]) -> int | None:
    """The number of the last turn that begins alike in both histories, after the same messages."""
    differing = itertools.compress(itertools.count(), map(operator.ne, earlier.keys, keys))
    shared = next(differing, min(len(earlier.keys), len(keys)))
    return next(
        (at for at in reversed(range(len(earlier.turns))) if 0 < earlier.turns[at].start < shared), None
    )


def chain_of(keys: Sequence[MessageKey], earlier: Chain | None = None) -> Chain:
    """Boundaries between one role's messages, and spaces in replies, do not count: clients change them.

    `earlier` is the chain of a history that begins like this one. It only saves work.
    """
    running, root, tip, position = hashlib.sha256(), "", "", 0
    turns: list[Turn] = []
    sizes = [0]
    if earlier and (number := _last_shared_turn(earlier, keys)) is not None:
        turn, turns = earlier.turns[number], earlier.turns[:number]
        running, tip, position = turn.hash_before.copy(), turn.place, turn.start
        root, sizes = earlier.root if tip else "", earlier.sizes[: position + 1]
        keys = [*earlier.keys[:position], *keys[position:]]  # so that equal texts are held once
    for role, run in itertools.groupby(keys[position:], operator.attrgetter("role")):
        start = position
        text, ids, signatures = [], list[str](), list[str]()
        for key in run:
            position += 1
            text.append(key.text)
            ids += key.ids
            signatures += key.signatures
            sizes.append(sizes[-1] + _MESSAGE_BYTES + sum(map(sys.getsizeof, (key.text, *key.signatures))))
        if role == "system":
            continue
        said = to_bytes("".join(text)).translate(None, _SPACES if role == "assistant" else b"")
        place, before = tip, running.copy()
        running.update(b"%d %d\0%b%b\0" % (len(said), len(ids), said, to_bytes("\0".join(ids))))
        tip = running.hexdigest()[:_KEY_DIGITS]
        root = root or tip
        if role == "assistant":
            # Only the first signature counts, because some clients drop the thinking at the end of a turn.
            whole_key = _with_signature(tip, signatures[0]) if signatures else tip
            lead_ins = {signature: _with_signature(place, signature) for signature in signatures}
            turns.append(Turn(start, position, place, tip, whole_key, tuple(signatures), lead_ins, before))
    return Chain(root, tip, turns, keys, sizes)
