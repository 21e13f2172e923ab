"""Moments as people and models write them, and as hits show them."""

from __future__ import annotations

import re
import time
from contextlib import suppress
from datetime import date, datetime

from elbowroom.errors import BadInput

Moment = float | str | date

DAY_SECONDS = 86_400

_UNIT_SECONDS = {"h": 3600, "d": DAY_SECONDS, "": DAY_SECONDS, "w": 7 * DAY_SECONDS}
_DAYS_BACK = {"today": 0, "yesterday": 1}


def age_seconds(text: str) -> float | None:
    """Of an age such as `12h`, `30d` or `8w`. A bare number counts days."""
    found = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([hdw]?)", text.strip().lower())
    return float(found[1]) * _UNIT_SECONDS[found[2]] if found else None


def seconds_at(moment: Moment) -> float:
    """Seconds since the epoch. A day means its start, and a time without a zone is local."""
    if isinstance(moment, int | float) and not isinstance(moment, bool) and abs(moment) < 1e12:
        return float(moment)
    with suppress(ValueError, OverflowError, OSError):
        if isinstance(moment, str) and (back := _DAYS_BACK.get(moment.strip().lower())) is not None:
            return seconds_at(date.fromordinal(date.today().toordinal() - back))
        # A bare number is no age here, since it could be a year.
        if (
            isinstance(moment, str)
            and moment.strip()[-1:].isalpha()
            and (age := age_seconds(moment)) is not None
        ):
            return time.time() - age
        if isinstance(moment, str | date):
            return datetime.fromisoformat(str(moment).strip()).timestamp()
    raise BadInput(
        f"{moment!r:.40} is not a time; write 2026-03-01, 2026-03-01T14:30, today, or an age such as 12h"
    )


def local_minute(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))
