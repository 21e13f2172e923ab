"""Which commands run in the background. The shell prefix cannot tell, and must leave their output alone."""

from __future__ import annotations

import os

from elbowroom.hosts.claude_code.payload import Payload
from elbowroom.hosts.claude_code.session import Editing, Session

_REMEMBERED = 200


def launching(payload: Payload) -> None:
    """The command may end before the client has told its id, so until then every output counts as its."""
    with Editing(payload.session) as session:
        session.launching.append(payload.text("tool_use_id"))


def settled(payload: Payload) -> None:
    task = payload.table("tool_response").text("backgroundTaskId")
    # A launch that the user refuses has no event of its own.
    turn_is_over = not payload.text("tool_name")
    if task or turn_is_over or payload.table("tool_input").raw.get("run_in_background"):
        with Editing(payload.session) as session:
            call = payload.text("tool_use_id")
            session.launching = [] if turn_is_over else [one for one in session.launching if one != call]
            if task:
                session.background = [*session.background, task][-_REMEMBERED:]


def may_own(session: Session, output_path: str) -> bool:
    """The client names a command's output file after its id."""
    return bool(session.launching) or os.path.basename(output_path).partition(".")[0] in session.background
