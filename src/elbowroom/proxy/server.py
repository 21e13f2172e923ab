"""Put the proxy together and serve it with uvicorn."""

from __future__ import annotations

import asyncio
import gc
import os
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache

import uvicorn

from elbowroom import tokens
from elbowroom.engine import Engine
from elbowroom.errors import BadInput
from elbowroom.proxy.access import Access
from elbowroom.proxy.app import FITS_AT_ONCE, Proxy
from elbowroom.proxy.metrics import Metrics
from elbowroom.proxy.plans import Planner
from elbowroom.proxy.tenant import Tenant
from elbowroom.proxy.upstream import Upstream
from elbowroom.settings import model_table
from elbowroom.store import Store, open_store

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
        model_table()  # bad settings should stop it now, and not be a fault in every request
        self._options = options
        self.metrics = Metrics()
        with ExitStack() as resources:
            self._listener = resources.enter_context(_listen(options.access.bind, options.port))
            self._store = open_store(options.store)
            resources.callback(self._store.close)
            self._scratch = None
            if options.observe:
                folder = resources.enter_context(tempfile.TemporaryDirectory(prefix="elbowroom-"))
                self._scratch = open_store(os.path.join(folder, "store.db"))
                resources.callback(self._scratch.close)
            self._resources = resources.pop_all()
        host, port = self._listener.getsockname()[:2]
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        self._uvicorn = uvicorn.Server(
            uvicorn.Config(
                Proxy(options.access, options.upstreams, cache(self._planner), self.metrics),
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

    def _tenant(self, store: Store, name: str) -> Tenant:
        own, project = store.for_tenant(name), self._options.project
        # Observing must cost nothing, so it never has a model write a summary.
        engine = Engine(own, project=project, summarizer=False if self._options.observe else None)
        return Tenant(own, engine, self.metrics, project)

    def _planner(self, name: str) -> Planner:
        rehearsal = self._tenant(self._scratch, name) if self._scratch else None
        return Planner(
            self._tenant(self._store, name), self._options.budget, not self._options.gateway, rehearsal
        )

    async def _serve(self) -> None:
        loop = asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(_WORKERS, "elbowroom"))
        loop.run_in_executor(None, tokens.count, "load the vocabulary before the first request needs it")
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
