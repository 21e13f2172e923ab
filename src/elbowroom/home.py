"""Where Elbowroom and its hosts keep their files.

Paths are strings from `os.path`, because a hook cannot afford to import `pathlib`.
"""

import os


def _folder(variable: str, default: str) -> str:
    return os.path.expanduser(os.environ.get(variable) or os.path.join("~", default))


def elbowroom_home() -> str:
    return _folder("ELBOWROOM_HOME", ".elbowroom")


def claude_home() -> str:
    return _folder("CLAUDE_CONFIG_DIR", ".claude")


def codex_home() -> str:
    return _folder("CODEX_HOME", ".codex")


def default_store() -> str:
    """A file path or a `postgresql://` URL."""
    return os.environ.get("ELBOWROOM_STORE") or os.path.join(elbowroom_home(), "store.db")
