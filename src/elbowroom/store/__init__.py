"""The archive: every original, kept exactly, in SQLite or PostgreSQL."""

from __future__ import annotations

import os

from elbowroom._base import home
from elbowroom.errors import BadInput
from elbowroom.store.archive import Archive
from elbowroom.store.contract import Document, Event, Hit, Purged, Removed, Session, Source, Store

__all__ = ["Document", "Event", "Hit", "Purged", "Removed", "Session", "Source", "Store", "open_store"]


def open_store(
    location: str | os.PathLike[str] | None = None, *, tenant: str = "", create: bool = True
) -> Store:
    """Open a file, `:memory:` or a `postgresql://` URL, upgrading it as needed.

    Without `create`, a mistyped path is an error, not an empty store. The default store is always made.
    """
    if not isinstance(location, str | os.PathLike | None):
        raise BadInput(f"a store is a path or a URL, not {type(location).__name__}")
    place = home.default_store() if location is None else os.fspath(location)
    scheme, is_url, _ = place.partition("://")
    if is_url and scheme in ("postgresql", "postgres"):
        from elbowroom.store.postgres import Postgres

        return Archive(Postgres(place), tenant)
    if is_url and os.sep not in scheme:
        # The rest of the URL may hold a password.
        raise BadInput(f"a store is a file path or a postgresql:// URL, not a {scheme}:// URL")
    if not create and location not in (None, ":memory:") and not os.path.exists(os.path.expanduser(place)):
        raise BadInput(f"there is no store at {place}")
    from elbowroom.store.sqlite import Sqlite

    return Archive(Sqlite(place), tenant)
