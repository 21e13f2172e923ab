"""What becomes of each component when the client compacts the conversation."""

from __future__ import annotations

from elbowroom.audit.components import Component, Kind, State

TOKENS_KEPT_OF_A_SKILL = 5_000
TOKENS_KEPT_OF_ALL_SKILLS = 25_000
_CHARS_PER_TOKEN = 4  # the client's own reckoning, in any script

RELOADED = "reloaded"
_UNTIL_READ = "dropped until a file is read"


def fate(component: Component, client: str) -> str:
    if not component.is_active or (component.kind is Kind.STYLE and component.state is not State.RESIDENT):
        return ""
    if component.kind in (Kind.SKILL, Kind.COMMAND):
        if client != "claude-code":
            return _UNTIL_READ
        return "truncated" if len(component.body) > TOKENS_KEPT_OF_A_SKILL * _CHARS_PER_TOKEN else RELOADED
    if component.kind is Kind.HOOK:
        return RELOADED if component.runs_again else "dropped"
    return _UNTIL_READ if component.state is State.ON_DEMAND else RELOADED
