"""The cost report, as plain JSON."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from typing import TYPE_CHECKING, get_args

from msgspec import Struct

from elbowroom._base.plurals import counted
from elbowroom.cost.events import LOGGING_DELAY, Events, Note, read_events, root_of, with_proxied
from elbowroom.cost.index import Session, load_sessions
from elbowroom.cost.pricing import Json, PriceList, Total, sum_of
from elbowroom.cost.reasons import Reasons
from elbowroom.cost.savings import SUMMARIES_SESSION, savings
from elbowroom.cost.selection import GROUPS, SOURCES, Selection, period_of
from elbowroom.cost.summary import Summary
from elbowroom.errors import BadInput
from elbowroom.settings import model_table
from elbowroom.transcripts.ledger import Part, Skipped
from elbowroom.transcripts.locations import CLIENTS

if TYPE_CHECKING:
    from elbowroom.store import Store

_VERSION = 1
_NOTE = (
    "Costs are estimates at list prices for API tokens. They are not a bill, least of all on a subscription."
)
_EXTRA = "extra_"
_NO_PROJECT = "(unknown)"


class _Sums:
    def __init__(self, by: str, selection: Selection, prices: PriceList) -> None:
        self._by, self._selection, self._prices = by, selection, prices
        self._cells: dict[tuple[str, str, Part], Total] = defaultdict(Total)
        self._sessions: dict[str, Json] = {}

    def add(self, summary: Summary) -> None:
        by, project = self._by, summary.project or _NO_PROJECT
        last_day = None
        for bucket in summary.buckets:
            tariff = bucket.tariff
            if day := self._selection.day(tariff.time):
                names = {"model": tariff.model, "project": project, "session": summary.session}
                label = names[by] if by in names else period_of(day, by)
                self._cells[label, tariff.model, bucket.part].add_bucket(bucket, self._prices[tariff])
                last_day = max(day, last_day or day)
        if by == "session" and last_day:
            about = {"project": project, "source": summary.source, "last_day": ""}
            about = self._sessions.setdefault(summary.session, about)
            about["last_day"] = max(about["last_day"], last_day.isoformat())

    def total(self) -> Total:
        return sum_of(self._cells.values())

    def to_json(self) -> Json:
        parts: dict[str, Total] = {part: Total() for part in get_args(Part)}
        models: dict[str, dict[str, Total]] = defaultdict(lambda: defaultdict(Total))
        for (label, model, part), usage in sorted(self._cells.items()):
            parts[part].add(usage)
            if not part.startswith(_EXTRA):
                models[label][model].add(usage)
        rows: list[Json] = [
            {self._by: label}
            | self._sessions.get(label, {})
            | sum_of(usages.values()).to_json()
            | {"models": {model: usage.to_json() for model, usage in usages.items()}}
            for label, usages in models.items()
        ]
        if self._by in ("model", "project", "session"):
            rows.sort(key=lambda row: -(row["cost"] or 0))
        own = {part: usage for part, usage in parts.items() if not part.startswith(_EXTRA)}
        return {
            "rows": rows,
            "totals": sum_of(own.values()).to_json(),
            "parts": {part: usage.to_json() for part, usage in own.items()},
            "extra": {
                part.removeprefix(_EXTRA): usage.to_json() for part, usage in parts.items() if part not in own
            },
            "grand_total": self.total().to_json(),
            "unpriced_models": sorted(
                {model for (_, model, _), usage in self._cells.items() if usage.has_unpriced}
            ),
        }


def _skipped_rows(sessions: Sequence[Session]) -> tuple[Json, list[str]]:
    skipped = Skipped()
    for session in sessions:
        skipped.add(session.summary.skipped)
    counts = {"cut_off": skipped.cut_off, "corrupt": skipped.corrupt, "unknown": skipped.unknown}
    if not (total := sum(counts.values())):
        return counts, []
    kinds = ", ".join(f"{count:,} {kind.replace('_', ' ')}" for kind, count in counts.items() if count)
    example = next(session.summary.damaged_log for session in sessions if session.summary.damaged_log)
    return counts, [f"skipped {counted(total, 'row')} ({kinds}), for example in {example}"]


def _gather(source: str | None, events: Events, prices: PriceList, warnings: list[str]) -> list[Session]:
    start = events.start

    def meets_events(summary: Summary) -> bool:
        return start is not None and any(each.tariff.time > start - LOGGING_DELAY for each in summary.buckets)

    sessions = [
        session
        for client in CLIENTS
        if source in (None, client)
        for session in load_sessions(client, warnings, in_detail=meets_events, on_models=prices.learn)
    ]
    return with_proxied(sessions, events.usage) if events.usage and source not in CLIENTS else sessions


def _saved(
    events: Events, sessions: Sequence[Session], source: str | None, selection: Selection, prices: PriceList
) -> Json | None:
    projects = {session.summary.session: session.summary.project for session in sessions}

    def is_chosen(note: Note) -> bool:
        session = root_of(note.session)
        if source and session not in projects:
            return False
        return selection.covers(projects.get(session) or note.project, session) and bool(
            selection.day(note.time)
        )

    summaries = _Sums("model", selection, prices)
    for summary in (session.summary for session in sessions):
        if summary.session == SUMMARIES_SESSION and selection.covers(summary.project, summary.session):
            summaries.add(summary)
    return savings(events, sessions, prices, is_chosen, summaries.total().to_json()["cost"])


class Books(Struct):
    """All that a report is made from. It is read once, and can be reported on in several ways."""

    sessions: list[Session]
    events: Events
    selection: Selection
    prices: PriceList
    source: str | None
    about: Json  # the time zone and the days
    warnings: list[str]

    @property
    def chosen(self) -> list[Session]:
        covers = self.selection.covers
        return [each for each in self.sessions if covers(each.summary.project, each.summary.session)]

    def saved(self) -> Json | None:
        return _saved(self.events, self.sessions, self.source, self.selection, self.prices)

    def sums(self, by: str) -> Json:
        sums = _Sums(by, self.selection, self.prices)
        for each in self.chosen:
            sums.add(each.summary)
        return sums.to_json()

    def report(self, by: str) -> Json:
        chosen, selection, prices = self.chosen, self.selection, self.prices
        summaries = [each.summary for each in chosen]
        sums, reasons = self.sums(by), Reasons(summaries, selection, prices)
        why = {
            "cache_misses": reasons.cache_misses(),
            "largest_outputs": reasons.largest_outputs(),
            "repeated_reads": reasons.repeated_reads(),
            "resident": reasons.resident(),
            "saved": self.saved(),
        }
        prices.save()
        skipped, skip_warnings = _skipped_rows(chosen)
        return {
            "version": _VERSION,
            "note": _NOTE,
            "by": by,
            **self.about,
            **sums,
            "why": why,
            "remedies": reasons.to_do(why),
            "skipped_rows": skipped,
            "warnings": self.warnings + skip_warnings,
        }


def open_books(
    *,
    since: date | None = None,
    until: date | None = None,
    timezone: str | None = None,
    source: str | None = None,
    project: str | None = None,
    session: str | None = None,
    store: Store | str | os.PathLike[str] | None = None,
) -> Books:
    if source not in (None, *SOURCES):
        raise BadInput(f"unknown source {source!r}; choose {', '.join(SOURCES)}")
    selection, prices = Selection(since, until, timezone, project, session), PriceList(model_table())
    warnings: list[str] = []
    # Older records are not read, but those just before the first day can match or precede one within it.
    start = (since - date(1970, 1, 1)).total_seconds() - 2 * LOGGING_DELAY if since else 0.0
    events = read_events(store, start, warnings)
    sessions = _gather(source, events, prices, warnings)
    about = {
        "timezone": timezone or "local",
        "since": since and since.isoformat(),
        "until": until and until.isoformat(),
    }
    return Books(sessions, events, selection, prices, source, about, warnings)


def cost_report(
    by: str = "day",
    *,
    since: date | None = None,
    until: date | None = None,
    timezone: str | None = None,
    source: str | None = None,
    project: str | None = None,
    session: str | None = None,
    store: Store | str | os.PathLike[str] | None = None,
) -> Json:
    """`since` and `until` are inclusive, in `timezone` or else the local one. docs/cost.md has the shape."""
    if by not in GROUPS:
        raise BadInput(f"cannot group by {by!r}; choose {', '.join(GROUPS)}")
    books = open_books(
        since=since,
        until=until,
        timezone=timezone,
        source=source,
        project=project,
        session=session,
        store=store,
    )
    return books.report(by)
