"""The page as one HTML text, with its style, script and data inside."""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any

import msgspec

from elbowroom.transcripts.locations import TITLES

# In the order in which they depend on each other.
_SCRIPTS = (
    "elements data place charts reader comparison window sessions spend session replay search audit app"
)


def _asset(name: str) -> str:
    return (resources.files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _allowed(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def to_json(value: Any) -> str:
    """ASCII, so that lone surrogates survive, and without `<`, so that no text can close a script element."""
    return json.dumps(msgspec.to_builtins(value), separators=(",", ":")).replace("<", "\\u003c")


def render_page(tabs: Sequence[str], answers: Mapping[str, Any] | None = None) -> str:
    """With `answers` the page stands alone; without, it asks the server that it came from."""
    style = _asset("style.css")
    script = "\n".join(['"use strict";', *(_asset(f"{name}.js") for name in _SCRIPTS.split())])
    data = to_json({"live": answers is None, "tabs": tabs, "clients": TITLES, "answers": answers or {}})
    policy = [
        "default-src 'none'",
        f"style-src {_allowed(style)}",
        f"script-src {_allowed(script)}",
        "img-src data:",
        "base-uri 'none'",
        "form-action 'none'",
        "require-trusted-types-for 'script'",
        *(["connect-src 'self'"] if answers is None else []),
    ]
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{"; ".join(policy)}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<link rel="icon" href="data:,">
<title>Elbowroom</title>
<style>{style}</style>
</head>
<body>
<noscript>This page draws its charts with JavaScript.</noscript>
<script type="application/json" id="data">{data}</script>
<script>{script}</script>
</body>
</html>
"""
