"""What compression is given, and what it returns."""

from typing import NamedTuple, Protocol


class Shrunk(NamedTuple):
    text: str
    kind: str
    fault: str | None = None  # why a compressor failed, for the caller to record


class Earlier(NamedTuple):
    """An output that the model can still see whole."""

    ref: str
    text: str
    label: str


class Compressor(Protocol):
    """A third party's compressor. It returns a shorter text, or None for output that it does not know."""

    @property
    def name(self) -> str: ...

    def __call__(self, text: str, *, query: str, tool: str, command: str) -> str | None: ...
