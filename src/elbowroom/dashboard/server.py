"""Serve the page on loopback, under a path that only this run's user knows."""

from __future__ import annotations

import secrets
import socketserver
import sys
import threading
import traceback
from collections.abc import Callable, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl

from elbowroom.dashboard.page import render_page, to_json
from elbowroom.errors import BadInput, ElbowroomError, UnknownReference

Question = Callable[[Mapping[str, str]], Any]

_LOOPBACK = "127.0.0.1"
_TABS = ("sessions", "spend", "search", "audit")
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_REFUSAL = "Open the address that `elbowroom dashboard` printed. It is different for each run.\n"
_EARLIER_RUN = "This tab is from an earlier run. Open the new address that `elbowroom dashboard` printed."


def _is_same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(), secret.encode())


# Not `HTTPServer`, which looks its own name up in DNS as it starts.
class Dashboard(socketserver.ThreadingTCPServer):
    daemon_threads = True
    # On Windows this option would let a second program listen on the same port.
    allow_reuse_address = sys.platform != "win32"
    request_queue_size = 64

    def __init__(self, questions: Mapping[str, Question], port: int = 0) -> None:
        try:
            super().__init__((_LOOPBACK, port), _Handler)
        except OSError as error:
            raise BadInput(f"cannot listen on port {port}: {error.strerror}") from None
        self.questions = questions
        self.token = secrets.token_urlsafe(24)
        self._origin = f"http://{_LOOPBACK}:{self.server_address[1]}"
        self.url = f"{self._origin}/{self.token}/"
        self._ticket = ""
        self._ticket_lock = threading.Lock()

    def single_use_url(self) -> str:
        """For starting a browser, whose command line the machine's other users can read."""
        self._ticket = secrets.token_urlsafe(24)
        return f"{self._origin}/{self._ticket}"

    def redeem(self, ticket: str) -> bool:
        with self._ticket_lock:
            is_valid = bool(self._ticket) and _is_same(ticket, self._ticket)
            if is_valid:
                self._ticket = ""
            return is_valid

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError | TimeoutError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: Dashboard
    timeout = 60

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        token, slash, rest = path.removeprefix("/").partition("/")
        # Another site could point its own name at this address. The port is free to differ, for tunnels.
        host = self.headers.get("Host", "").lower().partition(":")[0]
        if host not in (_LOOPBACK, "localhost"):
            self._send(HTTPStatus.FORBIDDEN, "text/plain", _REFUSAL)
        elif self.server.redeem(token) or (not slash and _is_same(token, self.server.token)):
            self._send(HTTPStatus.SEE_OTHER, "text/plain", "", Location=f"/{self.server.token}/")
        elif not _is_same(token, self.server.token) and rest.startswith("api/"):
            self._send(HTTPStatus.FORBIDDEN, "application/json", to_json({"error": _EARLIER_RUN}))
        elif not _is_same(token, self.server.token):
            self._send(HTTPStatus.FORBIDDEN, "text/plain", _REFUSAL)
        elif not rest:
            self._send(HTTPStatus.OK, "text/html", render_page(_TABS))
        else:
            status, answer = self._answer(rest, dict(parse_qsl(query)))
            self._send(status, "application/json", to_json(answer))

    def _answer(self, path: str, parameters: Mapping[str, str]) -> tuple[HTTPStatus, Any]:
        folder, _, name = path.partition("/")
        if folder != "api" or name not in self.server.questions:
            return HTTPStatus.NOT_FOUND, {"error": "there is nothing at this address"}
        try:
            return HTTPStatus.OK, self.server.questions[name](parameters)
        except UnknownReference as error:
            return HTTPStatus.NOT_FOUND, {"error": str(error)}
        except (ElbowroomError, OSError) as error:
            return HTTPStatus.BAD_REQUEST, {"error": str(error)}
        except Exception as error:  # one view's fault must not take the others with it
            traceback.print_exc()
            return HTTPStatus.INTERNAL_SERVER_ERROR, {"error": f"internal fault: {error!r}"}

    def _send(self, status: HTTPStatus, media_type: str, text: str, **extra: str) -> None:
        body = text.encode()
        self.send_response(status)
        about = {"Content-Type": f"{media_type}; charset=utf-8", "Content-Length": str(len(body))}
        for name, value in {**_HEADERS, **about, **extra}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Nothing is logged, since every path holds the token."""
