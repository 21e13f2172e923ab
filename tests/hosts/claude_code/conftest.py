from tests.hosts.claude_code.client import client, installed
from tests.rig.fixtures import box

__all__ = ["box", "client", "installed"]
