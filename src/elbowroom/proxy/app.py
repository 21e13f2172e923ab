"""The ASGI application: check a request, route it, and stop working on it when its client has gone."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from typing import Any

from elbowroom import __version__
from elbowroom.proxy import dialects
from elbowroom.proxy.access import TOKEN_HEADER, Access, split_token
from elbowroom.proxy.connection import ClientGone, Connection, Message, Receive, Send
from elbowroom.proxy.exchange import Exchange
from elbowroom.proxy.failures import BadUpstream, Refusal
from elbowroom.proxy.metrics import CONTENT_TYPE, Metrics
from elbowroom.proxy.plans import Forward, Planner
from elbowroom.proxy.recall_loop import Dialogue
from elbowroom.proxy.relay import relay
from elbowroom.proxy.tenant import log
from elbowroom.proxy.upstream import Upstream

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
        route = dialects.route_of(client.path)
        dialect = route[0] if route else dialects.ANTHROPIC
        await client.respond_json(refusal.status, dialect.error(refusal.status, refusal.notice))


class Proxy:
    """`upstreams` are keyed by the start of the paths that they serve; the empty key serves all."""

    def __init__(
        self,
        access: Access,
        upstreams: Mapping[str, Upstream],
        planner_of: Callable[[str], Planner],
        metrics: Metrics,
    ) -> None:
        self._access, self._upstreams, self._planner_of, self._metrics = (
            access,
            upstreams,
            planner_of,
            metrics,
        )
        self._fitting = asyncio.Semaphore(FITS_AT_ONCE)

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
        plan: Dialogue | Forward = Forward(body)
        route = dialects.route_of(client.path) if client.method == "POST" else None
        if route:
            planner = self._planner_of(tenant)
            plan = await asyncio.to_thread(planner.plan, route[0], client.headers, body, only_reads=route[1])
        if isinstance(plan, Dialogue):
            handling, work = "fitted", Exchange(client, upstream, plan, self._metrics, self._fitting).run()
        else:
            handling = plan.handling
            work = relay(client, upstream, plan.body, self._metrics, same_bytes=plan.same_bytes, tap=plan.tap)
        self._metrics.requests.labels(route[0].name if route else "other", handling).inc()
        try:
            await _while_connected(client, work)
        finally:
            if plan.settle:
                await asyncio.to_thread(plan.settle)
