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
from elbowroom.cost import cost_report
from elbowroom.dashboard import catalog
from elbowroom.dashboard.server import Question
from elbowroom.dashboard.sessions import (
    ReplayView,
    SessionView,
    Shown,
    archived_session,
    logged_session,
    shown,
)
from elbowroom.errors import BadInput, StoreError
from elbowroom.replay.playback import DEFAULT_BUDGET, Options, replay
from elbowroom.replay.scores import report_of
from elbowroom.settings import model_table
from elbowroom.store import Store, open_store
from elbowroom.transcripts import read_recording

Parameters = Mapping[str, str]

_MOST_HITS = 50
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
            "conversations": self._conversations,
            "conversation": self._conversation,
            "replay": self._replay,
            "search": self._search,
            "text": self._text,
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

    def _spend(self, parameters: Parameters) -> dict[str, Any]:
        days = _number(parameters, "days", 0, 36_500)
        filters: dict[str, Any] = {
            "since": date.today() - timedelta(days=days - 1) if days else None,
            "source": parameters.get("source"),
        }
        store, warnings = self._archive_if_sound()
        report = cost_report(_one_of(parameters, "by", _PERIODS), store=store, **filters)
        return {
            **report,
            "warnings": [*warnings, *report["warnings"]],
            "projects": cost_report("project", store=store, **filters)["rows"],
        }

    def _conversations(self, parameters: Parameters) -> dict[str, Any]:
        store, warnings = self._archive_if_sound()
        transcripts, left_out = catalog.transcripts_listed()
        listed = sorted([*transcripts, *catalog.sessions_listed(store)], key=lambda each: -each.time)
        return {"conversations": listed, "warnings": [*warnings, *left_out]}

    def _conversation(self, parameters: Parameters) -> SessionView:
        key = parameters.get("key", "")
        if key.startswith(catalog.ARCHIVED):
            return archived_session(self._archive(), key.removeprefix(catalog.ARCHIVED))
        transcript = catalog.transcript_at(key)
        store, warnings = self._archive_if_sound()
        events = store.events(kinds=["compress", "recall", "fault"], session=transcript.id)
        view = logged_session(
            read_recording(transcript.path), catalog.listed(transcript).title, events, model_table()
        )
        view.warnings += warnings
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
        session = parameters.get("session")
        hits = self._archive().search(parameters.get("q", ""), session=session, limit=_MOST_HITS)
        scope = f"the session {session}" if session else "every session of the archive"
        return {"hits": hits, "scope": f"{scope}, but not the clients' transcripts"}

    def _text(self, parameters: Parameters) -> Shown:
        return shown(self._archive().read(parameters.get("ref", "")))

    def _audit(self, parameters: Parameters) -> dict[str, Any]:
        return audit_json(self._directory, client=_one_of(parameters, "client", CLIENTS))
