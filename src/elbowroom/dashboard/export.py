"""The dashboard's views as one file."""

from __future__ import annotations

from typing import Any

from elbowroom.dashboard.page import render_page


def audit_page(report_json: dict[str, Any]) -> str:
    return render_page(["audit"], {"audit": report_json})


def replay_page(answer: dict[str, Any]) -> str:
    """`answer` comes from a `ReplayView`."""
    return render_page(["replay", "search"], {"replay": answer})
