"""Python values to column values and back, with the limits on each."""

from __future__ import annotations

from typing import Any

import msgspec

from elbowroom._base.references import REFERENCE, to_bytes
from elbowroom.errors import BadInput, StoreError, UnknownReference

# Names are index keys, and PostgreSQL limits a key to about 2,700 bytes.
MAX_NAME_BYTES = 2048
MAX_TENANT_BYTES = 256
MAX_LABEL_CHARS = 500


def name(value: str, what: str, limit: int = MAX_NAME_BYTES) -> bytes:
    if not isinstance(value, str):
        raise BadInput(f"a {what} must be a string, not {type(value).__name__}")
    encoded = to_bytes(value)
    if len(encoded) > limit:
        raise BadInput(f"a {what} may have at most {limit:,} bytes, and this one has {len(encoded):,}")
    return encoded


def ref_number(ref: str) -> int:
    if not isinstance(ref, str) or not REFERENCE.fullmatch(ref):
        raise UnknownReference(f"{ref!r:.60} is not a reference; one is er_ and 16 hexadecimal digits")
    return int.from_bytes(bytes.fromhex(ref[3:]), signed=True)


def ref_text(number: int) -> str:
    return "er_" + number.to_bytes(8, signed=True).hex()


def event_bytes(data: dict[str, Any]) -> bytes:
    try:
        return msgspec.json.encode(data)
    except UnicodeEncodeError:
        import json  # slower to load, but it takes lone surrogates

        return json.dumps(msgspec.to_builtins(data)).encode()
    except TypeError as error:
        raise BadInput(f"an event's data must be JSON: {error}") from error


def event_data(stored: bytes) -> dict[str, Any]:
    try:
        return msgspec.json.decode(stored, type=dict[str, Any])
    except ValueError:
        import json

        try:
            return dict(json.loads(stored))
        except (ValueError, TypeError) as error:
            raise StoreError(f"the store is damaged: an event cannot be read ({error})") from error
