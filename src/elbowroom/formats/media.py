"""Images, documents and sound: the files in a message, and what each costs by its header and size."""

from __future__ import annotations

import base64
import io
import logging
import math
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from elbowroom._base.fields import value_at
from elbowroom.conversation import Json, Media, Opaque
from elbowroom.conversation.messages import compact_json

# Providers scale a larger image down, so its cost has a ceiling.
_PIXELS_PER_TOKEN = 750
_IMAGE_TOKENS = range(85, 4_785)
_UNSEEN_IMAGE_TOKENS = 1_600
_LOW_DETAIL_TOKENS = 350  # at most 512 pixels a side
_PAGE_TOKENS = 3_000
_PAGE_BYTES = 60_000
_TEXT_BYTES_PER_TOKEN = 3
_SOUND_TOKENS_A_SECOND = 32
_SOUND_BYTES_A_SECOND = 12_000  # for a compressed recording
_VIDEO_BYTES_PER_TOKEN = 500
_HEADER_CHARS = 200_000
_JPEG_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_PAGES_A_PART = 5

_DATA_URL = re.compile(r"data:([\w.+/-]*)(?:;[\w.+=-]+){0,4};base64,")
_BASE64 = re.compile(r"[\w+/=\r\n-]+", re.ASCII)
_SHORTEST_FILE_CHARS = 64
_SHORTEST_BLOB_CHARS = 1_000  # a shorter run of such characters may be an id or a hash
_SIGNATURES = (
    (rb"\x89PNG", "image/png"),
    (rb"\xff\xd8\xff", "image/jpeg"),
    (rb"GIF8", "image/gif"),
    (rb"RIFF....WEBP", "image/webp"),
    (rb"<svg|<\?xml", "image/svg+xml"),
    (rb"%PDF", "application/pdf"),
    (rb"RIFF....WAVE|ID3|OggS|fLaC", "audio/*"),
    (rb"....ftyp|\x1a\x45\xdf\xa3", "video/*"),
)
_READABLE = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")
# The model reads these fields as text, whatever they hold.
_TEXT_FIELDS = frozenset(["text", "stdout", "stderr", "logs", "code", "arguments", "input"])


class File(NamedTuple):
    """A file, apart from how a format spells it."""

    media_type: str
    data: str  # base64
    name: str = ""

    @property
    def is_image(self) -> bool:
        return self.media_type.startswith("image/")

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.data}"


def _type_by_header(data: str) -> str:
    header = _decoded(data[:_SHORTEST_FILE_CHARS])
    return next((kind for pattern, kind in _SIGNATURES if re.match(pattern, header, re.DOTALL)), "")


def _binary(text: str, field: str, holder: Json) -> File | None:
    """The data in a string, if that is what it holds. Encrypted or unknown data has no media type."""
    if field in _TEXT_FIELDS:
        return None
    if url := _DATA_URL.match(text):
        return File(url[1], text[url.end() :])
    if field == "data" and holder.get("type") == "base64":
        return File(str(holder.get("media_type")), text)
    if field.startswith("encrypted_"):
        return File("", text)
    if len(text) >= _SHORTEST_FILE_CHARS and _BASE64.fullmatch(text):
        kind = _type_by_header(text)
        return File(kind, text) if kind or len(text) >= _SHORTEST_BLOB_CHARS else None
    return None


def _replacing_binary(value: Any, replace: Callable[[File], Any], field: str, holder: Json) -> Any:
    if isinstance(value, dict):
        return {key: _replacing_binary(item, replace, key, value) for key, item in value.items()}
    if isinstance(value, list):
        return [_replacing_binary(item, replace, field, holder) for item in value]
    file = _binary(value, field, holder) if isinstance(value, str) else None
    return replace(file) if file else value


