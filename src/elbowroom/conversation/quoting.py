"""Quote untrusted text so that it stays data."""

import re

_BACKTICKS = re.compile(r"`{3,}")


def fenced(text: str, source: str) -> str:
    """The fence is longer than any run of backticks inside, so the text cannot close it."""
    fence = "`" * (1 + max(map(len, _BACKTICKS.findall(text)), default=2))
    attribution = " ".join(source.replace("`", "'").split())
    return f"{fence}{attribution}\n{text}\n{fence}"
