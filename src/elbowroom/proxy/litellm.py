"""The callback for LiteLLM's gateway: `callbacks: elbowroom.proxy.litellm.callback` in its settings.

LiteLLM's hooks can change a request, but cannot send a refused one again or carry a stream across a recall.
So when LiteLLM loads the callback, it puts the proxy in front of the gateway's application, in the same
process. Every request that a model gets, recall rounds included, then passes through the whole gateway under
the caller's own key: its checks, guardrails, routing, budgets and logs.
"""

from __future__ import annotations

import atexit
from functools import cache
from typing import Annotated, Any

import litellm
import msgspec
from fastapi import Depends, FastAPI, Request
from litellm.integrations.custom_logger import CustomLogger
from litellm.proxy import proxy_server
from litellm.proxy.auth.user_api_key_auth import user_api_key_auth

from elbowroom._base.faults import Guard
from elbowroom.errors import BadInput
from elbowroom.formats import route_of
from elbowroom.proxy import CACHE_BYTES
from elbowroom.proxy.access import fingerprint
from elbowroom.proxy.connection import Connection, Message, Receive, Send
from elbowroom.proxy.in_process import Application, InProcess
from elbowroom.proxy.service import Service
from elbowroom.proxy.tenant import log
from elbowroom.settings import Positive


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Under `callback_settings` and `elbowroom`."""

    store: str | None = None
    budget: Positive | None = None
    cache_mb: Positive = CACHE_BYTES >> 20
    observe: bool = False


def _settings() -> Settings:
    try:
        settings = msgspec.convert(litellm.callback_settings.get("elbowroom") or {}, Settings, strict=False)
    except msgspec.ValidationError as error:
        raise BadInput(f"callback_settings.elbowroom: {error}") from None
    if settings.store and settings.store.startswith("os.environ/"):  # LiteLLM leaves it if it is not set
        raise BadInput(f"callback_settings.elbowroom: {settings.store} is not set")
    return settings


# The gateway's own check of a key, on a route that every key may use and that costs nothing.
_CHECKED_PATH = "/v1/models"
_checker = FastAPI()


async def _note_the_caller(request: Request, caller: Annotated[Any, Depends(user_api_key_auth)]) -> None:
    request.scope["callers"].append(caller)


_checker.add_api_route(_CHECKED_PATH, _note_the_caller)


async def _caller_of(scope: Message) -> Any:
    """LiteLLM's record of the request's key; None if it refuses the key."""

    async def receive() -> Message:
        return {"type": "http.request"}

    async def discard(message: Message) -> None:
        pass

    callers: list[Any] = []
    headers = [(name, value) for name, value in scope["headers"] if not name.startswith(b"content-")]
    route = {"method": "GET", "path": _CHECKED_PATH, "raw_path": _CHECKED_PATH.encode(), "root_path": ""}
    try:
        await _checker(
            {**scope, **route, "state": {}, "headers": headers, "callers": callers}, receive, discard
        )
    except Exception as error:  # LiteLLM refuses with errors of its own, and gives the client its reason
        log.warning(
            "LiteLLM did not vouch for a key (%s), so its request is not fitted", type(error).__name__
        )
    return callers[0] if callers else None


def _tenant_of(caller: Any, client: Connection) -> str | None:
    """The SHA-256 of the key that LiteLLM accepted. None if it let the request in without knowing its key.

    That happens while LiteLLM's own database is down, and such callers must not share a tenant.
    """
    accepted, master = caller.api_key or "", proxy_server.master_key
    keys = [value.split()[-1] for value in client.headers.values() if value.split()]
    for key in keys:
        if accepted == key or accepted.endswith(fingerprint(key)):
            return fingerprint(key)
    if master in keys and caller.user_role == "proxy_admin":  # its record holds a name in place of the key
        return fingerprint(master)
    return None if master or accepted else ""


def _served_models() -> list[tuple[str, str, int | None]]:
    """Each deployment's public name, its model, and its window if the settings give one."""
    router, served = proxy_server.llm_router, []
    for deployment in (router and router.get_model_list()) or ():
        info = deployment.get("model_info") or {}
        real = info.get("base_model") or deployment["litellm_params"]["model"]
        served.append((deployment["model_name"].lower(), real, info.get("max_input_tokens")))
    return served


class _Front:
    def __init__(self, gateway: Application, service: Service) -> None:
        self._gateway, self._service = gateway, service
        self._upstream = InProcess(gateway)
        self._own_entries = set(service.models.overrides)
        self._served: list[tuple[str, str, int | None]] = []

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["method"] == "POST" and route_of(scope["path"]):
            client, caller = Connection(scope, receive, send), await _caller_of(scope)
            if caller and (tenant := _tenant_of(caller, client)) is not None:
                with Guard("litellm: reading its models"):
                    self._describe_models()
                async with self._service.serving(client):
                    await self._service.answer(client, self._upstream, tenant)
                return
        await self._gateway(scope, receive, send)

    def _describe_models(self) -> None:
        """A gateway's names, such as `smart`, say nothing of a model's window or tokenizer."""
        if (served := _served_models()) == self._served:
            return
        self._served, models = served, self._service.models
        entries: dict[str, dict[str, Any]] = {}
        for name, real, window in served:
            entry = entries.setdefault(name, {})
            if models.window(real):  # an Azure deployment may be called anything
                entry.setdefault("like", real)
            if window:
                entry["window"] = min(int(window), entry.get("window", int(window)))
        models.describe({name: entries[name] for name in entries.keys() - self._own_entries})


class Elbowroom(CustomLogger):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        settings, app = _settings(), proxy_server.app
        service = Service(
            store=settings.store,
            budget=settings.budget,
            gateway=True,
            observe=settings.observe,
            cache_bytes=settings.cache_mb << 20,
        )
        atexit.register(service.close)
        service.try_to_open()  # the gateway has other work, so it starts even if the archive is down
        app.middleware_stack = _Front(app.middleware_stack or app.build_middleware_stack(), service)


_callback = cache(Elbowroom)  # LiteLLM asks again when it reloads its settings


def __getattr__(name: str) -> Elbowroom:
    """`callback` is made when LiteLLM asks for it, by which time LiteLLM has read its settings."""
    if name != "callback":
        raise AttributeError(name)
    return _callback()