def without_binary(value: Any) -> tuple[Any, list[File]]:
    """A copy of any JSON with a note in place of each piece of binary data, and those pieces."""
    found = []

    def note(file: File) -> str:
        found.append(file)
        return f"({file.media_type or 'encrypted or binary'} data, {len(file.data) * 3 // 4:,} bytes)"

    return _replacing_binary(value, note, "", {}), found


def opaque(kind: str, block: Any) -> Iterator[Opaque | Media]:
    """A block that is passed on as it is, and the files in it."""
    readable, found = without_binary(block)
    sealed = sum(len(file.data) for file in found if not file.media_type)
    yield Opaque(kind, compact_json(readable), sealed, is_whole=not found)
    yield from (weigh(file) for file in found if file.media_type)


def files_in(value: Any) -> list[File]:
    """The images and PDFs that a message of any format holds itself. Links and uploads are left out."""
    return [file for file in without_binary(value)[1] if file.media_type in _READABLE]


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
        letters = "".join(data.split())
        return base64.b64decode(letters[: len(letters) // 4 * 4])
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
    if data[8:16] == b"WEBPVP8L":
        sides: int = struct.unpack_from("<I", data, 21)[0]
        return ((sides & 0x3FFF) + 1) * ((sides >> 14 & 0x3FFF) + 1)
    position = 2
    while data.startswith(b"\xff\xd8"):
        marker, length = struct.unpack_from(">xBH", data, position)
        if marker in _JPEG_FRAMES:
            return math.prod(struct.unpack_from(">HH", data, position + 5))
        position += 2 + length
    return 0


def _image(payload: str) -> Media:
    pixels = 0
    # A photograph's size may come after a long preview, so the whole is read if its start does not tell.
    for piece in (payload[:_HEADER_CHARS], payload):
        with suppress(struct.error):
            pixels = _pixels(_decoded(piece))
            break
    tokens = math.ceil(pixels / _PIXELS_PER_TOKEN) if pixels else _UNSEEN_IMAGE_TOKENS
    return Media("image", min(max(tokens, _IMAGE_TOKENS.start), _IMAGE_TOKENS.stop))


def image(block: Json) -> Media:
    if "low" in (block.get("detail"), value_at(block, "image_url", "detail")):
        return Media("image", _LOW_DETAIL_TOKENS)
    return _image(_payload(block))


def _pages(data: bytes) -> int:
    if b"%PDF" in data[:1024]:
        import pypdf  # slow to import, and most requests hold no PDF

        logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # a flaw in the file is not ours to report
        with suppress(Exception):  # a damaged or locked file raises errors of every kind
            return len(pypdf.PdfReader(io.BytesIO(data)).pages)
    return 0


def _document(payload: str) -> Media:
    data = _decoded(payload)
    if pages := _pages(data):
        return Media("document", pages * _PAGE_TOKENS, pages)
    if data and b"%PDF" not in data[:1024] and b"\0" not in data[:4096]:
        return Media("document", 1 + len(data) // _TEXT_BYTES_PER_TOKEN)
    return Media("document", (1 + len(data) // _PAGE_BYTES) * _PAGE_TOKENS)


def document(block: Json) -> Media:
    return _document(_payload(block))


def _sound(payload: str) -> Media:
    header = _decoded(payload[:_SHORTEST_BLOB_CHARS])
    rate = int.from_bytes(header[28:32], "little") if header[8:16] == b"WAVEfmt " else 0
    seconds = len(payload) * 3 / 4 / (rate or _SOUND_BYTES_A_SECOND)
    return Media("sound", 1 + int(seconds * _SOUND_TOKENS_A_SECOND))


def sound(block: Json) -> Media:
    return _sound(_payload(block))


def weigh(file: File) -> Media:
    if file.media_type.startswith("video/"):
        return Media("video", 1 + len(file.data) // _VIDEO_BYTES_PER_TOKEN)
    if file.media_type.startswith("audio/"):
        return _sound(file.data)
    return _image(file.data) if file.is_image else _document(file.data)
