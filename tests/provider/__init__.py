"""The tests' stand-in for a model's provider: all three APIs on loopback, strict, with a scripted model.

A model is a function from the request (`Seen`) to its reply: a list of texts and `Call`s, a `Reply` that also
says what usage to report, or a `Raw` response.
"""

from tests.provider.replies import SHAPES, Call, call, sse
from tests.provider.server import (
    EVENT_STREAM,
    NOTES,
    PATHS,
    Provider,
    Raw,
    Reply,
    error,
    plain_provider,
    reply,
    respond,
    script,
)

__all__ = [
    "EVENT_STREAM",
    "NOTES",
    "PATHS",
    "SHAPES",
    "Call",
    "Provider",
    "Raw",
    "Reply",
    "call",
    "error",
    "plain_provider",
    "reply",
    "respond",
    "script",
    "sse",
]
