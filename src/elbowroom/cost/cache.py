"""Where the report keeps what it can work out again."""

import os

from elbowroom._base.home import elbowroom_home


def cache_file(name: str) -> str:
    """The path of a file that exists and that only its owner can read: the index names files and commands."""
    folder = os.path.join(elbowroom_home(), "cost-cache")
    os.makedirs(elbowroom_home(), 0o700, exist_ok=True)
    os.makedirs(folder, 0o700, exist_ok=True)
    path = os.path.join(folder, name)
    # Closing a file drops every lock that this process holds on it, so one that exists is left alone.
    if not os.path.exists(path):
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    return path
