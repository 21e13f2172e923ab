"""Which part of the archive a search covers, and the quickest way to keep to it.

The index itself narrows a search to a session or a project. It knows neither speakers nor dates, and looking
those up for a match costs twenty times as much as finding the match. So as few as possible are looked up.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

from msgspec import Struct

from elbowroom._base.moments import Moment, seconds_at
from elbowroom.errors import BadInput
from elbowroom.store.contract import ROLES, Filters
from elbowroom.store.database import HIGHEST_ID, TIME, Condition, Match, Transaction
from elbowroom.store.index import project_scope, scope_term, session_scope, tenant_scope
from elbowroom.store.passages import POSITION_BITS

_MOST_LISTED = 12_000  # links


def filters_of(
    *, role: str | None, failed: bool | None, since: Moment | None, until: Moment | None
) -> Filters:
    if role is not None and (not isinstance(role, str) or role not in ROLES):
        raise BadInput(f"role must be one of {', '.join(ROLES)}, not {role!r:.40}")
    if not isinstance(failed, bool | None):
        raise BadInput(f"failed must be true or false, not {failed!r:.40}")
    first, last = (None if moment is None else seconds_at(moment) for moment in (since, until))
    return Filters(role=role, failed=failed, since=first, until=last)


def _spoken_by(role: str) -> Condition:
    kinds = [kind.encode() for kind in ROLES[role]]
    return f"l.kind IN ({','.join('?' * len(kinds))})", kinds


class Scope(Struct, frozen=True):
    tenant: bytes
    session: int | None
    project: bytes | None
    filters: Filters

    @property
    def name(self) -> str:
        if self.session is not None:
            return session_scope(self.session)
        return tenant_scope(self.tenant) if self.project is None else project_scope(self.tenant, self.project)

    @property
    def links(self) -> Condition:
        """What a link `l` and its session `s` must be, to be a hit's source."""
        filters, tests = self.filters, list[tuple[str, Sequence[Any]]]()
        if self.session is not None:
            tests.append(("l.session = ?", [self.session]))
        elif self.project is not None:
            tests.append(("l.project = ?", [self.project]))
        if filters.role:
            tests.append(_spoken_by(filters.role))
        if filters.failed is not None:
            tests.append(("COALESCE(l.failed, 0) = ?", [int(filters.failed)]))
        if filters.since is not None:
            tests.append((f"{TIME} >= ?", [filters.since]))
        if filters.until is not None:
            tests.append((f"{TIME} < ?", [filters.until]))
        sql = " AND ".join(["l.searchable = 1", *(test for test, _ in tests)])
        return sql, [value for _, values in tests for value in values]


def _listed(db: Transaction, scope: Scope) -> list[int] | None:
    """Every entry that passes, if there are few enough to list. A user says little, and few calls fail."""
    role, failed = scope.filters.role, scope.filters.failed
    if scope.session is not None or not (role or failed):
        return None
    test, tested = _spoken_by(role) if role and not failed else ("l.failed = 1", ())
    few = f"SELECT l.id FROM links l WHERE l.searchable = 1 AND {test}"
    if db.run(f"{few} LIMIT 1 OFFSET ?", (*tested, _MOST_LISTED)):
        return None
    condition, values = scope.links
    passing = f"""SELECT l.document FROM links l CROSS JOIN sessions s
        WHERE s.id = l.session AND {test} AND {condition}"""
    sql = f"""SELECT e.id FROM links o CROSS JOIN entries e
        WHERE o.document IN ({passing}) AND o.searchable = 1 AND e.link = o.id AND e.scopes LIKE ?"""
    return [entry for (entry,) in db.run(sql, (*tested, *values, f"%{scope.name}%"))]


def _test_of_entries(db: Transaction, scope: Scope) -> Condition | None:
    """Any use of an entry's text may pass, not only the indexed one."""
    if scope.filters == Filters():
        return None
    if (listed := _listed(db, scope)) is not None:
        # Adding 0 keeps the database from asking the index about each entry apart.
        return f"{{entry}} + 0 IN ({','.join(map(str, listed)) or 0})", ()
    sql, values = scope.links
    exists = f"""EXISTS (SELECT 1 FROM entries e CROSS JOIN links l CROSS JOIN sessions s
        WHERE e.id = {{entry}} AND l.document = e.passage >> {POSITION_BITS}
        AND s.id = l.session AND {sql})"""
    return exists, values


def _first_entry_after(db: Transaction, scope: Scope) -> int:
    """About where the index goes on after the last session that was in use between the dates."""
    since, until = scope.filters.since, scope.filters.until
    if scope.session is not None or (since is None and until is None):
        return HIGHEST_ID
    last_link = """SELECT max((SELECT id FROM links WHERE session = s.id ORDER BY document DESC LIMIT 1))
        FROM sessions s WHERE tenant = ? AND last_used >= ? AND first_used < ?"""
    sql = f"SELECT id FROM entries WHERE link > ({last_link}) ORDER BY link LIMIT 1"
    rows = db.run(sql, (scope.tenant, since or 0.0, math.inf if until is None else until))
    return rows[0][0] if rows else HIGHEST_ID


class Sieve:
    """Finds the entries that match a query and pass the filters."""

    def __init__(self, db: Transaction, scope: Scope) -> None:
        self._db, self._term = db, scope_term(scope.name)
        self._test = _test_of_entries(db, scope)
        self._later = _first_entry_after(db, scope)

    @property
    def has_filters(self) -> bool:
        return self._test is not None

    def pages(self, match: Match, size: int, *, then: int = 0, since: int = 0) -> Iterator[list[int]]:
        """Newest first: `size` entries, and `then` so many at a time.

        What was indexed after the dates comes last. It seldom passes, but may, if a text came again later.
        """
        parts = [(self._later, self._test)]
        if self._test and self._later < HIGHEST_ID:
            parts.append((HIGHEST_ID, (f"{{entry}} >= {self._later} AND {self._test[0]}", self._test[1])))
        for below, test in parts:
            while True:
                found = self._db.matching(self._term, match, limit=size, below=below, since=since, only=test)
                if found:
                    yield found
                if len(found) < size:
                    break
                size, below = then or size, found[-1]

    def newest(self, match: Match, limit: int) -> list[int]:
        return list(islice(chain.from_iterable(self.pages(match, limit)), limit))
