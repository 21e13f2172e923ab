"""What an engine keeps in memory is bounded in bytes."""

import gc
import tracemalloc

import pytest

from elbowroom import Engine
from elbowroom.store import open_store


def screenshot_session(number):
    image = {"type": "base64", "media_type": "image/png", "data": f"{number:04}" * 100_000}
    return {"messages": [{"role": "user", "content": [{"type": "image", "source": image}]}]}


def deferred_tool_session(number):
    tool = {"name": "a", "defer_loading": True, "description": f"{number:04}" * 100_000, "input_schema": {}}
    return {"tools": [tool], "messages": [{"role": "user", "content": "Hello."}]}


@pytest.mark.parametrize("bulky_session", [screenshot_session, deferred_tool_session])
def test_all_tenants_share_one_bound(tmp_path, bulky_session):
    store = open_store(tmp_path / "store.db")
    engine = Engine(store, budget=10_000, cache_bytes=2_000_000)
    tenants = [engine.with_store(store.for_tenant(str(number))) for number in range(20)]
    tenants[0].fit(bulky_session(0))
    tracemalloc.start()
    try:
        for number, tenant in enumerate(tenants):
            tenant.fit(bulky_session(number), session=str(number))
        gc.collect()
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
        store.close()
    assert 1_000_000 < engine.cached_bytes <= 2_000_000
    assert held < 2_500_000


def test_tenants_that_share_a_cache_do_not_share_a_conversation(tmp_path):
    store = open_store(tmp_path / "store.db")
    engine = Engine(store, budget=10_000)
    for name in ("ann", "bob"):
        tenant = engine.with_store(store.for_tenant(name))
        tenant.fit({"messages": [{"role": "user", "content": "The same words."}]})
        assert len(tenant.search("words")) == 1
    assert engine.search("words") == []
    store.close()
