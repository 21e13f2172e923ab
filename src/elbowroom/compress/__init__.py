"""Compress a tool's output. Pure: the caller archives the original under `ref`.

Most outputs are small and a hook imports this, so everything past the bypass loads on first use.
"""

from __future__ import annotations

from elbowroom.errors import BadInput

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from elbowroom.compress.contract import Compressor, Earlier, Shrunk

SMALL_CHARS = 2_000
MAX_CHARS = 100_000_000
UNCHANGED = "unchanged"


def shrink(
    text: str,
    *,
    ref: str,
    query: str = "",
    asked: bool = True,
    tool: str = "",
    command: str = "",
    failed: bool = False,
    max_chars: int | None = None,
    earlier: Sequence[Earlier] = (),
    extra: Sequence[Compressor] = (),
) -> Shrunk:
    """The text itself, or a shorter one that starts with a marker naming `ref`.

    `asked` says that the caller wants this output compressed, and that `query`, if any, is a question about
    it, which allows a deep cut. Otherwise the cut is cautious and the query only ranks what is kept.
    `max_chars` is a hard cap that even source code obeys.
    """
    from elbowroom.compress.contract import Shrunk

    if len(text) < SMALL_CHARS and (max_chars is None or len(text) <= max_chars):
        return Shrunk(text, UNCHANGED)
    if len(text) > MAX_CHARS:
        raise BadInput(f"the text has {len(text):,} characters; the limit for compression is {MAX_CHARS:,}")
    from elbowroom.compress.job import Job
    from elbowroom.compress.pipeline import run

    job = Job(
        query=query,
        asked=asked and bool(query.strip()),
        in_passing=not asked,
        tool=tool,
        command=command,
        failed=failed,
        max_chars=max_chars,
    )
    return run(text, ref, job, earlier, extra)
