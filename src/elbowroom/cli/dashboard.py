"""`elbowroom dashboard`."""

from __future__ import annotations

import argparse
import json
import os
import sys
import threading
import webbrowser
from contextlib import closing, suppress

from elbowroom.cli.common import add_store_option
from elbowroom.dashboard.answers import Answers
from elbowroom.dashboard.server import Dashboard
from elbowroom.errors import BadInput

_PORTS = range(1 << 16)


def configure_dashboard(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "directory", nargs="?", default=".", metavar="DIR", help="the project to audit (default: this one)"
    )
    parser.add_argument("--port", type=int, default=0, help="on 127.0.0.1 (default: a free one)")
    parser.add_argument("--no-open", action="store_true", help="do not start a browser")
    parser.add_argument("--json", action="store_true", help="print the address as one line of JSON")
    add_store_option(parser)


def _has_desktop() -> bool:
    """Without one, `webbrowser` would start a text browser in this terminal."""
    displays = (os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))
    return sys.platform in ("darwin", "win32") or any(displays)


def run_dashboard(args: argparse.Namespace) -> int:
    if args.port not in _PORTS:
        raise BadInput(f"a port is a number from 0 to {_PORTS[-1]}, not {args.port}")
    if not os.path.isdir(args.directory):
        raise BadInput(f"{args.directory} is not a directory")
    with (
        closing(Answers(args.store, os.path.abspath(args.directory))) as answers,
        Dashboard(answers.questions, args.port) as dashboard,
        suppress(KeyboardInterrupt),
    ):
        notice = f"The dashboard is at {dashboard.url}\nWhoever has this address can read your conversations."
        print(json.dumps({"url": dashboard.url}) if args.json else f"{notice} Ctrl-C stops it.", flush=True)
        if _has_desktop() and not (args.no_open or args.json):
            threading.Thread(target=webbrowser.open, args=[dashboard.single_use_url()], daemon=True).start()
        dashboard.serve_forever()
    return 0
