"""Auto-memory: the start of MEMORY.md is resident, and topic files wait to be read."""

from __future__ import annotations

import os

from elbowroom.audit.claude.instructions import LIMIT_BYTES
from elbowroom.audit.claude.place import Place
from elbowroom.audit.claude.settings import is_true
from elbowroom.audit.components import Component, Kind, Load, Scope, State

_LINES = 200
_CHARS = 25_000
_FRAMING_CHARS = 210
_CUT_NOTICE_CHARS = 230
_QUOTED_IN_NOTICE = 80


def memory_is_off(place: Place) -> bool:
    variable = place.settings.variable("CLAUDE_CODE_DISABLE_AUTO_MEMORY")
    return is_true(variable) or (not variable and place.settings.get("autoMemoryEnabled") is False)


def _load_index(component: Component) -> None:
    lines = component.body.split("\n")
    text = "\n".join(lines[:_LINES])
    if len(text) > _CHARS:
        end = text.rfind("\n", 0, _CHARS + 1)
        text = text[: end if end > 0 else _CHARS]
    kept = text.count("\n") + 1
    framing = _FRAMING_CHARS + len("> ") * kept
    if text != component.body:
        component.cut = (
            f"only {kept:,} of its {len(lines):,} lines load (at most {_LINES}, or {_CHARS:,} characters)"
        )
        framing += _CUT_NOTICE_CHARS + len("".join(lines[kept : kept + 1])[:_QUOTED_IN_NOTICE])
    component.state, component.load = State.RESIDENT, Load(text, framing, component.path)


def read_memory(place: Place) -> list[Component]:
    if not place.personal:
        return []
    folder, components = place.memory_folder(), []
    for path in place.files.walk(folder):
        document = place.files.document(path, LIMIT_BYTES)
        if document is None or not (text := place.files.without_comments(document.body).strip()):
            continue
        name = os.path.relpath(path, folder)
        component = Component(
            Kind.MEMORY, name, Scope.LOCAL, path, State.ON_DEMAND, body=text, lines=document.lines
        )
        if memory_is_off(place):
            component.state, component.note = State.OFF, "auto-memory is switched off"
        elif name == "MEMORY.md":
            _load_index(component)
        components.append(component)
    return components
