"""How much a set-up adds to the real client's first request."""

import json
import shutil
from pathlib import Path
from typing import NamedTuple

from tests.provider import plain_provider

# On a busy machine the client would otherwise send its first request before the servers are up.
WAIT_FOR_SERVERS = {"MCP_CONNECTION_NONBLOCKING": "false", "MCP_CONNECT_TIMEOUT_MS": "60000"}


def pieces(body):
    """Everything that the model reads: each tool as compact JSON, and each text."""
    yield from (json.dumps(tool, ensure_ascii=False, separators=(",", ":")) for tool in body["tools"])
    yield from (block["text"] for block in body["system"])
    for message in body["messages"]:
        content = message["content"]
        yield from [content] if isinstance(content, str) else (block.get("text", "") for block in content)


def first_request(box, *arguments):
    with plain_provider() as api:
        finished = box.run(api, "-p", "hello", *arguments, env=WAIT_FOR_SERVERS)
    assert api.turns, finished.stdout + finished.stderr
    return list(pieces(api.turns[0].body))


def request_chars(box, *arguments):
    return sum(map(len, first_request(box, *arguments)))


def empty_request_chars(box, *arguments):
    """Measured at the same paths, and leaving no trace."""
    chars = request_chars(box, *arguments)
    shutil.rmtree(box.home)
    return chars


def audit(box, *arguments):
    finished = box.elbowroom("audit", "--json", *arguments)
    assert finished.returncode == 0, finished.stderr
    return json.loads(finished.stdout)


def write_files(root, files):
    """Text, bytes, a dict for JSON, or a Path for a link. `$HOME` stands for the root."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            path.symlink_to(content)
        elif isinstance(content, bytes):
            path.write_bytes(content)
        else:
            text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False, indent=2)
            path.write_bytes(text.replace("$HOME", root.as_posix()).encode())


class Comparison(NamedTuple):
    modelled: int
    real: int
    promised: int
    saved: int


def compare(box, build, *arguments):
    """The audit goes first, so that it has no transcript to learn from."""
    empty = empty_request_chars(box, *arguments)
    write_files(box.home, build(box.home))
    modelled = audit(box, "--probe", *arguments)["resident_chars"]
    full = request_chars(box, *arguments)
    promised = audit(box, "--probe", "--fix", "--yes", *arguments)["saves_chars"]
    return Comparison(modelled, full - empty, promised, full - request_chars(box, *arguments))
