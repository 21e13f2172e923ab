"""Read any file that holds a conversation: a request, a list of messages, a recording or a transcript."""

from __future__ import annotations

import gzip
import io
import json
import os
import re
import zlib
from collections.abc import Iterator
from importlib import resources
from typing import Any

from elbowroom._base.fields import text_at
from elbowroom.conversation import Json
from elbowroom.conversation.messages import MAX_NESTING
from elbowroom.errors import BadInput
from elbowroom.transcripts import Recording, is_transcript, read_recording
from elbowroom.transcripts.paths import in_database
from elbowroom.transcripts.reading import with_cache_use

MAX_BYTES = 512 << 20

_GZIP_MAGIC = b"\x1f\x8b"
_SUFFIX = re.compile(r"\.jsonl?(\.gz)?$", re.IGNORECASE)
# What a recording says about itself, as opposed to the request that it holds.
_ABOUT = ("id", "note", "source", "license", "format", "times")
_LATEST_TIME = 1e11


def files_below(folder: str) -> Iterator[str]:
    for current, folders, names in os.walk(folder):
        folders.sort()
        yield from (os.path.join(current, name) for name in sorted(names) if _SUFFIX.search(name))


def example() -> Recording:
    return parse((resources.files(__package__) / "example.json.gz").read_bytes(), "example")


def load(path: str) -> Recording:
    if in_database(path):
        return with_cache_use(read_recording(path), path)
    with open(path, "rb") as file:
        # A pipe can be read only once, and a transcript is never packed.
        if os.path.isfile(path) and file.peek(2)[:2] != _GZIP_MAGIC and is_transcript(path):
            return with_cache_use(read_recording(path), path)
        return parse(file.read(MAX_BYTES + 1), path)


def parse(data: bytes, name: str) -> Recording:
    data = _unpacked(data, name)
    value = _json_value(data.decode(json.detect_encoding(data), "replace"), name)
    if isinstance(value, list) and value and isinstance(value[0], dict):
        is_chat = "role" in value[0] and all(isinstance(each, dict) and "role" in each for each in value)
        if not is_chat and not any(isinstance(each, dict) and "role" in each for each in value):
            raise BadInput(f"{name} holds no messages; a transcript must be an unpacked file, one row a line")
        value = {"messages" if is_chat else "input": value}
    if not isinstance(value, dict) or not ("messages" in value or "input" in value):
        raise BadInput(f"{name} holds no conversation: it has neither `messages` nor `input`")
    return _recording(value, name)


def _unpacked(data: bytes, name: str) -> bytes:
    if data.startswith(_GZIP_MAGIC):
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise BadInput(f"{name} is a damaged gzip file: {error}") from None
    if len(data) > MAX_BYTES:
        raise BadInput(f"{name} is larger than the limit of {MAX_BYTES:,} bytes")
    return data


def _json_value(text: str, name: str) -> Any:
    """The one value in a text, or a list of them if there are several, as in JSON Lines."""
    decoder, gap = json.JSONDecoder(), re.compile(r"[\s\ufeff\x1a]*")
    values, position = [], 0
    try:
        while (blank := gap.match(text, position)) and blank.end() < len(text):
            value, position = decoder.raw_decode(text, blank.end())
            values.append(value)
    except RecursionError:
        raise BadInput(f"{name} is nested deeper than the limit of {MAX_NESTING} levels") from None
    except ValueError as error:
        raise BadInput(f"{name} is not valid JSON: {error}") from None
    if not values:
        raise BadInput(f"{name} is empty")
    is_message = isinstance(values[0], dict) and "role" in values[0]
    return values if len(values) > 1 or is_message else values[0]


def _recording(value: Json, name: str) -> Recording:
    request = {key: item for key, item in value.items() if key not in _ABOUT and item is not None}
    history = request.get("messages", request.get("input"))
    times = _times(value.get("times"), history, name)
    # A recording keeps the system prompt apart in either format, but Chat has no such field.
    if value.get("format") in ("openai", "chat") and "system" in request and isinstance(history, list):
        request["messages"] = [{"role": "system", "content": request.pop("system")}, *history]
        times = times and [None, *times]

    title = text_at(value, "id") or _SUFFIX.sub("", os.path.basename(name))
    note = text_at(value, "note")
    return Recording(title, text_at(value, "model"), request, times, warnings=[note] if note else [])


def _times(times: Any, history: Any, name: str) -> list[float | None]:
    if times is None or not isinstance(history, list):
        return []
    if (
        not isinstance(times, list)
        or len(times) != len(history)
        or not all(
            each is None or (type(each) in (int, float) and 0 <= each < _LATEST_TIME) for each in times
        )
    ):
        raise BadInput(f"{name}: `times` must give each message a time in seconds since 1970, or null")
    return times
