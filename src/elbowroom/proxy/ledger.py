"""What the proxy keeps about a conversation in the archive, so that any replica can go on with it."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from elbowroom.conversation import Json
from elbowroom.errors import StoreError
from elbowroom.proxy.bodies import parse_object, serialize
from elbowroom.proxy.calibration import Calibration
from elbowroom.proxy.dialects.base import Reply
from elbowroom.proxy.tenant import Tenant
from elbowroom.proxy.turns import Recorded, Turn
from elbowroom.store import Event

# The number is the version of the stored form.
_TURN = "proxy/1/turn/"
_LEAD_IN = "proxy/1/lead-in/"
_STALE = "proxy/1/stale/"
_ENDING = "proxy/1/ending/"
_CALIBRATION = "proxy/1/calibration/"


class Ending(NamedTuple):
    """How an exchange ended at a provider that keeps replies, for a client that goes on from there."""

    reply_id: str  # of the last round, which alone stands for the whole exchange
    results: list[Json]  # of the proxy's calls in that round, which upstream has not had yet


def _read(record: bytes) -> Json:
    value = parse_object(record)
    if value is None:
        raise StoreError("a record of recall rounds is damaged")
    return value


class Ledger:
    def __init__(self, tenant: Tenant, session: str) -> None:
        self._store, self._project, self._session = tenant.store, tenant.project, session

    def _save(self, records: dict[str, bytes]) -> None:
        self._store.save(session=self._session, project=self._project, records=records)

    def recorded(self, turns: Sequence[Turn]) -> Recorded:
        keys = [turn.key for turn in turns]
        lead_ins = [_LEAD_IN + turn.lead_in_key(seal) for turn in turns for seal in turn.seals]
        stale = {_STALE + key: number for number, key in enumerate(keys, 1) if turns[number - 1].seals}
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

    def keep_usage(self, replies: Sequence[Reply], model: str) -> None:
        events = [
            Event(
                "usage",
                time.time(),
                {
                    "id": str(reply.body.get("id") or ""),
                    "model": str(reply.body.get("model") or model),
                    **msgspec.structs.asdict(reply.usage),
                },
            )
            for reply in replies
            if reply.usage
        ]
        if events:
            self._store.save(session=self._session, project=self._project, events=events)
