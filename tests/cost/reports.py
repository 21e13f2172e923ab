from contextlib import closing

from elbowroom.cost import cost_report
from elbowroom.store import Event, open_store
from tests.transcripts.logs import OPUS, START


def report(by="day", **options):
    return cost_report(by, **{"timezone": "UTC", **options})


def counts(usage):
    return tuple(usage[key] for key in ("requests", "input", "output", "cache_read", "cache_write"))


def totals(**options):
    return counts(report(**options)["totals"])


def inputs(by, **options):
    return {row[by]: row["input"] for row in report(by, **options)["rows"]}


def record(kind, session="main", at=0, **data):
    with closing(open_store()) as store:
        store.save(session=session, events=[Event(kind, START + at, data)])


def proxied(id, session="main", at=0, model=OPUS, **usage):
    record("usage", session, at, id=id, model=model, **usage)
