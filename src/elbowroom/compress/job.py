"""The circumstances of one compression, and how much room they give."""

from typing import NamedTuple

# Room is measured in weight: about four to a token. With a question, the answer and its surroundings are
# enough. Without one nothing says which part matters, so data stays complete for as long as that is bearable.
_ASKED_SHARE, _ASKED_LEAST, _ASKED_MOST = 0.175, 1_500, 16_000
_UNASKED_SHARE, _UNASKED_LEAST, _UNASKED_MOST = 0.13, 2_200, 14_000
_IN_PASSING_SHARE, _IN_PASSING_LEAST, _IN_PASSING_MOST = 0.25, 5_000, 16_000
COMPLETE_MOST = 56_000


def weight(text: str) -> int:
    """A cheap stand-in for tokens: padding is almost free, and other scripts cost more than Latin."""
    size = len(text) if text.isascii() else len(text.encode("utf-8", "replace"))
    return size - 7 * text.count("  ") // 4 + 1


class Job(NamedTuple):
    query: str = ""
    asked: bool = False  # the query is a question about this very output
    in_passing: bool = False  # nobody asked for compression: the output is on its way into a window
    tool: str = ""
    command: str = ""
    failed: bool = False
    max_chars: int | None = None
    size: int = 0  # the weight of the original
    ceiling: int = COMPLETE_MOST  # lowered until the result obeys `max_chars`
    first_line: int = 1  # the original's number for the first line that a compressor sees

    @property
    def room(self) -> int:
        """The weight that an excerpt may have."""
        if self.asked:
            share, least, most = _ASKED_SHARE, _ASKED_LEAST, _ASKED_MOST
        elif self.in_passing:
            share, least, most = _IN_PASSING_SHARE, _IN_PASSING_LEAST, _IN_PASSING_MOST
        else:
            share, least, most = _UNASKED_SHARE, _UNASKED_LEAST, _UNASKED_MOST
        return min(max(int(share * self.size), least), most, self.ceiling)

    @property
    def share(self) -> int:
        """The room that a question would have if there were no cap on it."""
        return int(_ASKED_SHARE * self.size)

    @property
    def may_fit_complete(self) -> bool:
        """Whether it is worth making a complete form to find out."""
        return self.size < (4 * self.room if self.asked else 8 * self.ceiling)

    def allows(self, text: str) -> bool:
        return self.max_chars is None or len(text) <= self.max_chars

    def fits_complete(self, body: str) -> bool:
        """Whether a form that leaves nothing out is small enough to prefer to an excerpt."""
        most = min(1.4 * self.room, self.ceiling) if self.asked else self.ceiling
        return len(body) <= 4 * most and weight(body) <= most


class Draft(NamedTuple):
    """A compressor's result, before the marker is put on it."""

    kind: str
    body: str
    extent: str  # for the marker: what is shown and what is not
    selector: str = "lines"  # how recall addresses the omitted parts
