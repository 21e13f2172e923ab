from elbowroom._base.references import ref_of
from elbowroom.store import Document


def keep(store, *texts, session="s", project="", label=""):
    """Save the texts and return their references."""
    store.save(session=session, project=project, documents=[Document(t, "result", label) for t in texts])
    return [ref_of(text) for text in texts]


def found(store, query, **options):
    return [hit.ref for hit in store.search(query, **options)]
