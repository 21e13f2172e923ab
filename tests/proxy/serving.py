"""The proxy for tests: in a thread, as a process that can be killed, and behind a load balancer."""

import itertools
import re
import socket
import socketserver
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

import httpx2
import pytest

from elbowroom.proxy.access import Access
from elbowroom.proxy.server import Options, Server
from elbowroom.proxy.upstream import Upstream
from tests.provider import Provider

ELBOWROOM = [sys.executable, "-m", "elbowroom"]
KEY = "dummy-key-for-the-loopback-mock"

http = httpx2.Client(trust_env=False, timeout=60, verify=False)


@pytest.fixture
def provider():
    with Provider() as running:
        yield running


@pytest.fixture
def serve(provider, tmp_path):
    """Starts a proxy in front of `provider`. Starting another stops the first, and keeps its archive."""
    with ExitStack() as stack:

        def start(upstream=None, access=None, store=tmp_path / "store.db", **options):
            stack.close()
            upstreams = {"": Upstream(upstream or provider.url)}
            server = stack.enter_context(
                Server(Options(upstreams, access or Access(), store=str(store), **options))
            )
            stack.enter_context(server.in_background())
            return server

        start.stop = stack.close
        yield start


def metric(url, name, **headers):
    text = http.get(f"{url}/metrics", headers=headers).text
    return sum(
        float(value) for value in re.findall(rf"^elbowroom_{re.escape(name)}(?:{{.*}})? (\S+)$", text, re.M)
    )


class ProxyProcess:
    """`elbowroom proxy`. It comes back on the same port."""

    def __init__(self, upstream, *arguments, env=None):
        self._command = [*ELBOWROOM, "proxy", "--upstream", upstream, *map(str, arguments)]
        self._env = env
        self.port = 0

    def __enter__(self):
        command = [*self._command, "--port", str(self.port)]
        self.process = subprocess.Popen(command, env=self._env, stdout=subprocess.PIPE, text=True)
        self.port = int(re.match(r"Listening on http://\S+:(\d+),", self.process.stdout.readline())[1])
        self.url = f"http://127.0.0.1:{self.port}"
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def kill_and_restart(self):
        self.__exit__()
        self.__enter__()


def _pipe(source, sink):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


@contextmanager
def taking_turns(*replicas):
    """The URL of a balancer that sends each request to the next replica."""
    ports = itertools.cycle([replica.port for replica in replicas])

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            first = self.request.recv(1 << 16)
            if not first:
                return
            with socket.create_connection(("127.0.0.1", next(ports))) as replica:
                replica.sendall(first.replace(b"\r\n", b"\r\nConnection: close\r\n", 1))
                threading.Thread(target=_pipe, args=(self.request, replica), daemon=True).start()
                _pipe(replica, self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def wait_until(holds):
    deadline = time.monotonic() + 30
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.1)
