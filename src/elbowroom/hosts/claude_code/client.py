"""The client's own settings, and the size at which they make it compact. The figures are those of 2.1.358."""

from __future__ import annotations

import json
import os

from elbowroom._base.fields import items_at, text_at
from elbowroom._base.home import claude_home
from elbowroom.hosts.claude_code.facts import Facts
from elbowroom.hosts.claude_code.faults import Guard
from elbowroom.hosts.claude_code.payload import Fields
from elbowroom.hosts.claude_code.session import Session
from elbowroom.watch.window import Window

_SMALL_WINDOW = 200_000
_LARGE_WINDOW = 1_000_000
_LARGE_MARK = "[1m]"
# A model whose window is large by default is compacted as if it had this one.
_CAPPED_WINDOW = 400_000
_LEAST_COMPACT_WINDOW = 100_000
_OUTPUT_RESERVE = 20_000
_SUMMARY_RESERVE = 13_000
# A context this far past the expected point shows that the client does not compact there.
_OVERSHOOT = 1.15


def settings_files(project: str) -> dict[str, str]:
    """By scope, the strongest first."""
    return {
        "local": os.path.join(project, ".claude", "settings.local.json"),
        "project": os.path.join(project, ".claude", "settings.json"),
        "user": os.path.join(claude_home(), "settings.json"),
    }


def read_settings(project: str) -> list[Fields]:
    """The strongest first. The client itself reports a file that it cannot read."""
    found = []
    for path in settings_files(project).values():
        with Guard(None), open(path, "rb") as file:
            found.append(Fields(json.load(file)))
    return found


def is_own_command(command: object, subcommand: str) -> bool:
    if not isinstance(command, str) or not command.endswith(f" {subcommand}"):
        return False
    program = command.removesuffix(f" {subcommand}").rstrip("'\"").removesuffix(".exe")
    return program.endswith("elbowroom") and program[-10:-9] in ("", " ", "/", "\\", "'", '"')


def own_hooks_in(group: object) -> list[dict[str, str]]:
    return [hook for hook in items_at(group, "hooks") if is_own_command(text_at(hook, "command"), "hook")]


def own_hooks(settings: Fields) -> list[tuple[str, str]]:
    """The event and command of each registration of `elbowroom hook`."""
    return [
        (event, hook["command"])
        for event, groups in settings.table("hooks").raw.items()
        for group in (groups if isinstance(groups, list) else ())
        for hook in own_hooks_in(group)
    ]


def _variable(name: str) -> float:
    try:
        value = float(os.environ.get(name, ""))
    except ValueError:
        return 0
    return value if 0 < value < 1e9 else 0


def compaction_point(size: int, chosen: int, percent: float, *, capped: bool) -> int:
    """`chosen` is a window that the user has set for compaction, and `percent` their override; 0 is unset."""
    if chosen:
        size = min(size, max(chosen, _LEAST_COMPACT_WINDOW))
    elif capped and not percent:
        size = min(size, _CAPPED_WINDOW)
    usable = size - _OUTPUT_RESERVE
    # The client never meets a window smaller than its reserves, but a user may declare one.
    latest = max(usable - _SUMMARY_RESERVE, size // 2, 1)
    return min(latest, max(int(usable * percent / 100), 1)) if percent and usable > 0 else latest


def _compacts_by_itself(settings: list[Fields]) -> bool:
    if any(os.environ.get(name) in ("1", "true") for name in ("DISABLE_AUTO_COMPACT", "DISABLE_COMPACT")):
        return False
    return (
        next((s.raw["autoCompactEnabled"] for s in settings if "autoCompactEnabled" in s.raw), True)
        is not False
    )


def window_of(session: Session, tokens: int | None, facts: Facts) -> Window:
    settings = read_settings(session.project)
    chosen_model = os.environ.get("ANTHROPIC_MODEL") or next(
        filter(None, (s.text("model") for s in settings)), ""
    )
    model = session.model.lower()
    usual = facts.window(model.removesuffix(_LARGE_MARK))
    marked = _LARGE_MARK in model or (not session.window_tokens and _LARGE_MARK in chosen_model.lower())
    size = facts.options.window_tokens
    if not size:
        size = _LARGE_WINDOW if marked else session.window_tokens or usual or _SMALL_WINDOW
        size = max(size, _LARGE_WINDOW) if (tokens or 0) > _OVERSHOOT * size else size

    percent = _variable("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE")
    percent = percent if percent <= 100 else 0
    chosen = (
        int(_variable("CLAUDE_CODE_AUTO_COMPACT_WINDOW"))
        or (0 if percent else session.compact_window_tokens)
        or next(filter(None, (s.count("autoCompactWindow") for s in settings)), 0)
    )
    expected = Window(
        size, compaction_point(size, chosen, percent, capped=usual >= _LARGE_WINDOW or not usual)
    )
    whole = Window(size, compaction_point(size, 0, 0, capped=False))
    if not _compacts_by_itself(settings):
        return whole
    if (tokens or 0) > _OVERSHOOT * expected.limit and not (chosen or percent):
        # Where it does compact is now unknown, so the hand-off stays due.
        whole.handoff_at = expected.handoff_at
        return whole
    return expected
