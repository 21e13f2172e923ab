"""Which usage a report covers, and on which day each moment falls."""

from __future__ import annotations

import os
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import cache

from elbowroom.cost.summary import BUCKET_SECONDS
from elbowroom.errors import BadInput
from elbowroom.transcripts.locations import CLIENTS

GROUPS = ("day", "week", "month", "model", "project", "session")
SOURCES = (*CLIENTS, "proxy")


def time_zone(name: str | None) -> tzinfo | None:
    """`None` is the local zone."""
    if name is None:
        return None
    if name.upper() == "UTC":
        return UTC
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise BadInput(f"unknown time zone {name!r}; use a name such as UTC or Europe/Berlin") from None


@cache
def period_of(day: date, by: str) -> str:
    """A week is named by its Monday."""
    if by == "week":
        day -= timedelta(days=day.weekday())
    return day.isoformat()[: 7 if by == "month" else 10]


class Selection:
    def __init__(
        self,
        since: date | None,
        until: date | None,
        timezone: str | None,
        project: str | None,
        session: str | None,
    ) -> None:
        if since and until and since > until:
            raise BadInput(f"the first day, {since}, is after the last, {until}")
        self._zone = time_zone(timezone)
        self._since, self._until = since or date.min, until or date.max
        self._project = project or ""
        self._directory = os.path.abspath(os.path.expanduser(project)) if project else None
        self._session = session or ""
        self._days: dict[float, date | None] = {}

    def covers(self, project: str, session: str) -> bool:
        """A project is chosen by its directory or by part of its path, a session by the start of its id."""
        if self._directory and (os.path.isabs(self._project) or self._project.startswith((".", "~"))):
            in_project = os.path.join(project, "").startswith(os.path.join(self._directory, ""))
        else:
            in_project = self._project.casefold() in project.casefold()
        return in_project and session.startswith(self._session)

    def day(self, time: float) -> date | None:
        """`None` outside the chosen days."""
        quarter = time // BUCKET_SECONDS
        if quarter not in self._days:
            day = datetime.fromtimestamp(quarter * BUCKET_SECONDS, self._zone).date()
            self._days[quarter] = day if self._since <= day <= self._until else None
        return self._days[quarter]

    def moment(self, time: float) -> str:
        return datetime.fromtimestamp(time, UTC).astimezone(self._zone).isoformat(timespec="seconds")
