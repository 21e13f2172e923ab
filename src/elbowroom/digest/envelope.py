"""How a digest opens and closes, so that it is known again when a host has stored it."""

from __future__ import annotations

import re

from elbowroom._base.references import MARK, REFERENCE

OPENING = f"{MARK} digest of earlier turns; all of them: ref="
CLOSING = f"\n{MARK} digest ends]"
_ROOT = re.compile(rf"{re.escape(OPENING)}({REFERENCE.pattern})")


def root_of(text: str) -> str | None:
    """The reference to everything that a digest stands for; `None` if the text is no digest."""
    found = _ROOT.match(text)
    return found[1] if found else None


def after_digest(text: str) -> str:
    """What a host has joined to a digest. The last closing counts, since quoted output may hold another."""
    _, closing, rest = text.rpartition(CLOSING)
    return rest.strip() if closing and root_of(text) else ""
