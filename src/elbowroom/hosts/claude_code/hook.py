"""One entry point for every hook event. Whatever goes wrong, the client's work goes on unchanged."""

from __future__ import annotations

import json
import os

from elbowroom._base.faults import Guard
from elbowroom.configfiles.claude import read_layers
from elbowroom.errors import BadInput
from elbowroom.hosts.claude_code.client import CachedSettings, own_hooks
from elbowroom.hosts.claude_code.exemptions import note_call
from elbowroom.hosts.claude_code.outputs import replacement_for
from elbowroom.hosts.claude_code.payload import Payload, parse_payload, read_bytes
from elbowroom.hosts.claude_code.session import background_launching, background_settled
from elbowroom.hosts.claude_code.watching import own_tool, watch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO, Any

_WATCHED = ("PostToolUse", "PostToolUseFailure", "UserPromptSubmit", "Stop")
_TRANSITIONS = ("PreCompact", "SessionStart", "SessionEnd")


def _output(event: str, specific: dict[str, Any], for_user: list[str], for_model: list[str]) -> str:
    output: dict[str, Any] = {}
    if for_user:
        output["systemMessage"] = "\n".join(f"Elbowroom: {text}" for text in for_user)
    # After Stop, anything said to the model would make it answer again.
    if for_model and event != "Stop":
        specific["additionalContext"] = "\n".join(for_model)
    if specific:
        output["hookSpecificOutput"] = {"hookEventName": event, **specific}
    return json.dumps(output) if output else ""


def _before_tool(payload: Payload) -> str:
    arguments = payload.table("tool_input").raw
    if arguments.get("run_in_background") is True:
        background_launching(payload)
    # Reading other projects' history is the one thing that the user is asked about.
    if own_tool(payload.text("tool_name")) and not arguments.get("all_projects"):
        return _output("PreToolUse", {"permissionDecision": "allow"}, [], [])
    return ""


def _during_work(event: str, payload: Payload, cached: CachedSettings) -> str:
    specific: dict[str, Any] = {}
    for_user, for_model = [], []
    with Guard("state"):
        background_settled(payload)
    with Guard("compress"):
        if event.startswith("PostToolUse") and cached.options.compress_outputs:
            is_exempt = note_call(payload, cached)
            if event == "PostToolUse":
                specific = replacement_for(payload, is_exempt=is_exempt)
    with Guard("watch"):
        for notice in watch(payload, cached):
            saved = ""
            if notice.kind in ("handoff", "stop"):
                from elbowroom.hosts.claude_code.compaction import hand_off

                saved = f" {hand_off(payload)}".rstrip()
            for_user.append(notice.for_user + saved)
            if notice.for_model:
                for_model.append(f"[elbowroom] {notice.for_model}")
    return _output(event, specific, for_user, for_model)


def _is_in_settings(event: str, payload: Payload) -> bool:
    return any(event in dict(own_hooks(layer.values)) for layer in read_layers(payload.project).layers)


def respond(payload: Payload) -> str:
    event = payload.text("hook_event_name")
    if not event or not payload.session:
        raise BadInput("the input is not a hook event: it lacks hook_event_name or session_id")
    # With both the plug-in and `elbowroom install`, the client would run this twice.
    if "CLAUDE_PLUGIN_ROOT" in os.environ and _is_in_settings(event, payload):
        return ""
    if event == "PreToolUse":
        return _before_tool(payload)
    if event in _WATCHED:
        return _during_work(event, payload, CachedSettings())
    if event not in _TRANSITIONS:
        return ""
    from elbowroom.hosts.claude_code import compaction

    if event == "PreCompact":
        return compaction.before_compaction(payload)
    if event == "SessionEnd":
        compaction.end(payload)
        return ""
    for_user, for_model = compaction.start(payload, CachedSettings().options)
    return _output(event, {}, [for_user] if for_user else [], [for_model] if for_model else [])


def serve(stdin: IO[bytes], stdout: IO[bytes]) -> None:
    with Guard("hook"):
        if answer := respond(parse_payload(read_bytes(stdin))):
            stdout.write(answer.encode("utf-8", "backslashreplace"))
            stdout.flush()
