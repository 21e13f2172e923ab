"""The long-lived process behind the plug-in. It answers lines of JSON, and ends when its input does.

A request is `{"id", "protocol", "method", "params"}`; the answer is `{"id", "result"}` or `{"id", "error"}`.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Iterator

from elbowroom._base.faults import cause_of
from elbowroom.errors import BadInput, ElbowroomError
from elbowroom.hosts.adapter import record_fault
from elbowroom.hosts.openclaw.service import Service

PROTOCOL = 1
_METHODS = ("assemble", "compact", "commit", "shrink", "tool")


def _answer(service: Service, line: bytes) -> str:
    number, method, session = None, "request", ""
    try:
        request = json.loads(line)
        number = request["id"]
        if request["protocol"] != PROTOCOL or request["method"] not in _METHODS:
            raise BadInput("the plug-in is from another version; run `elbowroom install openclaw` again")
        method, session = request["method"], str(request["params"]["session"])
        return json.dumps({"id": number, "result": getattr(service, method)(**request["params"])})
    except Exception as error:  # one bad request must not cost the others their process
        record_fault(service.engine, session, f"OpenClaw's {method}", cause_of(error))
        return json.dumps({"id": number, "error": f"{type(error).__name__}: {error}"})


def answers(service: Service, lines: Iterable[bytes]) -> Iterator[str]:
    return (_answer(service, line) for line in lines if line.strip())


def main() -> None:
    # Whatever a third party's compressor prints must stay out of the answers.
    channel, sys.stdout = sys.stdout, sys.stderr
    try:
        service = Service()
    except ElbowroomError as error:
        sys.exit(f"elbowroom: {error}")
    with service.engine:
        for answer in answers(service, sys.stdin.buffer):
            print(answer, file=channel, flush=True)


if __name__ == "__main__":
    main()
