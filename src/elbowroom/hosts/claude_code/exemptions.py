"""Which calls keep their whole output, for hooks, which have to remember earlier calls in a file."""

from __future__ import annotations

import json

from elbowroom._base.faults import Guard
from elbowroom._base.home import checksum
from elbowroom.compress.exemptions import after_call, only_looks
from elbowroom.hosts.claude_code.client import CachedSettings
from elbowroom.hosts.claude_code.payload import Payload
from elbowroom.hosts.claude_code.session import Editing, Session
from elbowroom.hosts.claude_code.watching import SHELLS, is_passive

_REMEMBERED = 20
_COMMAND_CHARS = 1_000


def _key(tool: str, what: str) -> int:
    return checksum(f"{tool} {' '.join(what.split())}")


def would_be_exempt(command: str, session: Session, cached: CachedSettings) -> bool:
    """For the shell prefix, which sees a command before the hooks do, and not whose it is."""
    is_rerun = any(_key("Bash", command) in recent for recent in session.recent_calls.values())
    return is_rerun or cached.exemptions().cover("Bash", command)


def note_call(payload: Payload, cached: CachedSettings) -> bool:
    """Remember a call that has ended, and say whether its output is to stay whole."""
    tool, arguments, agent = payload.text("tool_name"), payload.table("tool_input"), payload.text("agent_id")
    command = arguments.text("command") if tool in SHELLS else ""
    key = _key(tool, command or json.dumps(arguments.raw, sort_keys=True))
    is_exempt = cached.exemptions().cover(tool, command)
    with Guard("state"), Editing(payload.session) as session:
        recent = session.recent_calls.pop(agent, [])
        is_exempt = is_exempt or key in recent
        session.recent_calls[agent] = after_call(
            recent, key, looks=only_looks(command) if command else is_passive(tool)
        )
        session.recent_calls = dict([*session.recent_calls.items()][-_REMEMBERED:])
        if command and payload.text("hook_event_name") == "PostToolUseFailure":
            entry = payload.text("tool_use_id"), None if is_exempt else command[:_COMMAND_CHARS]
            session.failed_commands = dict([*session.failed_commands.items(), entry][-_REMEMBERED:])
    return is_exempt
