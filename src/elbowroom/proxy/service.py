"""Answer the requests of every tenant of one archive. The proxy's own server and LiteLLM's both use it."""

from __future__ import annotations

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator, Coroutine
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import lru_cache, partial
from typing import Any, Literal

from elbowroom._base.faults import record_fault
from elbowroom.engine import Engine
from elbowroom.errors import StoreError
from elbowroom.formats import codec_for, route_of
from elbowroom.proxy import CACHE_BYTES
from elbowroom.proxy.connection import ClientGone, Connection
from elbowroom.proxy.errors import BadUpstream, Refusal
from elbowroom.proxy.exchange import Exchange, relay
from elbowroom.proxy.metrics import Metrics
from elbowroom.proxy.plans import Forward, Planner
from elbowroom.proxy.recall_loop import RecallLoop
from elbowroom.proxy.tenant import Memory, Tenant, log
from elbowroom.proxy.upstream import Upstream
from elbowroom.store import Store, open_store
from elbowroom.store.outage import Backlog

FITS_AT_ONCE = 16
_TENANTS_KEPT = 4096  # each is small, since its conversations are in the shared cache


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


class Service:
    """`gateway` says that its clients are on other machines, with archives of their own."""

    def __init__(
        self,
        *,
        store: str | None,
        budget: int | None,
        gateway: bool,
        observe: bool = False,
        project: str = "",
        cache_bytes: int = CACHE_BYTES,
    ) -> None:
        self._budget, self._project, self._shares_archive = budget, project, not gateway
        # Observing must cost nothing, so it never has a model write a summary.
        summarizer: Literal[False] | None = False if observe else None
        eighth = cache_bytes // 8  # for each of the four small caches, which leaves the engine half
        self._engine = Engine(project=project, summarizer=summarizer, cache_bytes=4 * eighth)
        self.models = self._engine.models  # bad settings should stop it now, and not fault every request
        self.backlog = Backlog(partial(open_store, store), self._report_outage, eighth)
        memory = self._memory = Memory(eighth)
        self._planner_of = lru_cache(_TENANTS_KEPT)(self._planner)
        self._fitting = asyncio.Semaphore(FITS_AT_ONCE)
        self._calls_for_notes: set[asyncio.Task[None]] = set()  # the loop holds its tasks only weakly

        self.metrics = Metrics()
        self.metrics.store_up.set_function(lambda: not self.backlog.is_out)
        self.metrics.backlog_bytes.set_function(lambda: self.backlog.size)
        self.metrics.cache_bytes.set_function(
            lambda: self._engine.cached_bytes + memory.bytes + self.backlog.seen.bytes
        )

        with ExitStack() as resources:
            resources.callback(self.backlog.close)
            self._scratch = None
            if observe:
                folder = resources.enter_context(tempfile.TemporaryDirectory(prefix="elbowroom-"))
                self._scratch = open_store(os.path.join(folder, "store.db"))
                resources.callback(self._scratch.close)
            self.close = resources.pop_all().close

    def try_to_open(self) -> str:
        """For a start that goes on without the archive. Returns why it cannot be opened, if so."""
        try:
            self.backlog.call("", lambda store: None)
        except StoreError as error:
            self._shares_archive = False
            return str(error)
        return ""

    def _report_outage(self, cause: str) -> None:
        self.metrics.faults.inc()
        log.warning("the archive: %s", cause)
        record_fault("proxy: the archive", cause)

    def _tenant(self, store: Store) -> Tenant:
        return Tenant(store, self._engine.with_store(store), self.metrics, self._project, self._memory)

    def _planner(self, name: str) -> Planner:
        rehearsal = self._tenant(self._scratch.for_tenant(name)) if self._scratch else None
        tenant = self._tenant(self.backlog.for_tenant(name))
        return Planner(tenant, self._budget, self._shares_archive, rehearsal)

    @asynccontextmanager
    async def serving(self, client: Connection) -> AsyncIterator[None]:
        """Whatever goes wrong in the block reaches the client in its API's own error format."""
        try:
            with suppress(ClientGone), self.metrics.open.track_inprogress():
                yield
        except Refusal as refusal:
            if isinstance(refusal, BadUpstream):
                self.metrics.upstream_errors.labels(refusal.kind).inc()
                log.warning("%s", refusal)
            await _refuse(client, refusal)
        except Exception as error:
            self.metrics.faults.inc()
            log.exception("a request failed inside the proxy")
            await _refuse(
                client, Refusal(500, f"the request failed inside the proxy ({type(error).__name__})")
            )

    async def answer(self, client: Connection, upstream: Upstream, tenant: str) -> None:
        body = await client.read()
        plan: RecallLoop | Forward = Forward(body)
        route = route_of(client.path) if client.method == "POST" else None
        if route:
            planner = self._planner_of(tenant)
            plan = await asyncio.to_thread(
                planner.plan, route[0], client.headers, body, only_reads=route[1], upstream=str(upstream)
            )
        if isinstance(plan, RecallLoop):
            handling, work = "fitted", Exchange(client, upstream, plan, self.metrics, self._fitting).run()
        else:
            handling = plan.handling
            work = relay(
                client,
                upstream,
                plan.body,
                self.metrics,
                same_bytes=plan.same_bytes,
                tap=plan.tap,
                instead=plan.instead,
            )
        self.metrics.requests.labels(route[0].format if route else "other", handling).inc()
        try:
            await _while_connected(client, work)
            if isinstance(plan, RecallLoop) and (call := plan.notes_call()):
                self._calls_for_notes.add(task := asyncio.create_task(call.run(client, upstream)))
                task.add_done_callback(self._calls_for_notes.discard)
        finally:
            if plan.settle:
                await asyncio.to_thread(plan.settle)
