"""A strict, scripted provider of all three APIs on loopback. It counts every request that it rejects."""

import json
import select
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise

from elbowroom.tokens import count
from tests.provider import rules
from tests.provider.replies import SHAPES, sse

PATHS = {"anthropic": "/v1/messages", "chat": "/v1/chat/completions", "responses": "/v1/responses"}
NOTES = "- The retry bug is in the lease cache."
EVENT_STREAM = {"content-type": "text/event-stream"}


@dataclass
class Seen:
    """One request. The fields from `api` on are set for requests to a model."""

    method: str
    path: str
    headers: dict
    raw: bytes
    hung_up: Callable[[float], bool]  # waits this many seconds for the other side to close the connection
    api: str = ""
    body: dict = field(default_factory=dict)
    fixed: list = field(default_factory=list)
    steps: list = field(default_factory=list)
    tokens: int = 0

    @property
    def tools(self):
        return self.fixed[1]

    @property
    def text(self):
        return "\n".join(step[-1] for step in self.steps if step[0] in ("said", "result"))

    @property
    def results(self):
        return [step[2] for step in self.steps if step[0] == "result"]

    def extends(self, other):
        return self.fixed == other.fixed and self.steps[: len(other.steps)] == other.steps


@dataclass
class Raw:
    """A response given byte for byte. With `broken`, the connection closes in the middle of its body."""

    pieces: Iterable[bytes]
    status: int = 200
    headers: dict = field(default_factory=lambda: {"content-type": "application/json"})
    broken: bool = False


@dataclass
class Reply:
    """Parts, with the usage to report for them in the API's own fields."""

    parts: list
    usage: dict


def error(status, message, headers=None, **details):
    body = {"type": "error", "error": {"type": "invalid_request_error", "message": message, **details}}
    return Raw([json.dumps(body).encode()], status, {"content-type": "application/json", **(headers or {})})


def script(*turns):
    """A model that plays these in order, then says "done". A turn is parts, a `Raw`, or a function."""
    pending = iter(turns)

    def model(seen):
        turn = next(pending, ["done"])
        return turn(seen) if callable(turn) else turn

    return model


def reply(seen, parts, *, thinks=True, cut_short=False, usage=None):
    """The whole reply and its events."""
    *_, seal = rules.seals(seen.fixed, seen.steps)
    if usage and seen.api == "anthropic":
        usage = {"cache_read_input_tokens": 0, "cache_creation_input_tokens": 0, "output_tokens": 20} | usage
    return SHAPES[seen.api](
        parts, seal if thinks else None, seen.body["model"], seen.tokens, cut_short, usage
    )


def respond(seen, parts, **options):
    whole, events = reply(seen, parts, **options)
    if seen.body.get("stream"):
        return Raw(map(sse, events), headers=EVENT_STREAM)
    return Raw([json.dumps(whole).encode()])


class Provider:
    """`usage` is reported for replies that name none; by default the request's tokens are counted.

    With `skips_asides`, a request without tools, such as a host's for a title, gets "ok" and is no turn.
    """

    def __init__(self, model=None, tls=None, *, thinks=True, usage=None, skips_asides=False):
        self.model = model or script()
        self.thinks = thinks
        self.usage = usage
        self.skips_asides = skips_asides
        self.other = lambda seen: error(404, "no such route")
        self.window = 10**9
        self.keeps_alive = True
        self.tokens_per_o200k = 1.0
        self.wants_open_thinking = thinks
        self.requests = []  # everything
        self.turns = []  # the requests that reached the model
        self.calls_for_notes = []  # they are no turns, and `note_taker` answers them
        self.note_taker = lambda seen: [NOTES]
        self.rejections = []
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    @property
    def breaks(self):
        """The turns that do not extend the one before, and so would miss the cache."""
        return [after for before, after in pairwise(self.turns) if not after.extends(before)]

    def _read(self, seen):
        seen.body = json.loads(seen.raw)
        seen.fixed, seen.steps = rules.fixed_part(seen.body), list(rules.STEPS[seen.api](seen.body))
        plain = count(f"{seen.fixed[0]}{json.dumps(seen.tools, separators=(',', ':'))}{seen.text}")
        seen.tokens = int(plain * self.tokens_per_o200k)
        if not seen.body.get("previous_response_id"):
            rules.check_pairing(seen.steps)
        rules.check_thinking(seen.fixed, seen.steps)
        if self.wants_open_thinking and seen.body.get("thinking", {}).get("type") in ("enabled", "adaptive"):
            rules.check_open_round(seen.steps)
        if seen.tokens > self.window:
            raise rules.Rejected(f"prompt is too long: {seen.tokens} tokens > {self.window} maximum")

    def answer(self, seen):
        self.requests.append(seen)
        route = seen.path.partition("?")[0]
        if route.endswith("/count_tokens"):
            return Raw([json.dumps({"input_tokens": count(seen.raw.decode())}).encode()])
        seen.api = next((api for api, path in PATHS.items() if route.endswith(path.removeprefix("/v1"))), "")
        if not seen.api or seen.method != "POST":
            return self.other(seen)
        try:
            self._read(seen)
        except (
            rules.Rejected,
            LookupError,
            TypeError,
            ValueError,
            AttributeError,
            RecursionError,
        ) as problem:
            self.rejections.append(str(problem))
            return error(400, str(problem))
        is_for_notes = "Write notes for yourself" in seen.text[-1_500:]
        if self.skips_asides and not seen.tools and not is_for_notes:
            return respond(seen, ["ok"], thinks=False, usage=self.usage)
        (self.calls_for_notes if is_for_notes else self.turns).append(seen)
        answer = (self.note_taker if is_for_notes else self.model)(seen)
        if isinstance(answer, Raw):
            return answer
        if isinstance(answer, Reply):
            return respond(seen, answer.parts, thinks=self.thinks, usage=answer.usage)
        return respond(seen, answer, thinks=self.thinks, usage=self.usage)


def plain_provider(model=None):
    """For Claude Code by itself: no thinking, and a window that stays empty until a `Reply` fills it."""
    return Provider(model, thinks=False, usage={"input_tokens": 10}, skips_asides=True)


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def serve(self):
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        answer = self.server.provider.answer(Seen(self.command, self.path, headers, raw, self._hung_up))
        self.send_response(answer.status)
        for name, value in {**answer.headers, "transfer-encoding": "chunked"}.items():
            self.send_header(name, value)
        if not self.server.provider.keeps_alive:
            self.send_header("connection", "close")
        self.end_headers()
        if self.command == "HEAD":
            return
        for piece in filter(None, answer.pieces):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.close_connection |= answer.broken
        self.wfile.write(b"" if answer.broken else b"0\r\n\r\n")

    def _hung_up(self, seconds):
        return bool(select.select([self.connection], [], [], seconds)[0])

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = do_OPTIONS = serve

    def log_message(self, *_):
        pass
