"""The `[summaries]` table of the settings file."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from elbowroom.errors import BadInput

_URL = re.compile(r"https?://[^\s/@?#]+(/\S*)?")
_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*|")


class SummarySettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    url: str
    model: Annotated[str, Meta(min_length=1)]
    api: Literal["openai", "anthropic"] = "openai"
    api_key_env: str = ""
    window_tokens: Annotated[int, Meta(ge=4000)] = 32_000
    summary_tokens: Annotated[int, Meta(ge=200)] = 2000
    chunks_per_fold: Annotated[int, Meta(ge=1, le=100)] = 4
    timeout_seconds: Annotated[float, Meta(gt=0, le=280)] = 120.0
    tokens_per_day: Annotated[int, Meta(ge=1)] = 1_000_000
    body: dict[str, Any] = {}

    def __post_init__(self) -> None:
        # Neither message repeats the value, which may be a key in the wrong place.
        if not _URL.fullmatch(self.url):
            raise ValueError("url must start with http:// or https:// and hold no credentials")
        if not _VARIABLE.fullmatch(self.api_key_env):
            raise ValueError("api_key_env must be the name of an environment variable, not the key itself")


def checked_settings(values: object, where: str) -> SummarySettings:
    try:
        return msgspec.convert(values, SummarySettings)
    except msgspec.ValidationError as error:
        raise BadInput(f"{where}: {error}") from None
