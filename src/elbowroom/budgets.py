"""What `install HOST --budget N` does to a window. The hosts act on this, and the reports predict from it."""

from __future__ import annotations

# A smaller budget is raised to this.
LEAST_BUDGETS = {"claude-code": 67_000, "codex": 32_000, "pi": 8_000, "opencode": 20_000}
# These compact at the budget by themselves, and get the digest beside their summary. The others fold.
COMPACTING_HOSTS = ("claude-code", "codex")

# What the reports assume for a host's own summary, where no log shows one.
USUAL_SUMMARY_TOKENS = 4_000

_DIGEST_SHARE = 0.345  # as much as a fold leaves
_LEAST_DIGEST_TOKENS = 12_000
_MOST_DIGEST_TOKENS = 40_000


def digest_tokens(before: int, free: int) -> int:
    """The digest beside a summary is sized as a fold of `before` tokens, but leaves half of `free` free."""
    tokens = min(max(int(_DIGEST_SHARE * before), _LEAST_DIGEST_TOKENS), _MOST_DIGEST_TOKENS)
    return max(min(tokens, free // 2), _LEAST_DIGEST_TOKENS // 4)
