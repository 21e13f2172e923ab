"""A transcript as one request that holds the whole history."""

from __future__ import annotations

from typing import Any

from msgspec import Struct


class Recording(Struct):
    """`times` and `prompt_tokens` have one entry for each item of the request's `messages` or `input`."""

    id: str
    model: str
    request: dict[str, Any]
    times: list[float | None] = []
    compactions: list[int] = []  # the index of the first item after each of the client's compactions
    warnings: list[str] = []
    prompt_tokens: list[int | None] = []  # as the provider counted it, on the first item of each answer
    summaries: list[str] = []  # what the client wrote at each compaction; "" if that is not logged
    client: str = ""
    project: str = ""
    typed: dict[str, str] = {}  # for each text that the client wrote, the user's own words in it, or ""
