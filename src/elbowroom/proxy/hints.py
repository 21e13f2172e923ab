"""What a client says about a request beside its messages: whose it is, and whether it is a side question."""

import hashlib
from collections.abc import Mapping

from elbowroom._base.fields import text_at
from elbowroom._base.references import to_bytes
from elbowroom.conversation import Json

_CLAUDE_CODE_SESSION = "x-claude-code-session-id"
_SESSION_HEADERS = ("x-elbowroom-session", _CLAUDE_CODE_SESSION, "thread-id", "session-id", "session_id")
_LONGEST_ID = 100


def _own_session(request: Json, root: str) -> str:
    """An application's users may all begin alike, and must not find each other's words by searching."""
    named = text_at(request, "safety_identifier") or text_at(request, "user")
    user = named or text_at(request.get("metadata"), "user_id")
    return f"proxy-{hashlib.sha256(to_bytes(root + user)).hexdigest()[:16]}"


def session_of(headers: Mapping[str, str], request: Json, root: str = "") -> str:
    """The client's own id where there is one, so that hooks, transcripts and the proxy agree on it."""
    given = next((headers[name] for name in _SESSION_HEADERS if headers.get(name)), "")
    session = given[:_LONGEST_ID] or _own_session(request, root)
    agent = headers.get("x-claude-code-agent-id", "")[:_LONGEST_ID]
    return f"{session}/{agent}" if agent else session


def is_aside(headers: Mapping[str, str], history: list[Json], request: Json) -> bool:
    """Whether this is a question beside the conversation, such as for a title, that has no next turn."""
    thinking = request.get("thinking") or {"type": "disabled"}
    return (
        _CLAUDE_CODE_SESSION in headers
        and not request.get("tools")
        and thinking.get("type") == "disabled"
        and not any(message.get("role") == "assistant" for message in history)
    )
