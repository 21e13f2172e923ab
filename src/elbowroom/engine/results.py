"""What the engine returns."""

from __future__ import annotations

from typing import Any

from msgspec import Struct


class Fitted(Struct, frozen=True, kw_only=True):
    request: dict[str, Any]
    tokens_before: int
    tokens_after: int
    folded: bool  # this call folded, so the request does not extend the one before it
    budget: int
    repairs: int = 0  # calls and results whose pairing this call mended
    digest: str | None = None  # the text that stands for the folded turns, once there are any
    format: str = ""
    chain: str = ""  # the reference of the whole history


class Compressed(Struct, frozen=True, kw_only=True):
    text: str
    ref: str  # of the original, which is archived whether or not it shrank
    kind: str
    tokens_before: int
    tokens_after: int
