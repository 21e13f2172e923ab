"""Images, documents and sound: the files in a message, and what each costs by its header and size."""

from __future__ import annotations

import base64
import io
import logging
import math
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from elbowroom.conversation import Json, Media

# Providers scale a larger image down, so its cost has a ceiling.
_PIXELS_PER_TOKEN = 750
_IMAGE_TOKENS = range(85, 4_785)
_UNSEEN_IMAGE_TOKENS = 1_600
_PAGE_TOKENS = 3_000
_PAGE_BYTES = 60_000
_SOUND_BYTES_PER_TOKEN = 500
_HEADER_CHARS = 200_000
_JPEG_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_DATA_URL = re.compile(r"data:(image/[\w.+-]+|application/pdf);base64,")
_PAGES_A_PART = 5


class File(NamedTuple):
    """An image or a PDF, apart from how a format spells it."""

    media_type: str
    data: str  # base64
    name: str = ""

    @property
    def is_image(self) -> bool:
        return self.media_type.startswith("image/")

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.data}"


def files_in(value: Any) -> Iterator[File]:
    """The images and PDFs that a message of any format holds itself. Links and uploads are left out."""
    if isinstance(value, list):
        for item in value:
            yield from files_in(item)
    elif isinstance(value, dict):
        urls = [value.get(key) for key in ("url", "image_url", "file_data")]
        if value.get("type") == "base64":
            urls = [f"data:{value.get('media_type')};base64,{value.get('data')}"]
        for url in urls:
            if isinstance(url, str) and (found := _DATA_URL.match(url)):
                yield File(found[1], url[found.end() :])
        yield from files_in(list(value.values()))


def in_parts(pdf: File) -> list[File]:
    """A long PDF in parts of a few pages, since the whole may not fit the budget."""
    data = _decoded(pdf.data)
    if (total := _pages(data)) <= _PAGES_A_PART:
        return [pdf]
    import pypdf

    reader, parts = pypdf.PdfReader(io.BytesIO(data)), []
    for start in range(0, total, _PAGES_A_PART):
        writer, written, stop = pypdf.PdfWriter(), io.BytesIO(), min(start + _PAGES_A_PART, total)
        for page in reader.pages[start:stop]:
            writer.add_page(page)
        writer.write(written)
        name = f"pages {start + 1}-{stop} of {total}"
        parts.append(File(pdf.media_type, base64.b64encode(written.getvalue()).decode(), name))
    return parts


def _payload(value: Any) -> str:
    """The base64 data in a block, wherever its format keeps it."""
    if isinstance(value, dict):
        found = (
            item if key in ("data", "file_data") and isinstance(item, str) else _payload(item)
            for key, item in value.items()
        )
        return max(found, key=len, default="")
    return value if isinstance(value, str) and value.startswith("data:") else ""


def _decoded(payload: str) -> bytes:
    data = payload.partition(",")[2] if payload.startswith("data:") else payload
    try:
        return base64.b64decode(data[: len(data) // 4 * 4])
    except ValueError:
        return b""


def _pixels(data: bytes) -> int:
    if data.startswith(b"\x89PNG"):
        return math.prod(struct.unpack_from(">II", data, 16))
    if data.startswith(b"GIF8"):
        return math.prod(struct.unpack_from("<HH", data, 6))
    if data[8:16] == b"WEBPVP8X":
        return (int.from_bytes(data[24:27], "little") + 1) * (int.from_bytes(data[27:30], "little") + 1)
    if data[8:16] == b"WEBPVP8 ":
        return math.prod(side & 0x3FFF for side in struct.unpack_from("<HH", data, 26))
    position = 2
    while data.startswith(b"\xff\xd8"):
        marker, length = struct.unpack_from(">xBH", data, position)
        if marker in _JPEG_FRAMES:
            return math.prod(struct.unpack_from(">HH", data, position + 5))
        position += 2 + length
    return 0


def image(block: Json) -> Media:
    try:
        pixels = _pixels(_decoded(_payload(block)[:_HEADER_CHARS]))
    except struct.error:
        pixels = 0
    tokens = math.ceil(pixels / _PIXELS_PER_TOKEN) if pixels else _UNSEEN_IMAGE_TOKENS
    return Media("image", min(max(tokens, _IMAGE_TOKENS.start), _IMAGE_TOKENS.stop))


def _pages(data: bytes) -> int:
    if b"%PDF" in data[:1024]:
        import pypdf  # slow to import, and most requests hold no PDF

        logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # a flaw in the file is not ours to report
        with suppress(Exception):  # a damaged or locked file raises errors of every kind
            return len(pypdf.PdfReader(io.BytesIO(data)).pages)
    return 0


def document(block: Json) -> Media:
    data = _decoded(_payload(block))
    pages = _pages(data)
    return Media("document", (pages or 1 + len(data) // _PAGE_BYTES) * _PAGE_TOKENS, pages)


def sound(block: Json) -> Media:
    return Media("sound", 1 + len(_payload(block)) // _SOUND_BYTES_PER_TOKEN)
