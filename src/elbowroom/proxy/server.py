"""The ASGI application, which checks and routes each request, and the uvicorn server that runs it."""

from __future__ import annotations

import asyncio
import gc
import os
import socket
import sys
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import uvicorn

from elbowroom import __version__, tokens
from elbowroom.errors import BadInput
from elbowroom.proxy import CACHE_BYTES
from elbowroom.proxy.access import TOKEN_HEADER, Access, split_token
from elbowroom.proxy.connection import Connection, Message, Receive, Send
from elbowroom.proxy.errors import Refusal
from elbowroom.proxy.metrics import CONTENT_TYPE
from elbowroom.proxy.service import FITS_AT_ONCE, Service
from elbowroom.proxy.upstream import Upstream


class Proxy:
    """`upstreams` are keyed by the start of the paths that they serve; the empty key serves all."""

    def __init__(self, access: Access, upstreams: Mapping[str, Upstream], service: Service) -> None:
        self._access, self._upstreams, self._service = access, upstreams, service

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        client = Connection(scope, receive, send)
        async with self._service.serving(client):
            await self._serve(client)

    async def _serve(self, client: Connection) -> None:
        token, client.path = split_token(client.path)
        self._access.check_source(client.headers)
        if client.path == "/healthz":
            return await client.respond_json(200, {"status": "ok", "version": __version__})
        tenant = self._access.tenant(client.headers.get(TOKEN_HEADER) or token)
        if client.path == "/metrics":
            return await client.respond(
                200, [(b"content-type", CONTENT_TYPE.encode())], self._service.metrics.exposition()
            )
        if client.headers.get("upgrade", "").lower() == "websocket":
            # This status is what makes Codex fall back to HTTP at once.
            raise Refusal(426, "WebSockets are not served; use HTTP")
        upstream = self._enter_mount(client)
        return await self._service.answer(client, upstream, tenant)

    def _enter_mount(self, client: Connection) -> Upstream:
        for mount, upstream in self._upstreams.items():
            if not mount or client.path == mount or client.path.startswith(f"{mount}/"):
                client.path = client.path.removeprefix(mount) or "/"
                return upstream
        raise Refusal(404, f"the path must begin with one of {', '.join(self._upstreams)}")


# Fits can be slow, so some workers are kept from them, for the streams that are under way.
_WORKERS = 2 * FITS_AT_ONCE
_GRACE_SECONDS = 30
# Longer than a load balancer's usual minute, so that it is never the proxy that closes a connection in use.
_KEEP_ALIVE_SECONDS = 75
# While a worker computes, the event loop waits this long for its turn, at every event of every stream.
_SWITCH_SECONDS = 0.001
# A full collection stops every stream while it walks the cached histories, so it is made rare.
_COLLECTION_THRESHOLDS = (5_000, 5, 20)


@dataclass(frozen=True)
class Options:
    upstreams: Mapping[str, Upstream]
    access: Access
    port: int = 0
    store: str | None = None
    budget: int | None = None
    observe: bool = False
    project: str = ""
    gateway: bool = False  # its clients are on other machines, with archives of their own
    needs_store: bool = True  # otherwise it starts even if the archive cannot be opened
    cache_bytes: int = CACHE_BYTES
    compacts_at: int | None = None  # the client's own setting, which a default budget stays below


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise BadInput(f"cannot listen on {host} port {port}: {reason}") from None
    # Accepted sockets inherit this. Without it, a small event can wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class Server:
    """Listens from the moment that it is made. Use it as a context manager."""

    def __init__(self, options: Options) -> None:
        self._options = options
        service = Service(
            store=options.store,
            budget=options.budget,
            gateway=options.gateway,
            observe=options.observe,
            project=options.project,
            cache_bytes=options.cache_bytes,
        )
        self.metrics, self.store_problem, self._models = service.metrics, "", service.models
        service.models.compacts_at = options.compacts_at
        with ExitStack() as resources:
            resources.callback(service.close)
            self._listener = resources.enter_context(_listen(options.access.bind, options.port))
            if options.needs_store:
                service.backlog.open()
            else:
                self.store_problem = service.try_to_open()
            self._resources = resources.pop_all()
        host, port = self._listener.getsockname()[:2]
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        self._uvicorn = uvicorn.Server(
            uvicorn.Config(
                Proxy(options.access, options.upstreams, service),
                interface="asgi3",
                http="h11",
                ws="none",
                lifespan="off",
                log_config=None,
                access_log=False,  # a path may hold a token or a key
                server_header=False,
                date_header=False,
                proxy_headers=False,
                timeout_keep_alive=_KEEP_ALIVE_SECONDS,
                timeout_graceful_shutdown=_GRACE_SECONDS,
            )
        )

    def __enter__(self) -> Server:
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    async def _serve(self) -> None:
        loop = asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(_WORKERS, "elbowroom"))
        loop.run_in_executor(None, tokens.count, "load the vocabulary before the first request needs it")
        if self._options.budget is None:
            loop.run_in_executor(None, self._models.tiers, "")  # and the prices, for default budgets
        try:
            await self._uvicorn.serve([self._listener])
        finally:
            for upstream in self._options.upstreams.values():
                await upstream.close()

    def serve(self) -> None:
        """Until the process is asked to end, or `stop` is called."""
        with _short_pauses(), asyncio.Runner(loop_factory=_new_loop) as runner:
            runner.run(self._serve())

    def stop(self) -> None:
        """Take no more requests, and let the open ones finish."""
        self._uvicorn.should_exit = True

    @contextmanager
    def in_background(self) -> Iterator[None]:
        thread = threading.Thread(target=self.serve, name="elbowroom-proxy")
        thread.start()
        try:
            yield
        finally:
            self.stop()
            thread.join()

    def summary(self) -> str:
        total = self.metrics.total
        before, after = total("tokens_before"), total("tokens_after")
        if not before:
            return f"no conversation was fitted ({total('requests')} requests, {total('faults')} faults)"
        sent = "would have been sent" if self._options.observe else "were sent"
        counts = ", ".join(f"{name}: {total(name):,}" for name in ("requests", "folds", "recalls", "faults"))
        return f"{after:,} input tokens {sent} in place of {before:,} ({after / before:.0%}); {counts}"


@contextmanager
def _short_pauses() -> Iterator[None]:
    interval, thresholds = sys.getswitchinterval(), gc.get_threshold()
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.freeze()
    gc.set_threshold(*_COLLECTION_THRESHOLDS)
    try:
        yield
    finally:
        sys.setswitchinterval(interval)
        gc.set_threshold(*thresholds)
        gc.unfreeze()


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()
