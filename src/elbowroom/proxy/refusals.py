"""What a provider's refusal is about.

The reading only decides what is tried first. A wrong one costs a request, since nothing is learnt or kept
until the provider has accepted the result.
"""

from __future__ import annotations

import re
from collections.abc import Collection

from msgspec import Struct

_READ_BYTES = 8_192
# With these, a provider refuses the request itself, and not its sender or its moment.
REFUSING = frozenset([400, 403, 404, 405, 406, 409, 413, 415, 422, 501])


class TooLong(Struct, frozen=True):
    """Too many tokens."""

    limit: int | None = None
    numbers: tuple[int, ...] = ()  # the other counts that the message gives


class TooManyBytes(Struct, frozen=True):
    pass


class TooManyAttachments(Struct, frozen=True):
    limit: int | None = None


class StaleThinking(Struct, frozen=True):
    """Thinking that was signed under another prefix, as when a conversation began without the proxy."""


class Other(Struct, frozen=True):
    is_about_setting: bool = False  # it names a field beside the history, the account or a policy


Problem = TooLong | TooManyBytes | TooManyAttachments | StaleThinking | Other

_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")  # the body may be cut off, or be JSON inside JSON
_EXCESS = re.compile(
    r"too[ _](?:long|large|big|many|much)|exceed|(?:longer|larger|more|greater|bigger) than|overflow|reduce"
    r"|at most|up to|maximum|must (?:be|have) (?:<|less|fewer)|(?:not|n't) fit|is full|reached|over the"
    r"|out of|[0-9] > [0-9]|超|过长|太长"
    r"|(?:context|prompt|input) (?:length|size|window)\D{1,30}(?:1, ?)?[0-9,]{4}"  # it only states the limit
)
_OF_TOKENS = re.compile(
    r"token|context|prompt|\binput\b|conversation|length of the messages|model_len|n_ctx|上下文|输入"
)
_OF_BYTES = re.compile(r"byte|[0-9 ][km]i?b\b|payload|entity|\bbody\b|request_too_large|request size")
_OF_ATTACHMENTS = re.compile(r"image|\bpdf|document|\bmedia\b|attachment")
_OF_ONE_VALUE = re.compile(r"(?:string|array)[ _](?:too long|above)")
_REPLY_LIMIT = re.compile(r"max_(?:new_|output_|completion_)?tokens|(?:output|completion) tokens")
_STALE_THINKING = re.compile(
    r"thinking.{0,200}(?:signature|prefix|cannot be modified)|(?:signature|prefix).{0,200}thinking"
    r"|invalid_encrypted_content|encrypted content.{0,200}could not be|type 'reasoning' was provided without"
)
_OF_ACCOUNT = re.compile(
    r"credit|billing|budget|quota|balance|api.key|permission|policy|moderation|content.filter|guardrail|safety"
)
_BUSY = re.compile(r"rate.limit|overloaded|deadline|timeout|timed out")
_OF_WINDOW = re.compile(r"context[ _](?:length|size|window)|prompt is too long")
_ABOVE_ANY_MINUTE = "request too large for"  # OpenAI's 429 for one request beyond the tokens of a minute
# A failure in a stream, or of the server, may be a refusal all the same.
_REFUSES_SHAPE = re.compile(r"invalid_|unsupported|not support|template|jinja")

_NUMBER = r"(?<![\w.-])(\d{1,3}(?:,\d{3}){1,3}|\d{1,10})(?![\w-])"
_LIMITS = (
    re.compile(rf"> {_NUMBER}"),
    re.compile(
        rf"(?:max(?!_\w*tokens)|limit|at most|up to|n_ctx|context (?:size|window|length))\D{{0,40}}?{_NUMBER}"
    ),
)
_SMALLEST_WINDOW = 1_000


def _numbers(text: str, pattern: re.Pattern[str] | str = _NUMBER) -> list[int]:
    return [int(number.replace(",", "")) for number in re.findall(pattern, text)]


def _limit(text: str, least: int) -> int | None:
    return next((one for pattern in _LIMITS for one in _numbers(text, pattern) if one >= least), None)


def _size_problem(text: str, status: int) -> Problem | None:
    if (status != 413 and not _EXCESS.search(text)) or _OF_ONE_VALUE.search(text):
        return None
    about = _REPLY_LIMIT.sub("", text)
    if not re.search("token|context", about):
        if _OF_BYTES.search(about) or (status == 413 and not _OF_TOKENS.search(about)):
            return TooManyBytes()
        if _OF_ATTACHMENTS.search(about):
            return TooManyAttachments(None if re.search("pixel|page", text) else _limit(text, 1))
    if not _OF_TOKENS.search(about):
        return None
    limit = _limit(text, _SMALLEST_WINDOW)
    return TooLong(limit, tuple(number for number in _numbers(text) if number != limit))


def problem_of(status: int, body: bytes, fields: Collection[str] = ()) -> Problem | None:
    """`None` if no other form of the request would fare better. An error inside a stream has the status 200.

    `fields` are those of the request that Elbowroom never changes.
    """
    text = _ESCAPE.sub(
        lambda found: chr(int(found[1], 16)), body[:_READ_BYTES].decode(errors="replace")
    ).lower()
    if status not in REFUSING and status not in (200, 500):
        # Relays pass an overflow on under a status of their own.
        is_relayed = status != 429 and _OF_WINDOW.search(text) and not _BUSY.search(text)
        return _size_problem(text, status) if is_relayed or _ABOVE_ANY_MINUTE in text else None
    if _STALE_THINKING.search(text):
        return StaleThinking()
    if status in (200, 500) and _BUSY.search(text):
        return None
    if problem := _size_problem(text, status):
        return problem
    if status not in REFUSING and not _REFUSES_SHAPE.search(text):
        return None
    words = set(re.findall(r"\w+", text))
    return Other(status == 403 or bool(_OF_ACCOUNT.search(text)) or not words.isdisjoint(fields))
