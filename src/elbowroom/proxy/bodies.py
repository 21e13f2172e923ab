"""HTTP bodies: content codings and JSON."""

import gzip
import io
import json
import zlib
from typing import Any

import msgspec
import zstandard

from elbowroom.proxy.failures import Refusal

# A client that is never told to compact keeps sending its whole history, so this is well above the
# providers' own limits.
BODY_LIMIT_BYTES = 128 << 20


def too_large() -> Refusal:
    return Refusal(413, f"the request body is larger than the limit of {BODY_LIMIT_BYTES >> 20} MiB")


def decompress(body: bytes, coding: str) -> bytes:
    most = BODY_LIMIT_BYTES + 1
    try:
        match coding.strip().lower():
            case "" | "identity":
                plain = body
            case "gzip" | "x-gzip":
                plain = gzip.GzipFile(fileobj=io.BytesIO(body)).read(most)
            case "deflate":
                plain = zlib.decompressobj().decompress(body, most)
            case "zstd":
                reader = zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True)
                plain = reader.read(most)
            case _:
                raise Refusal(415, f"the content coding {coding!r} is not one of gzip, deflate and zstd")
    except (OSError, EOFError, zlib.error, zstandard.ZstdError) as error:
        raise Refusal(400, f"the request body is not valid {coding}: {error}") from None
    if len(plain) > BODY_LIMIT_BYTES:
        raise too_large()
    return plain


def parse_object(data: bytes) -> dict[str, Any] | None:
    """The JSON object in `data`, or None if it holds anything else."""
    try:
        try:
            value = msgspec.json.decode(data)
        except ValueError:
            # JavaScript clients send half a surrogate pair when they cut a string, which msgspec refuses.
            value = json.loads(data)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def serialize(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return json.dumps(value, separators=(",", ":")).encode()
