"""The circumstances of one compression, how much room they give, and what a result must save."""

from typing import NamedTuple

from elbowroom.compress import SMALL_CHARS

# Sizes are in weight: about four to a token.
#
# A recall costs one more request. In recorded conversations, a cut that is as likely to be recalled as not
# pays for that in three places out of four if it saves 1,700 tokens (benchmarks/compress_conversations.py).
WORTH_A_RECALL = 6_800
# With a question about one cut in ten misses, so a ninth of that is enough.
_WORTH_ANSWERING = WORTH_A_RECALL // 9
# A denser form leaves nothing to recall. It only has to be worth the reader's trouble.
_WORTH_A_DENSER_FORM = WORTH_A_RECALL // 2
_LEAST_SHARE_SAVED = 0.12

# With a question, the answer and its surroundings are enough. Without one nothing says which part matters, so
# data stays complete for as long as that is bearable.
_ASKED_SHARE, _ASKED_LEAST, _ASKED_MOST = 0.2, 1_500, 20_000
_UNASKED_SHARE, _UNASKED_LEAST, _UNASKED_MOST = 0.13, 4_000, 16_000
_IN_PASSING_SHARE, _IN_PASSING_LEAST, _IN_PASSING_MOST = 0.25, 5_000, 16_000
COMPLETE_MOST = 100_000
COMPLETE_IN_PASSING = 56_000
# Hosts show about this much of a command's output, so an agent expects to get it.
USUAL_MOST = 30_000
# Findings, errors and lines that are like no other all stay, if they weigh no more than this.
_EVERY_RECORD_MOST = 14_000


def weight(text: str) -> int:
    """A cheap stand-in for tokens: padding is almost free, and other scripts cost more than Latin."""
    size = len(text) if text.isascii() else len(text.encode("utf-8", "replace"))
    return size - 7 * text.count("  ") // 4 + 1


class Draft(NamedTuple):
    """A compressor's result, before the marker is put on it."""

    kind: str
    body: str
    extent: str  # for the marker: what is shown and what is not
    selector: str = "lines"  # how recall addresses the omitted parts
    drops_only_noise: bool = False  # such as colours, progress bars and passing tests
    is_complete: bool = False  # a denser form that leaves nothing out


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
    is_printed: bool = False  # it is a file's text, so a line that is shown keeps its form
    is_picked: bool = False  # the command chose these very lines, so only noise may go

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
    def room_for_records(self) -> int:
        """The weight up to which every record of one sort is shown."""
        return self.room if self.asked else min(_EVERY_RECORD_MOST, self.ceiling)

    @property
    def share(self) -> int:
        """The room that a question would have if there were no cap on it."""
        return int(_ASKED_SHARE * self.size)

    @property
    def may_fit_complete(self) -> bool:
        """Whether it is worth making a denser form to find out."""
        return not self.is_printed and self.size < (4 * self.room if self.asked else 8 * self.ceiling)

    def allows(self, text: str) -> bool:
        return self.max_chars is None or len(text) <= self.max_chars

    def fits_complete(self, body: str) -> bool:
        """Whether a form that leaves nothing out is small enough to prefer to an excerpt."""
        most = min(1.4 * self.room, self.ceiling) if self.asked else self.ceiling
        return len(body) <= 4 * most and weight(body) <= most

    def is_worthwhile(
        self, before: int, after: int, *, drops_only_noise: bool = False, is_complete: bool = False
    ) -> bool:
        if self.asked:
            least = _WORTH_ANSWERING
        elif drops_only_noise and not self.is_printed:
            least = SMALL_CHARS
        else:
            least = _WORTH_A_DENSER_FORM if is_complete and not self.in_passing else WORTH_A_RECALL
        return before - after >= max(least, _LEAST_SHARE_SAVED * before)
