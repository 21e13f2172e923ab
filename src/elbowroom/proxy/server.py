"""The ASGI application, which checks and routes each request, and the uvicorn server that runs it."""

from __future__ import annotations

import asyncio
import gc
import os
import socket
import sys
import tempfile
import threading
from collections.abc import Callable, Coroutine, Hashable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Literal

import uvicorn

from elbowroom import __version__, tokens
from elbowroom._base.faults import record_fault
from elbowroom._base.recent import Recent
from elbowroom.engine import Engine
from elbowroom.engine.api import CACHE_BYTES
from elbowroom.errors import BadInput, StoreError
from elbowroom.formats import codec_for, route_of
from elbowroom.proxy.access import TOKEN_HEADER, Access, split_token
from elbowroom.proxy.connection import ClientGone, Connection, Message, Receive, Send
from elbowroom.proxy.errors import BadUpstream, Refusal
from elbowroom.proxy.exchange import Exchange, relay
from elbowroom.proxy.metrics import CONTENT_TYPE, Metrics
from elbowroom.proxy.plans import Forward, Planner
from elbowroom.proxy.recall_loop import RecallLoop
from elbowroom.proxy.tenant import SENT_BYTES, Tenant, log
from elbowroom.proxy.upstream import Upstream
from elbowroom.settings import model_table
from elbowroom.store import Store, open_store
from elbowroom.store.outage import Backlog

FITS_AT_ONCE = 16


async def _while_connected(client: Connection, work: Coroutine[Any, Any, None]) -> None:
    working, watching = asyncio.create_task(work), asyncio.create_task(client.closed())
    try:
        await asyncio.wait((working, watching), return_when=asyncio.FIRST_COMPLETED)
    finally:
        watching.cancel()
        working.cancel()
        await asyncio.wait([working])
    if not working.cancelled():
        working.result()


async def _refuse(client: Connection, refusal: Refusal) -> None:
    # A response that has begun is left unfinished, so that the client sees it break off.
    if not client.started:
        route = route_of(client.path)
        codec = route[0] if route else codec_for({}, "anthropic")
        await client.respond_json(refusal.status, codec.error(refusal.status, refusal.notice))


class Proxy:
    """`upstreams` are keyed by the start of the paths that they serve; the empty key serves all."""

    def __init__(
        self,
        access: Access,
        upstreams: Mapping[str, Upstream],
        planner_of: Callable[[str], Planner],
        metrics: Metrics,
    ) -> None:
        self._access, self._upstreams = access, upstreams
        self._planner_of, self._metrics = planner_of, metrics
        self._fitting = asyncio.Semaphore(FITS_AT_ONCE)
        self._calls_for_notes: set[asyncio.Task[None]] = set()  # the loop holds its tasks only weakly

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        client = Connection(scope, receive, send)
        try:
            with suppress(ClientGone), self._metrics.open.track_inprogress():
                await self._serve(client)
        except Refusal as refusal:
            if isinstance(refusal, BadUpstream):
                self._metrics.upstream_errors.labels(refusal.kind).inc()
                log.warning("%s", refusal)
            await _refuse(client, refusal)
        except Exception as error:
            self._metrics.faults.inc()
            log.exception("a request failed inside the proxy")
            await _refuse(
                client, Refusal(500, f"the request failed inside the proxy ({type(error).__name__})")
            )

    async def _serve(self, client: Connection) -> None:
        token, client.path = split_token(client.path)
        self._access.check_source(client.headers)
        if client.path == "/healthz":
            return await client.respond_json(200, {"status": "ok", "version": __version__})
        tenant = self._access.tenant(client.headers.get(TOKEN_HEADER) or token)
        if client.path == "/metrics":
            return await client.respond(
                200, [(b"content-type", CONTENT_TYPE.encode())], self._metrics.exposition()
            )
        if client.headers.get("upgrade", "").lower() == "websocket":
            # This status is what makes Codex fall back to HTTP at once.
            raise Refusal(426, "WebSockets are not served; use HTTP")
        upstream = self._enter_mount(client)
        return await self._answer(client, upstream, tenant)

    def _enter_mount(self, client: Connection) -> Upstream:
        for mount, upstream in self._upstreams.items():
            if not mount or client.path == mount or client.path.startswith(f"{mount}/"):
                client.path = client.path.removeprefix(mount) or "/"
                return upstream
        raise Refusal(404, f"the path must begin with one of {', '.join(self._upstreams)}")

    async def _answer(self, client: Connection, upstream: Upstream, tenant: str) -> None:
        body = await client.read()
        plan: RecallLoop | Forward = Forward(body)
        route = route_of(client.path) if client.method == "POST" else None
        if route:
            planner = self._planner_of(tenant)
            plan = await asyncio.to_thread(planner.plan, route[0], client.headers, body, only_reads=route[1])
        if isinstance(plan, RecallLoop):
            handling, work = "fitted", Exchange(client, upstream, plan, self._metrics, self._fitting).run()
        else:
            handling = plan.handling
            work = relay(client, upstream, plan.body, self._metrics, same_bytes=plan.same_bytes, tap=plan.tap)
        self._metrics.requests.labels(route[0].format if route else "other", handling).inc()
        try:
            await _while_connected(client, work)
            if isinstance(plan, RecallLoop) and (call := plan.notes_call()):
                self._calls_for_notes.add(task := asyncio.create_task(call.run(client, upstream)))
                task.add_done_callback(self._calls_for_notes.discard)
        finally:
            if plan.settle:
                await asyncio.to_thread(plan.settle)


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
        # Observing must cost nothing, so it never has a model write a summary.
        summarizer: Literal[False] | None = False if options.observe else None
        self._engine = Engine(project=options.project, summarizer=summarizer, cache_bytes=options.cache_bytes)
        self._sent: Recent[Hashable, bytes] = Recent(SENT_BYTES)
        with ExitStack() as resources:
            self._listener = resources.enter_context(_listen(options.access.bind, options.port))
            self._backlog = Backlog(partial(open_store, options.store), self._report_outage)
            resources.callback(self._backlog.close)
            self.store_problem = self._open_store()
            self._scratch = None
            if options.observe:
                folder = resources.enter_context(tempfile.TemporaryDirectory(prefix="elbowroom-"))
                self._scratch = open_store(os.path.join(folder, "store.db"))
                resources.callback(self._scratch.close)
            self._resources = resources.pop_all()
        self.metrics.store_up.set_function(lambda: not self._backlog.is_out)
        self.metrics.backlog_bytes.set_function(lambda: self._backlog.size)
        self.metrics.cache_bytes.set_function(lambda: self._engine.cached_bytes + self._sent.bytes)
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

    def _open_store(self) -> str:
        """Why the archive cannot be opened, if the proxy is to start all the same."""
        if self._options.needs_store:
            self._backlog.open()
            return ""
        try:
            self._backlog.call("", lambda store: None)
        except StoreError as error:
            return str(error)
        return ""

    def _report_outage(self, cause: str) -> None:
        self.metrics.faults.inc()
        log.warning("the archive: %s", cause)
        record_fault("proxy: the archive", cause)

    def _tenant(self, store: Store) -> Tenant:
        return Tenant(store, self._engine.with_store(store), self.metrics, self._options.project, self._sent)

    def _planner(self, name: str) -> Planner:
        rehearsal = self._tenant(self._scratch.for_tenant(name)) if self._scratch else None
        shares_archive = not (self._options.gateway or self.store_problem)
        return Planner(
            self._tenant(self._backlog.for_tenant(name)), self._options.budget, shares_archive, rehearsal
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
