"""What the requests of one tenant share: an engine, its view of the archive, and its sessions' names."""

from __future__ import annotations

import hashlib
import logging
import time
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from elbowroom._base.faults import Guard
from elbowroom._base.fields import text_at
from elbowroom._base.recent import Recent
from elbowroom._base.references import to_bytes
from elbowroom.conversation import Json
from elbowroom.engine import Engine
from elbowroom.errors import ElbowroomError
from elbowroom.formats.replies import MessageKey, WireFormat
from elbowroom.proxy.chain import Chain, chain_of
from elbowroom.proxy.errors import Refusal
from elbowroom.proxy.metrics import Metrics
from elbowroom.proxy.reading import Reading, RequestReader
from elbowroom.store import Event, Store

_CLAUDE_CODE_SESSION = "x-claude-code-session-id"
_SESSION_HEADERS = ("x-elbowroom-session", _CLAUDE_CODE_SESSION, "thread-id", "session-id", "session_id")
_LONGEST_ID = 100


def _own_session(request: Json, root: str) -> str:
    """An application's users may all begin alike, and must not find each other's words by searching."""
    named = text_at(request, "safety_identifier") or text_at(request, "user")
    user = named or text_at(request.get("metadata"), "user_id")
    return f"proxy-{hashlib.sha256(to_bytes(root + user)).hexdigest()[:16]}"


def session_of(headers: Mapping[str, str], request: Json, root: str = "") -> str:
    """The client's own id where there is one, so that hooks, transcripts and the proxy agree on it."""
    given = next((headers[name] for name in _SESSION_HEADERS if headers.get(name)), "")
    session = given[:_LONGEST_ID] or _own_session(request, root)
    agent = headers.get("x-claude-code-agent-id", "")[:_LONGEST_ID]
    return f"{session}/{agent}" if agent else session


def is_aside(headers: Mapping[str, str], history: list[Json], request: Json) -> bool:
    """Whether this is a question beside the conversation, such as for a title, that has no next turn."""
    thinking = request.get("thinking") or {"type": "disabled"}
    return (
        _CLAUDE_CODE_SESSION in headers
        and not request.get("tools")
        and thinking.get("type") == "disabled"
        and not any(message.get("role") == "assistant" for message in history)
    )


log = logging.getLogger("elbowroom.proxy")

_ERROR_CHARS = 300


class Sent(NamedTuple):
    """The last request of a conversation that the engine fitted."""

    covers: int  # how many messages of the history it stands for
    chain: str  # where that history's chain ended
    body: bytes


class Memory:
    """What the proxy caches beside the engine. All tenants share it, so its bounds hold for the process."""

    def __init__(self, bytes_each: int) -> None:
        self.sent: Recent[Hashable, Sent] = Recent(bytes_each)
        self.chains: Recent[Hashable, Chain] = Recent(bytes_each)
        self.reader = RequestReader(bytes_each)

    @property
    def bytes(self) -> int:
        return self.sent.bytes + self.chains.bytes + self.reader.recent.bytes


class Tenant:
    def __init__(self, store: Store, engine: Engine, metrics: Metrics, project: str, memory: Memory) -> None:
        self.store, self.engine, self.metrics, self.project = store, engine, metrics, project
        self._memory = memory

    def read(self, body: bytes, codec: WireFormat, headers: Mapping[str, str]) -> Reading | None:
        return self._memory.reader.read(body, codec.key, (self, codec.format, session_of(headers, {})))

    def last_sent(self, conversation: str) -> Sent | None:
        return self._memory.sent.get((self, conversation))

    def keep_sent(self, conversation: str, sent: Sent) -> None:
        self._memory.sent.put((self, conversation), sent, len(sent.body))

    def chain_of(self, keys: Sequence[MessageKey], session: str) -> Chain:
        """Hashes only what the conversation has added since its last request."""
        name = self, session, hash(next((key for key in keys if key.role != "system"), None))
        chain = chain_of(keys, self._memory.chains.get(name))
        self._memory.chains.put(name, chain, chain.sizes[-1])
        return chain

    def report(self, where: str, error: str, session: str) -> None:
        error = error[:_ERROR_CHARS]
        self.metrics.faults.inc()
        log.warning("%s: %s", where, error)
        event = Event("fault", time.time(), {"where": f"proxy: {where}", "error": error})
        with suppress(ElbowroomError):  # the archive may be what failed
            self.store.save(session=session, project=self.project, events=[event])

    def surviving(self, where: str, session: str) -> Guard:
        return Guard(where, partial(self.report, session=session), but=(Refusal,))
