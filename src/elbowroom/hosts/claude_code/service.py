"""What the mod may ask of Python. Each method of `Service` is one request.

The client loads a mod unasked only from the user's own folder. So the mod of a project's install is there
too, and names that project as its `scope`.
"""

from __future__ import annotations

import os
from typing import Any

from elbowroom.compress import SMALL_CHARS
from elbowroom.hosts.claude_code.client import CachedSettings, window_of
from elbowroom.hosts.claude_code.outputs import compress
from elbowroom.hosts.claude_code.payload import Payload
from elbowroom.hosts.claude_code.session import read_session
from elbowroom.hosts.claude_code.watching import SHELLS

_CUT_BY_CLIENT = "characters truncated] ..."


def _messages_in(transcript: str) -> int:
    with open(transcript, "rb") as file:
        return sum(b'"message":' in line for line in file)


class Service:
    METHODS = ("serves", "digest", "shrink")

    def serves(self, session: str, project: str, scope: str) -> bool:
        """A session that has entered a worktree has another `project` than it began with."""
        return scope in ("", os.path.realpath(project)) or scope == read_session(session).project

    def digest(
        self,
        session: str,
        project: str,
        scope: str,
        *,
        transcript: str,
        agent: str,
        focus: str,
        after: int = 0,
        draft: dict[str, Any] | None = None,
    ) -> dict[str, Any] | None:
        """A `draft` stands if it still fits beside the `after` tokens that the client has kept.

        The client writes its log with a delay, so a draft also has to have seen every message.
        """
        # A session may keep no log, as under --no-session-persistence.
        if not self.serves(session, project, scope) or not os.path.exists(transcript):
            return None
        state = read_session(session)
        own = Payload({"transcript_path": transcript, "agent_id": agent}).transcript
        free = window_of(state, None, CachedSettings(), behind_proxy=False).limit - after
        messages = _messages_in(own)
        if draft and draft["messages"] == messages and draft["tokens"] <= free // 2:
            return draft
        from elbowroom.handoff.compaction import digest_beside_summary

        logs = [own] if agent else [*state.earlier, own]
        text, tokens = digest_beside_summary(logs, session, os.path.realpath(project), free=free, focus=focus)
        return {"text": text, "tokens": tokens, "messages": messages}

    def shrink(
        self, session: str, project: str, scope: str, *, text: str, tool: str, call: str = ""
    ) -> str | None:
        """The short form of a failed command's output. One that the client has cut would mislead."""
        if (
            not self.serves(session, project, scope)
            or not (cached := CachedSettings()).options.compress_outputs
        ):
            return None
        # The mod is not told the command. The hook, which has run by now, was.
        command = read_session(session).failed_commands.get(call, "")
        if command is None or cached.exemptions().cover(tool, command):
            return None
        status, _, output = text.partition("\n")
        is_whole = _CUT_BY_CLIENT not in output and "[elbowroom" not in output
        if (
            tool not in SHELLS
            or not status.startswith("Exit code ")
            or not is_whole
            or len(output) < SMALL_CHARS
        ):
            return None
        short = compress(
            output,
            session=session,
            project=os.path.realpath(project),
            tool=tool,
            command=command,
            failed=True,
            cap=len(output),
            shown=len(output),
        )
        return short and f"{status}\n{short}"
