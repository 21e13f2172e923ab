"""A view as one file. It may be passed on, so its secrets are masked, and only its owner can read it."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable
from functools import cache
from typing import Any

import msgspec

from elbowroom._base.masking import MASK, masked, secret_spans
from elbowroom.dashboard.page import render_page

_ECHO_CHARS = range(8, 201)
# The page looks these values up, so they must stay even if a password is spelled the same.
_OWN_WORDS = ("policy", "kind", "cut", "bucket", "client")


def _map_strings(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: item if key in _OWN_WORDS else _map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_map_strings(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _without_secrets(answer: Any) -> Any:
    """A digest or a label may quote a password without the words that gave it away in the original."""
    secrets: set[str] = set()

    @cache
    def hide_named(text: str) -> str:
        spans = secret_spans(text)
        secrets.update(text[start:end] for start, end in spans if end - start in _ECHO_CHARS)
        return masked(text) if spans else text

    hidden = _map_strings(msgspec.to_builtins(answer), hide_named)
    echoes = sorted(
        (each for each in secrets if "\n" not in each and masked(each) == each), key=len, reverse=True
    )

    def hide_echoes(text: str) -> str:
        for echo in echoes:
            text = text.replace(echo, MASK)
        return text

    return _map_strings(hidden, hide_echoes)


def audit_page(report: Any) -> str:
    return render_page(["audit"], {"audit": _without_secrets(report)})


def replay_page(answer: dict[str, Any]) -> str:
    """`answer` comes from a `ReplayView`."""
    return render_page(["replay", "search"], {"replay": _without_secrets(answer)})


def write_page(path: str, page: str) -> None:
    with open(path, "w", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        # An older file keeps its mode unless it is changed. A pipe or a terminal is left as it is.
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            os.chmod(path, 0o600)
        file.write(page)
