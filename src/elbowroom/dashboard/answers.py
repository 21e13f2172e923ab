"""The questions that the page may ask. None of them changes the archive, a transcript or a setting."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from contextlib import closing
from datetime import date, timedelta
from typing import Any

from elbowroom._base.home import default_store, store_exists
from elbowroom.audit import audit_json
from elbowroom.audit.components import CLIENTS
from elbowroom.cost.report import Books, open_books
from elbowroom.dashboard import catalog
from elbowroom.dashboard.comparison import Block, aligned
from elbowroom.dashboard.search import search
from elbowroom.dashboard.server import Question
from elbowroom.dashboard.sessions import ConversationView, ReplayView, conversation_view
from elbowroom.dashboard.spending import Spending
from elbowroom.dashboard.texts import Shown, shown, shown_around
from elbowroom.errors import BadInput, StoreError
from elbowroom.replay.playback import DEFAULT_BUDGET, Options, replay
from elbowroom.replay.scores import report_of
from elbowroom.settings import model_table
from elbowroom.store import Store, open_store
from elbowroom.transcripts import read_recording

Parameters = Mapping[str, str]

_PERIODS = ("day", "week", "month")


def _number(parameters: Parameters, name: str, default: int, most: int) -> int:
    value = parameters.get(name, str(default))
    if not (value.isascii() and value.isdecimal() and len(value) < 12 and int(value) <= most):
        raise BadInput(f"{name} must be a whole number up to {most:,}")
    return int(value)


def _one_of(parameters: Parameters, name: str, choices: tuple[str, ...]) -> str:
    if (value := parameters.get(name, choices[0])) not in choices:
        raise BadInput(f"{name} must be one of {', '.join(choices)}")
    return value


def _day(parameters: Parameters, name: str) -> date | None:
    try:
        return date.fromisoformat(parameters[name]) if name in parameters else None
    except ValueError:
        raise BadInput(f"{name} must be a day such as 2026-06-30") from None


class Answers:
    def __init__(self, store: str | None, directory: str) -> None:
        self._location = store or default_store()
        if store and not store_exists(self._location):
            raise BadInput(f"there is no store at {store}")
        self._directory = directory
        self._store: Store | None = None
        self._nothing = open_store(":memory:")
        self._lock = threading.Lock()
        self.questions: dict[str, Question] = {
            "spend": self._spend,
            "sessions": self._sessions,
            "session": self._session,
            "conversations": self._conversations,
            "conversation": self._conversation,
            "replay": self._replay,
            "search": self._search,
            "text": self._text,
            "alignment": self._alignment,
            "audit": self._audit,
        }

    def _archive(self) -> Store:
        """Looking does not create an archive, but one that appears later is picked up."""
        with self._lock:
            if self._store is None and store_exists(self._location):
                self._store = open_store(self._location)
            return self._store or self._nothing

    def _archive_if_sound(self) -> tuple[Store, list[str]]:
        """For the views that have transcripts to show even when the archive cannot be opened."""
        try:
            return self._archive(), []
        except StoreError as error:
            return self._nothing, [str(error)]

    def close(self) -> None:
        for store in filter(None, (self._store, self._nothing)):
            store.close()

    def _books(self, parameters: Parameters) -> tuple[Books, Store]:
        days, since = _number(parameters, "days", 0, 36_500), _day(parameters, "since")
        store, warnings = self._archive_if_sound()
        books = open_books(
            since=since or (date.today() - timedelta(days=days - 1) if days else None),
            until=_day(parameters, "until"),
            source=parameters.get("source"),
            store=store,
        )
        books.warnings[:0] = warnings
        return books, store

    def _spend(self, parameters: Parameters) -> dict[str, Any]:
        by = _one_of(parameters, "by", _PERIODS)
        books, _ = self._books(parameters)
        return {**books.report(by), "projects": books.sums("project")["rows"]}

    def _sessions(self, parameters: Parameters) -> dict[str, Any]:
        return Spending(*self._books(parameters)).listing()

    def _session(self, parameters: Parameters) -> dict[str, Any]:
        """A session by its `id`, or by the `key` of the conversation to show."""
        books, store = self._books({})
        spending, conversation = Spending(books, store), None
        if key := parameters.get("key"):
            session, conversation = spending.catalog.find(key)
        elif (session := spending.session(parameters.get("id", ""))).conversations:
            conversation = session.conversations[0]
        return {
            **spending.details(session.id),
            "warnings": books.warnings,
            "key": conversation and conversation.keys[0],
            "conversation": conversation and conversation_view(conversation, store, model_table()),
        }

    def _conversations(self, parameters: Parameters) -> dict[str, Any]:
        books, store = self._books({})
        listed = [
            {"key": each.keys[0], "id": each.id, "title": each.listed_title(store)}
            | {"source": each.source, "project": each.project, "time": each.time}
            for each in catalog.Catalog(books.sessions, store).newest_first()
        ]
        return {"conversations": listed, "warnings": books.warnings}

    def _conversation(self, parameters: Parameters) -> ConversationView:
        books, store = self._books({})
        _, conversation = catalog.Catalog(books.sessions, store).find(parameters.get("key", ""))
        view = conversation_view(conversation, store, model_table())
        view.warnings += books.warnings
        return view

    def _replay(self, parameters: Parameters) -> dict[str, Any]:
        budget = _number(parameters, "budget", DEFAULT_BUDGET, 100_000_000)
        recording = read_recording(catalog.transcript_at(parameters.get("key", "")).path)
        view = ReplayView()
        with closing(open_store(":memory:")) as store:
            replayed = replay(recording, Options(budget), store, model_table())
            view.add(replayed, store)
        return view.answer(report_of([replayed.summary], budget))

    def _search(self, parameters: Parameters) -> dict[str, Any]:
        store, session = self._archive(), parameters.get("session")
        # Only the cost report knows all of a session's names, and only a search of one session needs them.
        known = catalog.Catalog(self._books({})[0].sessions if session else [], store)
        query, role, project = parameters.get("q", ""), parameters.get("role"), parameters.get("project")
        return search(store, known, query, session=session, role=role, project=project)

    def _text(self, parameters: Parameters) -> Shown:
        text = self._archive().read(parameters.get("ref", ""))
        return shown_around(text, _number(parameters, "line", 1, 10**10), parameters.get("words", ""))

    def _alignment(self, parameters: Parameters) -> list[Block]:
        read = self._archive().read
        return aligned(*(shown(read(parameters.get(name, ""))).text for name in ("shown", "ref")))

    def _audit(self, parameters: Parameters) -> dict[str, Any]:
        return audit_json(self._directory, client=_one_of(parameters, "client", CLIENTS))
