"""One entry point for Codex's hooks. Whatever goes wrong, Codex's work goes on unchanged."""

from __future__ import annotations

import json
import os

from elbowroom._base.faults import Guard
from elbowroom._base.fields import count_at
from elbowroom._base.home import codex_home
from elbowroom.compress import SMALL_CHARS
from elbowroom.hosts.claude_code.client import CachedSettings
from elbowroom.hosts.claude_code.exemptions import note_call
from elbowroom.hosts.claude_code.outputs import compress
from elbowroom.hosts.claude_code.payload import Payload, parse_payload, read_bytes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO

LIMIT_KEY = "model_auto_compact_token_limit"

_DEFAULT_LIMIT = 245_000
_OWN_TOKENS = 15_000  # of Codex's instructions, tools and summary


def _limit(project: str) -> int:
    from elbowroom.configfiles.editing import ConfigFile
    from elbowroom.configfiles.syntax import TOML

    folders = (os.path.join(project, ".codex"), codex_home())
    limits = (
        count_at(ConfigFile(os.path.join(one, "config.toml"), TOML).value, LIMIT_KEY) for one in folders
    )
    return next(filter(None, limits), _DEFAULT_LIMIT)


def _archive(payload: Payload, project: str) -> None:
    from elbowroom.engine import Engine
    from elbowroom.transcripts import read_recording

    with Engine(project=project) as engine:
        engine.archive(read_recording(payload.text("transcript_path")).request, payload.session)


def _digest(payload: Payload, project: str) -> str:
    from elbowroom.handoff.compaction import digest_beside_summary

    free = _limit(project) - _OWN_TOKENS
    return digest_beside_summary([payload.text("transcript_path")], payload.session, project, free=free)[0]


def _shorter(payload: Payload, project: str) -> str | None:
    """A replacement also takes away the exit status, so the output must itself say how its run ended.

    In code mode the output goes to the model's script, and Codex takes no replacement.
    """
    if note_call(payload, CachedSettings()) or payload.text("tool_name") != "Bash":
        return None
    output, command = payload.text("tool_response"), payload.table("tool_input").text("command")
    is_cut = output.startswith("Warning: truncated output")
    if len(output) < SMALL_CHARS or is_cut or payload.text("tool_use_id").startswith("exec-"):
        return None
    from elbowroom.conversation import runs, shell

    # After `; true`, no status speaks for the command, and only its own words can.
    verdict = runs.judge(f"{command}; true", output, 0)
    if not shell.is_check(command) or not (verdict.passed or verdict.failed):
        return None
    return compress(
        output,
        session=payload.session,
        project=project,
        tool="Bash",
        command=command,
        failed=verdict.failed,
        cap=None,
        shown=None,
    )


def _for_model(text: str) -> dict[str, object]:
    return {"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": text}}


def respond(payload: Payload) -> dict[str, object]:
    event, project = payload.text("hook_event_name"), os.path.realpath(payload.text("cwd") or ".")
    has_log = bool(payload.text("transcript_path"))  # not under --ephemeral
    if event == "PreCompact" and has_log:
        _archive(payload, project)
    elif event == "SessionStart" and payload.text("source") == "compact" and has_log:
        return _for_model(_digest(payload, project))
    elif event == "SessionStart" and payload.text("source") in ("startup", "clear"):
        from elbowroom.handoff.waiting import notice_for

        for_user, for_model = notice_for(project, payload.session)
        return {"systemMessage": f"Elbowroom: {for_user}", **_for_model(for_model)} if for_user else {}
    elif event == "PostToolUse" and (short := _shorter(payload, project)):
        return {"continue": False, "stopReason": short}
    return {}


def serve(stdin: IO[bytes], stdout: IO[bytes]) -> None:
    with Guard("codex hook"):
        if answer := respond(parse_payload(read_bytes(stdin))):
            from elbowroom._base.references import well_formed

            stdout.write(well_formed(json.dumps(answer, ensure_ascii=False)).encode())
            stdout.flush()
