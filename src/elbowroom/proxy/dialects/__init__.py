"""What differs between the three APIs once a reply is involved. The engine's codecs read requests only."""

from elbowroom.proxy.dialects.anthropic import Anthropic
from elbowroom.proxy.dialects.base import Dialect
from elbowroom.proxy.dialects.chat import Chat
from elbowroom.proxy.dialects.responses import Responses

ANTHROPIC, CHAT, RESPONSES = Anthropic(), Chat(), Responses()

# Matched by ending, because gateways put their own paths in front.
_ROUTES: tuple[tuple[str, Dialect, bool], ...] = (
    ("/v1/messages", ANTHROPIC, False),
    ("/v1/messages/count_tokens", ANTHROPIC, True),
    ("/chat/completions", CHAT, False),
    ("/responses", RESPONSES, False),
    ("/responses/input_tokens", RESPONSES, True),
    ("/responses/compact", RESPONSES, True),
)


def route_of(path: str) -> tuple[Dialect, bool] | None:
    """The API that a path belongs to, and whether it only reads a history, without continuing it."""
    path = path.rstrip("/")
    return next(((dialect, counts) for ending, dialect, counts in _ROUTES if path.endswith(ending)), None)
