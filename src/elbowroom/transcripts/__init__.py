"""Readers for the logs that Claude Code, Codex, pi and OpenCode keep.

Names load on first use, because a hook imports `tail` at every tool call.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from elbowroom.transcripts.inventory import Inventory, read_inventory
    from elbowroom.transcripts.locations import Transcript, find_transcripts, project_of
    from elbowroom.transcripts.reading import is_transcript, read_recording
    from elbowroom.transcripts.rows import Recording
    from elbowroom.transcripts.tail import LatestUsage, latest_usage

__all__ = [
    "Inventory",
    "LatestUsage",
    "Recording",
    "Transcript",
    "find_transcripts",
    "is_transcript",
    "latest_usage",
    "project_of",
    "read_inventory",
    "read_recording",
]

_MODULES = {
    "inventory": ("Inventory", "read_inventory"),
    "locations": ("Transcript", "find_transcripts", "project_of"),
    "reading": ("is_transcript", "read_recording"),
    "rows": ("Recording",),
    "tail": ("LatestUsage", "latest_usage"),
}


def __getattr__(name: str) -> object:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(__import__(f"{__name__}.{module}", fromlist=[name]), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
