"""The digest for a host that compacts by itself, made from its log."""

from __future__ import annotations

from collections.abc import Sequence

from elbowroom.budgets import digest_tokens
from elbowroom.engine import Engine
from elbowroom.formats import codec_for
from elbowroom.handoff.work import recordings_of, typed_in


def digest_beside_summary(
    transcripts: Sequence[str],
    session: str,
    project: str,
    *,
    free: int,
    focus: str = "",
) -> tuple[str, int]:
    """The digest to add to a client's own compaction, and its tokens. The transcripts are archived.

    It is sized as a fold of the log's last request would be, but leaves half of the `free` tokens free.
    """
    recordings = recordings_of(transcripts)
    request = recordings[-1].request
    key = codec_for(request).key
    whole = {**request, key: [message for one in recordings for message in one.request[key]]}
    before = next(filter(None, reversed(recordings[-1].prompt_tokens)), 0)
    with Engine(project=project) as engine:
        text = engine.compact(
            whole,
            session,
            tokens=digest_tokens(before, free),
            focus=focus,
            with_rules=False,
            with_latest=False,
            typed=typed_in(recordings),
        )
        return text, engine.count(text, recordings[-1].model)
