"""The JSON that the client sends on standard input. Any field may be missing or of another type."""

from __future__ import annotations

import json
import os

from elbowroom._base.fields import text_at
from elbowroom.errors import BadInput

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO, Any

MAX_BYTES = 64 << 20
_LARGEST_NUMBER = 1e15


class Fields:
    def __init__(self, value: object) -> None:
        self.raw: dict[str, Any] = value if isinstance(value, dict) else {}

    def text(self, key: str) -> str:
        return text_at(self.raw, key)

    def number(self, key: str) -> float | None:
        value: Any = self.raw.get(key)
        return value if type(value) in (int, float) and 0 <= value < _LARGEST_NUMBER else None

    def count(self, key: str) -> int:
        return int(self.number(key) or 0)

    def table(self, key: str) -> Fields:
        return Fields(self.raw.get(key))


class Payload(Fields):
    @property
    def session(self) -> str:
        return self.text("session_id")

    @property
    def model(self) -> str:
        return self.text("model") or self.table("model").text("id")

    @property
    def project(self) -> str:
        """`cwd` follows the agent's `cd`, so it is the last resort."""
        named = os.environ.get("CLAUDE_PROJECT_DIR") or self.table("workspace").text("project_dir")
        return os.path.realpath(named or self.text("cwd") or ".")

    @property
    def session_folder(self) -> str:
        """Where the client keeps spilled output and the transcripts of subagents."""
        return self.text("transcript_path").removesuffix(".jsonl")

    @property
    def transcript(self) -> str:
        """Inside a subagent, its own."""
        if agent := self.text("agent_id"):
            return os.path.join(self.session_folder, "subagents", f"agent-{agent}.jsonl")
        return self.text("transcript_path")


def read_bytes(stream: IO[bytes]) -> bytes:
    data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        # A reader that leaves early would break the client's pipe.
        while stream.read(1 << 20):
            pass
        raise BadInput(f"the input is larger than the limit of {MAX_BYTES:,} bytes")
    return data


def parse_payload(data: bytes) -> Payload:
    if not data.strip():
        raise BadInput("the input is empty")
    try:
        value = json.loads(data.decode(json.detect_encoding(data), "replace"))
    except ValueError as error:
        raise BadInput(f"the input is not valid JSON: {error}") from None
    except RecursionError:
        raise BadInput("the input is nested too deeply") from None
    if not isinstance(value, dict):
        raise BadInput(f"the input must be a JSON object, not {type(value).__name__}")
    return Payload(value)
