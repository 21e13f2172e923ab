"""The call for notes, which the proxy makes in the background when a fold is near.

It follows a reply at once, and repeats that reply's request with one more user text, so the provider serves
nearly all of it from its cache. The client sees nothing of it, and no request waits for it.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence

from elbowroom.conversation import Json
from elbowroom.engine.fold import SUMMARY_SECONDS
from elbowroom.engine.results import NotesDue
from elbowroom.formats.marks import marks_of
from elbowroom.formats.replies import Reply, WireFormat
from elbowroom.formats.wire import serialize
from elbowroom.proxy.connection import Connection
from elbowroom.proxy.errors import Refusal
from elbowroom.proxy.hidden_turns import ProxyRecords
from elbowroom.proxy.tenant import Tenant
from elbowroom.proxy.upstream import Upstream
from elbowroom.store import Event


def is_cached(codec: WireFormat, request: Json, reply: Reply) -> bool:
    """Whether the provider holds the request that it has just answered. Anthropic does so only if asked."""
    if codec.format != "anthropic" or (reply.usage and reply.usage.prompt > reply.usage.input):
        return True
    return "cache_control" in request or any(map(marks_of, codec.history(request)))


class NotesCall:
    def __init__(self, tenant: Tenant, codec: WireFormat, sent: Json, due: NotesDue) -> None:
        self._tenant, self._codec, self._due = tenant, codec, due
        self._request = sent | {codec.key: [*codec.history(sent), codec.user_message(due.question)]}

    async def run(self, client: Connection, upstream: Upstream) -> None:
        tenant, due = self._tenant, self._due
        with tenant.surviving("asking for notes", due.session):
            if not await asyncio.to_thread(tenant.engine.claim_notes, due):
                return
            tenant.metrics.notes.inc()
            try:
                async with asyncio.timeout(SUMMARY_SECONDS):
                    replies, problem = await self._ask(client, upstream)
            except TimeoutError:
                replies, problem = [], f"no answer after {SUMMARY_SECONDS:g} s"
            except Refusal as refusal:
                replies, problem = [], str(refusal)
            await asyncio.to_thread(self._keep, replies, problem)

    async def _ask(self, client: Connection, upstream: Upstream) -> tuple[list[Reply], str]:
        body = await asyncio.to_thread(serialize, self._request)
        async with upstream.request(client, body, same_bytes=False, readable=True, aside=True) as response:
            if response.status != 200:
                return [], f"upstream answered with status {response.status}"
            return self._codec.replies_in(await response.whole()), "the answer held no complete notes"

    def _keep(self, replies: Sequence[Reply], problem: str) -> None:
        """An empty answer is kept too, so that no fold is put off for it."""
        tenant, session, model = self._tenant, self._due.session, str(self._request.get("model") or "")
        text = "".join(self._codec.text_of(one) for one in replies if one.complete and not one.calls).strip()
        tenant.engine.save_notes(self._due, text)
        ProxyRecords(tenant, session).keep_usage(replies, model)
        used = [{"model": model, **reply.usage.counts()} for reply in replies if reply.usage]
        events = [Event("notes", time.time(), data) for data in used]
        tenant.store.save(session=session, project=tenant.project, events=events)
        if not text:
            tenant.report("asking for notes", f"{problem}, so the fold goes on without", session)
