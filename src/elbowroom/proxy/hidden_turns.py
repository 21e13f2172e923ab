"""Put the recall rounds that a client never saw back into its history.

When the model calls a recall tool, the proxy answers and asks again, and the client gets one reply without
those calls. The provider, though, has cached the conversation with them, and has signed its thinking over
them. So every later request must hold them again.

The proxy therefore stores each such turn whole, under a key that it can work out from the client's copy: a
hash chain over all that comes before the turn, and over what the turn says. At the next request it computes
the key of every assistant turn, looks them up, and puts the stored turns in place of the client's. A fork, a
retry or a subagent needs no bookkeeping, and any replica finds the same records.

A reply that was interrupted has no such key, as nobody knows how much of it the client kept. For that case
the rounds before a piece of thinking, its *lead-in*, are also stored under that thinking's signature.
"""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec

from elbowroom.conversation import Json
from elbowroom.errors import StoreError
from elbowroom.formats.replies import Reply, WireFormat
from elbowroom.formats.wire import parse_object, serialize
from elbowroom.proxy.chain import Turn
from elbowroom.proxy.recovery import Calibration, Lessons
from elbowroom.proxy.tenant import Tenant
from elbowroom.store import Event
from elbowroom.usage import read_charges


class Recorded(NamedTuple):
    turns: Mapping[str, list[Json]]  # the whole of each turn that had hidden rounds, by its key
    lead_ins: Mapping[str, list[Json]]  # the hidden rounds before a piece of thinking, by its key
    stale_turns: int = 0  # how many turns, from the first, have thinking that upstream refuses


class Restored(NamedTuple):
    messages: list[Json]
    open_turn: list[Json]  # the end of `messages`, when the model is to go on with its own last turn
    reopened: bool = False  # that turn is not sent as the client has it


def _whole_turn(codec: WireFormat, echoed: list[Json], turn: Turn, recorded: Recorded) -> list[Json] | None:
    """None for a turn that is sent as the client has it."""
    if turn.key in recorded.turns:
        return codec.adopt(recorded.turns[turn.key], echoed)
    # A client may keep the start of a reply that was interrupted. Its thinking is bound to the hidden rounds.
    for signature, key in reversed(turn.lead_in_keys.items()) if recorded.lead_ins else ():
        if (lead_in := recorded.lead_ins.get(key)) is not None:
            return codec.finished([*lead_in, *codec.from_signature(echoed, signature)])
    finished = codec.finished(echoed)
    return finished if len(finished) < len(echoed) else None


def restore(codec: WireFormat, history: list[Json], turns: Sequence[Turn], recorded: Recorded) -> Restored:
    """The history as upstream saw it."""
    messages: list[Json] = []
    replayed: list[Json] = []
    position = 0
    for turn in turns:
        whole = _whole_turn(codec, history[turn.start : turn.end], turn, recorded)
        if whole is not None:
            messages += codec.join(replayed, history[position : turn.start])
            replayed, position = whole, turn.end
    messages += codec.join(replayed, history[position:])
    if not turns or turns[-1].end < len(history):
        return Restored(messages, [])
    if position == len(history):
        return Restored(messages, replayed, reopened=True)
    return Restored(messages, history[turns[-1].start :])


# The number is the version of the stored form.
_TURN = "proxy/1/turn/"
_LEAD_IN = "proxy/1/lead-in/"
_STALE = "proxy/1/stale/"
_ENDING = "proxy/1/ending/"
_CALIBRATION = "proxy/1/calibration/"
_FORM = "proxy/1/form/"


class Ending(NamedTuple):
    """How an exchange ended at a provider that keeps replies, for a client that goes on from there."""

    reply_id: str  # of the last round, which alone stands for the whole exchange
    results: list[Json]  # of the proxy's calls in that round, which upstream has not had yet


def _read(record: bytes) -> Json:
    value = parse_object(record)
    if value is None:
        raise StoreError("a record of recall rounds is damaged")
    return value


class ProxyRecords:
    def __init__(self, tenant: Tenant, session: str) -> None:
        self._store, self._project, self._session = tenant.store, tenant.project, session

    def _save(self, records: dict[str, bytes]) -> None:
        self._store.save(session=self._session, project=self._project, records=records)

    def recorded(self, turns: Sequence[Turn]) -> Recorded:
        keys = [turn.key for turn in turns]
        lead_ins = [_LEAD_IN + key for turn in turns for key in turn.lead_in_keys.values()]
        stale = {_STALE + key: number for number, key in enumerate(keys, 1) if turns[number - 1].signatures}
        found = self._store.records([*(_TURN + key for key in keys), *lead_ins, *stale])

        def under(prefix: str) -> dict[str, list[Json]]:
            records = ((key, record) for key, record in found.items() if key.startswith(prefix))
            return {key.removeprefix(prefix): _read(record)["messages"] for key, record in records}

        return Recorded(under(_TURN), under(_LEAD_IN), max((stale.get(key, 0) for key in found), default=0))

    def keep_turn(self, forms: dict[str, list[Json]]) -> None:
        self._save({_TURN + key: serialize({"messages": each}) for key, each in forms.items()})

    def keep_lead_in(self, key: str, rounds: list[Json]) -> None:
        self._save({_LEAD_IN + key: serialize({"messages": rounds})})

    def keep_stale(self, turn: Turn) -> None:
        self._save({_STALE + turn.key: b"1"})

    def keep_ending(self, shown_id: str, ending: Ending) -> None:
        self._save({_ENDING + shown_id: serialize(ending._asdict())})

    def ending(self, shown_id: str) -> Ending | None:
        record = self._store.records([_ENDING + shown_id]).get(_ENDING + shown_id)
        return Ending(**_read(record)) if record else None

    def calibration(self, conversation: str) -> Calibration:
        stored = self._store.state(_CALIBRATION + conversation)
        return msgspec.json.decode(stored, type=Calibration) if stored else Calibration()

    def keep_calibration(self, conversation: str, calibration: Calibration) -> None:
        stored = msgspec.json.encode(calibration)
        self._store.update_state(_CALIBRATION + conversation, lambda _: stored, session=self._session)

    def shared_lessons(self, route: str) -> Lessons:
        """The form that another conversation has found to work with this upstream and model."""
        stored = self._store.state(_FORM + route)
        return msgspec.json.decode(stored, type=Lessons) if stored else Lessons()

    def share_lessons(self, route: str, lessons: Lessons) -> None:
        stored = msgspec.json.encode(Lessons(lessons.upstream, lessons.until, lessons.form))
        self._store.update_state(_FORM + route, lambda _: stored)

    def keep_usage(self, replies: Sequence[Reply], model: str) -> None:
        events = []
        for reply in replies:
            reply_id = str(reply.body.get("id") or "")
            for number, usage in enumerate(read_charges(reply.body)):
                # Only the reply itself may be matched with a transcript's record of it.
                named = {"id": f"{reply_id}/{number}" if number else reply_id, "model": usage.model or model}
                tier = {"service": usage.service} if usage.service else {}
                events.append(Event("usage", time.time(), named | tier | usage.counts()))
        if events:
            self._store.save(session=self._session, project=self._project, events=events)
