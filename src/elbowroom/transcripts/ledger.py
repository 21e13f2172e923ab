"""What one log says about spend: its requests, and the tool results that may explain them."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

# The last two are logged outside any message's own usage.
Part = Literal["conversation", "subagents", "compaction", "extra_compaction", "extra_side_requests"]

# Past these, a count is damage and not usage.
MAX_REQUEST_TOKENS = 10**9
MAX_RUNNING_TOKENS = 10**15

NO_WINDOW = -1

# Starts the id of a request for which Codex logged none.
MADE_UP_ID = "codex:"


class Request(Struct, array_like=True, gc=False):
    id: str  # the same in every log that holds this request
    time: float
    model: str
    input: int  # the part of the prompt that the cache had no share in
    output: int
    cache_read: int
    cache_write: int
    cache_write_1h: int = 0  # part of `cache_write`
    part: Part = "conversation"
    window: int = NO_WINDOW  # compactions before it; none if it does not extend this log's conversation
    fast: bool = False
    copied: bool = False  # the log shows that it was made elsewhere
    change: str = ""  # what the log says has changed since the request before

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write


class Output(Struct, array_like=True, gc=False):
    """A tool result, or the part of one that the window already held."""

    after: int  # the index of the request that came before it
    size: int  # in bytes
    tool: str
    subject: str


class Tally(Struct, array_like=True):
    """What the client's own running total gained for one model between two times."""

    id: str  # the same in a copy of the log
    start: float
    end: float
    logged: float
    model: str
    counts: list[int]  # input, output, cache read, cache write
    compactions: int


class Skipped(Struct, array_like=True):
    cut_off: int = 0
    corrupt: int = 0
    unknown: int = 0

    def add(self, other: Skipped) -> None:
        self.cut_off += other.cut_off
        self.corrupt += other.corrupt
        self.unknown += other.unknown


class Ledger(Struct, array_like=True):
    session: str
    project: str
    requests: list[Request]
    skipped: Skipped
    largest: list[Output] = []
    repeats: list[Output] = []
    tallies: list[Tally] = []
    opening: int | None = None  # bytes of conversation in the first prompt; unknown if it began elsewhere
