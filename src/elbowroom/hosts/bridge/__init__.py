"""The bridge between a host's JavaScript plug-in and Python. This is its Python end, `elbowroom bridge HOST`.

Both ends write lines of JSON. The process ends when its input does, so a plug-in may keep it for hours or
start it for one request.

    plug-in:  {"id", "protocol", "method", "params"}
    Python:   {"id", "result"} or {"id", "error"}

A method is one of `METHODS` of the class `Service` in the host's `service` module. Only the plug-in can reach
the host's model. If it offers to, with `"ask": true` in the request, the method is given a function `ask`:

    Python:   {"id", "question"}
    plug-in:  {"id", "reply"} or {"id", "failure"}

Each request has a thread, so one that waits for the model holds up no other conversation.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from queue import SimpleQueue
from threading import Lock
from typing import Any

from elbowroom._base.faults import cause_of, record_fault
from elbowroom.errors import BadInput, ElbowroomError, Excluded

PROTOCOL = 1
HOSTS = ("claude-code", "openclaw", "opencode", "pi")

_MOST_AT_ONCE = 32
_GONE = {"failure": "the host has gone"}


class Server:
    def __init__(self, host: str, service: Any, write: Callable[[str], object]) -> None:
        self._host = host
        self._service = service
        self._write = write
        self._writing = Lock()
        self._replies: dict[int, SimpleQueue[dict[str, Any]]] = {}

    def run(self, lines: Iterable[bytes]) -> None:
        with ThreadPoolExecutor(_MOST_AT_ONCE) as threads:
            for line in filter(bytes.strip, lines):
                try:
                    message = json.loads(line)
                    if "method" in message:
                        self._replies[message["id"]] = SimpleQueue()
                        threads.submit(self._answer, message)
                    elif waiting := self._replies.get(message["id"]):
                        waiting.put(message)
                except Exception as error:  # one bad line must not cost the others their process
                    self._fail(None, "request", error)
            for waiting in list(self._replies.values()):
                waiting.put(_GONE)

    def _answer(self, request: dict[str, Any]) -> None:
        number, method = request["id"], request["method"]
        try:
            if request["protocol"] != PROTOCOL or method not in self._service.METHODS:
                raise BadInput(f"the plug-in is from another version; run `elbowroom install {self._host}`")
            params = request["params"]
            if request.get("ask"):
                params = {**params, "ask": partial(self._ask, number)}
            self._send(id=number, result=getattr(self._service, method)(**params))
        except Exception as error:
            self._fail(number, method, error)
        finally:
            self._replies.pop(number, None)

    def _ask(self, number: int, question: object) -> Any:
        replies = self._replies[number]
        self._send(id=number, question=question)
        message = replies.get()
        if message is _GONE:
            replies.put(message)  # for any further question
        if "failure" in message:
            raise ElbowroomError(f"the host's model gave no answer: {message['failure']}")
        return message.get("reply")

    def _fail(self, number: int | None, method: str, error: Exception) -> None:
        if not isinstance(error, Excluded):
            record_fault(f"{self._host} {method}", cause_of(error))
        self._send(id=number, error=cause_of(error))

    def _send(self, **message: object) -> None:
        line = json.dumps(message)
        with self._writing:
            self._write(line)


def serve(host: str) -> int:
    # Whatever a third party's compressor prints must stay out of the answers.
    channel, sys.stdout = sys.stdout, sys.stderr
    try:
        service = import_module(f"elbowroom.hosts.{host.replace('-', '_')}.service").Service()
    except ElbowroomError as error:
        print(f"elbowroom: {error}", file=sys.stderr)
        return 2
    Server(host, service, partial(print, file=channel, flush=True)).run(sys.stdin.buffer)
    return 0
