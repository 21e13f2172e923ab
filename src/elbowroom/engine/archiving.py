"""Archive a history for a host that compacts it by itself."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from elbowroom._base.references import ref_of
from elbowroom.digest.steps import StepReader
from elbowroom.digest.story import Story
from elbowroom.engine.originals import skeleton_of, texts_of
from elbowroom.formats import codec_for, decode_at
from elbowroom.store.contract import Document, Store


def archive(request: Mapping[str, Any], store: Store, session: str, project: str) -> str:
    codec = codec_for(request)
    reader, story = StepReader(), Story()
    messages, documents, chain = [], [], ""
    for position, raw in enumerate(codec.history(request)):
        copy, message = decode_at(codec, raw, position)
        skeleton = skeleton_of(copy, message, chain)
        chain = ref_of(skeleton)
        messages.append(message)
        documents.append(Document(skeleton, "message", "", False))
        for step in reader.read(message, position):
            story.see(step)
        story.see_rest(message, position, reader.turn, chain)
    told = story.tell(len(messages))
    pages = [Document(page, "summary", "", False) for page in told.pages]
    store.save(session=session, project=project, documents=[*texts_of(messages), *documents, *pages])
    return told.root.ref
