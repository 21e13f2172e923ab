"""What the requests of one tenant share: an engine, its view of the archive, and a way past faults."""

from __future__ import annotations

import logging
import threading
import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from elbowroom.conversation import Json
from elbowroom.engine import Engine
from elbowroom.errors import ElbowroomError
from elbowroom.proxy.failures import Refusal
from elbowroom.proxy.metrics import Metrics
from elbowroom.store import Event, Store

log = logging.getLogger("elbowroom.proxy")

_REMEMBERED_CONVERSATIONS = 64
_ERROR_CHARS = 300


class Sent(NamedTuple):
    """The last request of a conversation that the engine fitted."""

    covers: int  # how many messages of the history it stands for
    chain: str  # where that history's chain ended
    messages: list[Json]


class Tenant:
    def __init__(self, store: Store, engine: Engine, metrics: Metrics, project: str) -> None:
        self.store, self.engine, self.metrics, self.project = store, engine, metrics, project
        self._sent: OrderedDict[str, Sent] = OrderedDict()
        self._lock = threading.Lock()

    def last_sent(self, conversation: str) -> Sent | None:
        with self._lock:
            return self._sent.get(conversation)

    def keep_sent(self, conversation: str, sent: Sent) -> None:
        with self._lock:
            self._sent[conversation] = sent
            self._sent.move_to_end(conversation)
            if len(self._sent) > _REMEMBERED_CONVERSATIONS:
                self._sent.popitem(last=False)

    def report(self, where: str, error: str, session: str) -> None:
        error = error[:_ERROR_CHARS]
        self.metrics.faults.inc()
        log.warning("%s: %s", where, error)
        event = Event("fault", time.time(), {"where": f"proxy: {where}", "error": error})
        with suppress(ElbowroomError):  # the archive may be what failed
            self.store.save(session=session, project=self.project, events=[event])

    @contextmanager
    def surviving(self, where: str, session: str) -> Iterator[None]:
        """Whatever goes wrong in the block is recorded, and the client's work goes on."""
        try:
            yield
        except Refusal:
            raise
        except Exception as error:
            self.report(where, f"{type(error).__name__}: {error}", session)
