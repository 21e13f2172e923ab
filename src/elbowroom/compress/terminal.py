"""Remove what only a terminal needs: colours, cursor moves and redrawn progress. Lines keep their numbers."""

import re

_ESCAPE = re.compile(
    r"\x1b(?:\[[0-?]{0,64}[ -/]{0,4}[@-~]|\][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\)|[()][0-9A-Z]|[=>78cDEM])"
)
_TO_FIRST_COLUMN = re.compile(r"\x1b\[[01]?G")
_OVERSTRUCK = re.compile(r"[^\n\x08]?\x08+")
_PROGRESS = re.compile(r"\d ?%|[━█▏▎▍▌▋▊▉░▒▓⠁-⣿]|[#=]{4}|\d/\d|B/s")
_TROUBLE = re.compile(r"error|fail|fatal|warn", re.IGNORECASE)
_NOT_LETTERS = re.compile(r"[\W\d_]+")


def _last_frames(line: str) -> str:
    """A frame goes if it is a step of a progress display. A message that was merely overwritten stays."""
    frames = [frame for frame in line.split("\r") if frame.strip()]
    kept: list[str] = []
    following = None
    for frame in reversed(frames):
        words = _NOT_LETTERS.sub("", frame[:200])
        is_step = not words or (_PROGRESS.search(frame) and not _TROUBLE.search(frame))
        if following is None or not (words == following or is_step):
            kept.append(frame)
        following = words
    return " ⏎ ".join(reversed(kept))


def clean(text: str) -> str:
    text = text.removeprefix("\ufeff")
    if "\x1b" in text:
        text = _ESCAPE.sub("", _TO_FIRST_COLUMN.sub("\r", text))
    if "\x08" in text:
        text = _OVERSTRUCK.sub("", text)
    if "\r" in text:
        text = text.replace("\r\n", "\n")
    if "\r" in text:
        text = "\n".join(_last_frames(line) if "\r" in line else line for line in text.split("\n"))
    return text
