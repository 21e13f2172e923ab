"""Join the proxy's records to the transcripts, so that a request that is in both counts once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from elbowroom.cost.condensing import fullest, summarize
from elbowroom.cost.events import Reply
from elbowroom.cost.index import Session
from elbowroom.transcripts.ledger import MADE_UP_ID, NO_WINDOW, Ledger, Request, Skipped

# Codex logs a request's usage only after its tool calls end, which can wait on the user.
LOGGING_DELAY = 86_400

_Held = tuple[Session, Request]


def root_of(session: str) -> str:
    """The proxy names a subagent's session `SESSION/AGENT`."""
    return session.partition("/")[0]


def _request(reply: Reply, number: int) -> Request:
    counts = reply.input, reply.output, reply.cache_read, reply.cache_write
    # Some servers give every reply the same id, and each record is a request all the same.
    request = Request(f"proxy:{number}", reply.time, reply.model, *counts, window=0)
    request.cache_write_1h = min(reply.cache_write_1h, reply.cache_write)
    request.part = "subagents" if "/" in reply.session else "conversation"
    return request


class _Logged:
    """The transcripts' requests. Each can be matched once."""

    def __init__(self, sessions: Sequence[Session]) -> None:
        self._by_id: dict[str, _Held] = {}
        self._by_counts: dict[tuple[int, int, int], list[_Held]] = defaultdict(list)
        for session in sessions:
            requests = fullest(session.ledgers)
            for row in (row for ledger in session.ledgers for row in ledger.requests):
                if requests[row.id] is not row:
                    # Emptied, so that a lesser row cannot overtake one that the proxy corrects downwards.
                    row.output = 0
            for key, request in requests.items():
                if key in session.counted_elsewhere:
                    continue
                if key.startswith(MADE_UP_ID):
                    self._by_counts[request.prompt, request.cache_read, request.output].append(
                        (session, request)
                    )
                else:
                    self._by_id[key] = session, request

    def take(self, reply_id: str, request: Request) -> _Held | None:
        if held := self._by_id.pop(reply_id, None):
            return held
        alike = self._by_counts.get((request.prompt, request.cache_read, request.output), [])
        for index, (_, logged) in enumerate(alike):
            if abs(logged.time - request.time) < LOGGING_DELAY:
                return alike.pop(index)
        return None


def _correct(logged: Request, seen: Request) -> bool:
    """The proxy saw the provider's own answer. A client may log an early count, or several rounds as one."""
    if (logged.prompt, logged.output, logged.cache_read) == (seen.prompt, seen.output, seen.cache_read):
        return False
    for field in ("input", "output", "cache_read", "cache_write", "cache_write_1h"):
        setattr(logged, field, getattr(seen, field))
    return True


def with_proxied(sessions: Sequence[Session], replies: Sequence[Reply]) -> list[Session]:
    """Requests that only the proxy saw join the transcript of their session, or else stand as their own."""
    logged = _Logged(sessions)
    by_name = {session.summary.session: session for session in sessions if session.ledgers}
    conversations = defaultdict(list)
    for number, reply in enumerate(replies):
        request = _request(reply, number)
        conversations[reply.session].append((reply, request, logged.take(reply.id, request)))
    changed: dict[int, Session] = {}
    alone: dict[str, list[Ledger]] = defaultdict(list)
    for name, rows in sorted(conversations.items()):
        owner = next((held[0] for _, _, held in rows if held), by_name.get(root_of(name)))
        if owner is None:
            requests = [request for _, request, _ in rows]
            alone[root_of(name)].append(Ledger(root_of(name), rows[0][0].project, requests, Skipped()))
            continue
        for _, request, held in rows:
            if held:
                owner = held[0]
            else:
                request.window = NO_WINDOW
                owner.ledgers[0].requests.append(request)
            if not held or _correct(held[1], request):
                changed[id(owner)] = owner
    for session in changed.values():
        damaged_log = session.summary.damaged_log
        session.summary = summarize(session.ledgers, session.summary.source, session.counted_elsewhere)
        session.summary.damaged_log = damaged_log
    return [*sessions, *(Session(summarize(ledgers, "proxy"), ledgers) for ledgers in alone.values())]
