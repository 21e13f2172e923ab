"""Sessions with their cost. Every figure comes from the cost report, so the page and the command agree."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from elbowroom.cost.reasons import Reasons
from elbowroom.cost.report import Books
from elbowroom.cost.sessions import books_by_session
from elbowroom.cost.summary import BUCKET_SECONDS
from elbowroom.dashboard.catalog import Catalog, Conversation, Session
from elbowroom.errors import BadInput
from elbowroom.store import Session as Archived
from elbowroom.store import Store

Json = dict[str, Any]


def _reasons(books: Books) -> Reasons:
    summaries = [each.summary for each in books.sessions]
    return Reasons(summaries, books.selection, books.prices, listed=sys.maxsize)


def _last_used(session: Session, books: Books | None) -> float | None:
    """A file that was copied or restored is newer than its requests, so the last request sets a limit."""
    summaries = (each.summary for each in (books.sessions if books else ()))
    quarters = [bucket.tariff.time for summary in summaries for bucket in summary.buckets]
    touched = max((each.time for each in session.conversations), default=None)
    if quarters and not (touched and 0 <= touched - max(quarters) < BUCKET_SECONDS):
        return max(quarters)
    return touched


class Spending:
    def __init__(self, books: Books, store: Store) -> None:
        self._books, self._store = books, store
        self.catalog = Catalog(books.sessions, store)
        self._own_books = books_by_session(books, self.catalog.owners)
        # The library can compress an output without naming a session, and that saves money too.
        if times := [each.time for each in books.events.compress if not each.session]:
            self.catalog.add_archived(Archived("", "", times[0], times[-1]))

    @cached_property
    def _compactions(self) -> Counter[str]:
        events = self._store.events(kinds=["compact"])
        names = (event.session for event in events if self._books.selection.day(event.time))
        return Counter(self.catalog.owner_of(name).id for name in names)

    def listing(self) -> Json:
        """The rows of `cost --by session` in their order, and then the sessions that have no known spend."""
        report = self._books.report("session")
        spent = {row["session"]: row for row in report["rows"]}
        others = [
            each for each in self.catalog.sessions.values() if each.id not in spent and self._is_in(each)
        ]
        others.sort(key=lambda each: -each.conversations[0].time)
        rows = [self._row(name, spent.get(name)) for name in (*spent, *(each.id for each in others))]
        return {**report, "rows": rows, "recorded": len(self.catalog.sessions)}

    def _is_in(self, session: Session) -> bool:
        books, source = self._books, self._books.source
        is_of_source = any(each.source == source for each in session.conversations)
        own = self._own_books.get(session.id)
        fits = (fit.time for fit in (own.events.fit if own else ()))
        times = [*fits, _last_used(session, own) or 0.0]
        return (not source or is_of_source) and any(map(books.selection.day, times))

    def session(self, name: str) -> Session:
        return self.catalog.sessions.get(name) or Session(name)

    def _recorders(self, session: Session) -> Iterator[str]:
        yield from (each.transcript.client for each in session.conversations if each.transcript)
        own = self._own_books.get(session.id)
        if own and own.events.usage:
            yield "proxy"
        elif any(each.archived for each in session.conversations):
            yield "store"

    def _row(self, name: str, spent: Json | None) -> Json:
        session, own = self.session(name), self._own_books.get(name)
        conversations = session.conversations
        row = {
            "session": name,
            "title": session.title(self._store),
            "project": conversations[0].project if conversations else "",
            "time": _last_used(session, own),
            "recorders": list(dict.fromkeys(self._recorders(session))),
            "is_counted": spent is not None,
            "folds": self._compactions[name],
            **(spent or {}),
        }
        if own:
            reasons, day = _reasons(own), own.selection.day
            misses, fits = reasons.cache_misses(), [fit for fit in own.events.fit if day(fit.time)]
            row.setdefault("requests", len(fits))
            row["folds"] += sum(fit.folded for fit in fits)
            row["recalls"] = sum(bool(day(recall.time)) for recall in own.events.recall)
            row["misses"] = {key: misses[key] for key in ("count", "cost")}
            row["causes"] = {each["cause"]: each["cost"] for each in misses["causes"]}
            row["files"] = {each["path"]: each["cost"] for each in reasons.repeated_reads()["files"]}
            row["resident"] = reasons.resident()["cost"]
            row["saved"] = own.saved()
        return row

    def details(self, name: str) -> Json:
        session, own = self.session(name), self._own_books.get(name)
        if not (session.conversations or own):
            raise BadInput(f"there is no session {name!r}; its transcript may have been deleted")
        report = own and own.report("session")
        misses = _reasons(own).cache_misses()["largest"] if own else []
        return {
            **self._row(name, next(iter(report["rows"]), None) if report else None),
            "report": report,
            "conversations": [*map(self._about, session.conversations)],
            "every_miss": sorted(misses, key=lambda miss: miss["time"]),
            "every_recall": self._recalls(own) if own else [],
        }

    def _about(self, conversation: Conversation) -> Json:
        folds = sum(
            event.kind == "compact" or bool(event.data.get("folded"))
            for each in conversation.archived
            for event in self._store.events(kinds=["fit", "compact"], session=each.id)
        )
        title = conversation.title(self._store)
        return {"key": conversation.keys[0], "id": conversation.id, "title": title, "folds": folds}

    def _recalls(self, own: Books) -> list[Json]:
        """An MCP server may not know its session, so the cost report decides whose a recall is."""
        times = {recall.time for recall in own.events.recall}
        events = self._store.events(kinds=["recall"], since=min(times)) if times else []
        return [{**event.data, "time": event.time} for event in events if event.time in times]
