"""The status line: context, hand-off stage, cost, cache and savings. What is unknown shows as `?`.

A status line of the user's own is carried in Elbowroom's entry, and printed above Elbowroom's.
"""

from __future__ import annotations

import os
import time

from elbowroom._base.faults import Guard
from elbowroom.configfiles.claude import read_layers
from elbowroom.hosts.claude_code.client import CachedSettings, is_own_command, proxy_run, window_of
from elbowroom.hosts.claude_code.payload import Fields, Payload, parse_payload, read_bytes
from elbowroom.hosts.claude_code.session import Editing, Session
from elbowroom.hosts.claude_code.watching import locate
from elbowroom.transcripts.tail import latest_usage
from elbowroom.usage import last_pass
from elbowroom.watch.notices import Window, short_count

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO

OWN_LINE_VARIABLE = "ELBOWROOM_STATUSLINE_ABOVE"
# Stands for the line in the user's settings. That command may hold a key, and a project's file is shared.
FROM_USER_SETTINGS = "@user"


def shell_words(command: str) -> list[str]:
    import shlex

    try:
        return shlex.split(command)
    except ValueError:
        return []


def users_status_line(settings: object) -> str:
    """The command of the user's own, whether or not Elbowroom's has been put around it."""
    command = Fields(settings).table("statusLine").text("command")
    if not is_own_command(command, "statusline"):
        return command
    start = f"{OWN_LINE_VARIABLE}="
    return next((word.removeprefix(start) for word in shell_words(command) if word.startswith(start)), "")


def command_for(carried: str) -> str:
    if carried != FROM_USER_SETTINGS:
        return carried
    return next(
        (users_status_line(one.values) for one in read_layers(None).layers if one.scope == "user"), ""
    )


_CELLS = 10
_GREEN, _YELLOW, _RED = 32, 33, 31
_OWN_LINE_SECONDS = 10
# Below this, a rounded percentage says too little about the window that it refers to.
_TELLING_PERCENT = 15


def _tokens(payload: Payload) -> int | None:
    usage = last_pass(payload.table("context_window").table("current_usage").raw)
    if usage.prompt:
        return usage.prompt + usage.output
    latest = latest_usage(payload.transcript)
    return latest.context_tokens if latest else None


def _learn(session: Session, payload: Payload) -> None:
    """Pass on to the hooks what only the status line is told."""
    locate(session, payload)
    session.reported_usd = float(payload.table("cost").number("total_cost_usd") or 0)
    context = payload.table("context_window")
    prompt = last_pass(context.table("current_usage").raw).prompt
    percent = context.number("used_percentage") or 0
    if not prompt or not _TELLING_PERCENT <= percent < 100:
        return
    # The percentage refers to the window for compaction. No hook sees it when a flag sets that window, or
    # when the client widens it after a very large first request.
    least, most = 100 * prompt / (percent + 0.5), 100 * prompt / (percent - 0.5)
    if least <= session.window_tokens <= most:
        session.compact_window_tokens = 0
    elif not least <= session.compact_window_tokens <= most:
        roundest = (round(100 * prompt / percent / step) * step for step in (100_000, 10_000, 1_000, 1))
        session.compact_window_tokens = next((one for one in roundest if least <= one <= most), 0)


def _context(tokens: int | None, window: Window, session: Session, cached: CachedSettings) -> list[str]:
    if tokens is None:
        return [f"{'░' * _CELLS} context ?"]
    advice_at = window.advice_at if cached.options.advice_tokens is None else cached.options.advice_tokens
    stage, colour = "", _GREEN
    if window.is_folded:
        pass  # nothing is due, as the proxy folds by itself
    elif tokens >= window.handoff_at:
        stage, colour = "hand-off saved" if session.watcher.filling.handed_off else "hand-off due", _RED
    elif 0 < advice_at <= tokens:
        stage, colour = "compact soon", _YELLOW
    share = tokens / window.limit
    bar = ("█" * min(_CELLS, round(share * _CELLS))).ljust(_CELLS, "░")
    if not os.environ.get("NO_COLOR"):
        bar = f"\x1b[{colour}m{bar}\x1b[0m"
    return [f"{bar} {share:.0%} {short_count(tokens)}/{short_count(window.limit)}", stage]


def _cache(cache: Fields) -> str:
    if not isinstance(cache.raw.get("warm"), bool):
        return "cache ?"
    expires = cache.number("expires_at")
    left = None if expires is None else expires - time.time()
    if not cache.raw["warm"] or (left is not None and left <= 0):
        return "cache cold"
    hits = cache.number("hit_ratio")
    details = [f"{left / 60:.0f}m" if left and left >= 60 else "", "" if hits is None else f"{hits:.0%} hits"]
    return " ".join(filter(None, ["cache warm", *details]))


def render(payload: Payload) -> str:
    cached, session = CachedSettings(), Session()
    locate(session, payload)
    with Guard("state"), Editing(payload.session) as session:
        _learn(session, payload)
    tokens = _tokens(payload)
    dollars = payload.table("cost").number("total_cost_usd")
    parts = [
        *_context(tokens, window_of(session, tokens, cached), session, cached),
        f"compacted {session.compactions}×" if session.compactions else "",
        f"folded {folds}×" if (run := proxy_run()) and (folds := run.count("folds")) else "",
        "cost ?" if dollars is None else f"${dollars:,.2f}",
        _cache(payload.table("prompt_cache")),
        f"saved {short_count(session.saved_tokens)}" if session.saved_tokens > 0 else "",
    ]
    return " · ".join(filter(None, parts))


def _own_line(command: str, data: bytes) -> bytes:
    import shutil
    import subprocess

    shell = "/bin/sh" if os.name == "posix" else shutil.which("bash") or "bash"
    environment = {name: value for name, value in os.environ.items() if name != OWN_LINE_VARIABLE}
    return subprocess.run(
        [shell, "-c", command], input=data, capture_output=True, env=environment, timeout=_OWN_LINE_SECONDS
    ).stdout.rstrip(b"\r\n")


def serve(stdin: IO[bytes], stdout: IO[bytes]) -> None:
    lines = []
    with Guard("status line"):
        data = read_bytes(stdin)
        with Guard("your status line"):
            if command := command_for(os.environ.get(OWN_LINE_VARIABLE, "")):
                lines.append(_own_line(command, data))
        lines.append(render(parse_payload(data)).encode())
    with Guard(None):
        stdout.write(b"".join(line + b"\n" for line in lines if line))
        stdout.flush()
