"""Output styles. Only the chosen one is sent."""

from __future__ import annotations

import os
from collections.abc import Iterator

from elbowroom.audit.claude.place import Place
from elbowroom.audit.claude.plugins import Plugin
from elbowroom.audit.components import Component, Issue, Kind, Load, Scope, State
from elbowroom.audit.frontmatter import Document

_LIMIT_BYTES = 1 << 20
_BUILT_IN_CHARS = {"default": 0, "explanatory": 1187, "learning": 5046, "concise": 1540, "proactive": 1506}
_FRAMING_CHARS = 142
_LONG_PROMPT_FRAMING_CHARS = 216
_CODING_INSTRUCTIONS_CHARS = 3298


def _styles(place: Place, plugins: list[Plugin]) -> Iterator[tuple[Component, Document]]:
    """Where names clash, the last wins."""
    found = [
        (path, Scope.PLUGIN, plugin)
        for plugin in plugins
        for path, _ in plugin.markdown(place.files, "outputStyles", "output-styles")
    ]
    own = [
        (path, scope, None)
        for scope, folder in place.roots("output-styles")
        for path in place.files.walk(folder)
    ]
    for path, scope, plugin in (*found, *own):
        if document := place.files.document(path, _LIMIT_BYTES):
            name = document.text("name") or os.path.basename(path).removesuffix(".md")
            style = Component(
                Kind.STYLE, f"{plugin.name}:{name}" if plugin else name, scope, path, State.ON_DEMAND
            )
            style.body, style.lines, style.note = (
                document.body.strip(),
                document.lines,
                "not the chosen style",
            )
            style.plugin = plugin.id if plugin else ""
            yield style, document


def read_styles(place: Place, plugins: list[Plugin]) -> list[Component]:
    styles = list(_styles(place, plugins))
    components = [style for style, _ in styles]
    layer, wanted = place.settings.source("outputStyle"), place.settings.get("outputStyle") or "default"
    forced = [each for each in styles if each[0].plugin and each[1].flag("force-for-plugin")]
    for style, document in forced[:1] or [each for each in styles if each[0].name == wanted][-1:]:
        framing = _LONG_PROMPT_FRAMING_CHARS if place.has_long_prompt else _FRAMING_CHARS
        if place.has_long_prompt and not document.flag("keep-coding-instructions"):
            framing -= _CODING_INSTRUCTIONS_CHARS
        style.state, style.note, style.load = (
            State.RESIDENT,
            "",
            Load(style.body, framing + 2 * len(style.name)),
        )
        return components
    if layer and wanted.lower() not in _BUILT_IN_CHARS:
        message = f"`outputStyle` names {wanted!r}, and no such style exists."
        place.issues.append(Issue("ineffective-setting", layer.path, message, "Use the style's exact name."))
    elif layer and (chars := _BUILT_IN_CHARS[wanted.lower()]):
        components.append(
            Component(Kind.STYLE, wanted, layer.scope, layer.path, State.RESIDENT, Load(framing=chars))
        )
    return components
