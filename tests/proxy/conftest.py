from tests.proxy.serving import provider, serve
from tests.rig.fixtures import box, loopback
from tests.store.postgres import postgres_server, postgres_url

__all__ = ["box", "loopback", "postgres_server", "postgres_url", "provider", "serve"]
