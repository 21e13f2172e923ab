"""Hits in the archive, each with the title of its session and without secrets."""

from __future__ import annotations

from typing import Any

from msgspec import structs

from elbowroom._base.masking import masked
from elbowroom.dashboard.catalog import Catalog
from elbowroom.store import Hit, Store

_MOST_HITS = 50


def _masked(hit: Hit) -> Hit:
    """The store shows a session its own secrets, for the sake of its model. A screen has other readers."""
    return structs.replace(hit, snippet=masked(hit.snippet), label=masked(hit.label))


def search(
    store: Store, catalog: Catalog, query: str, *, session: str | None, role: str | None, project: str | None
) -> dict[str, Any]:
    def hits_in(name: str | None) -> list[Hit]:
        return store.search(query, session=name, project=project, role=role, limit=_MOST_HITS)

    if session:
        names = catalog.sessions[session].archived_names if session in catalog.sessions else []
        found = [_masked(hit) for name in names or [session] for hit in hits_in(name)]
        hits = sorted(found, key=lambda hit: (hit.partial, -hit.score))[:_MOST_HITS]
        scope = f"the session {session}"
    else:
        hits = hits_in(None)
        scope = f"the project {project}" if project else "every session of the archive"
    named = filter(None, {session, *(hit.session for hit in hits)})
    titles = {name: catalog.owner_of(name).title(store) for name in named}
    return {"hits": hits, "scope": scope, "titles": titles}
