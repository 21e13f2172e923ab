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


def claude_state_path() -> str:
    """The client keeps this file beside its folder, but inside one that the variable names."""
    config = os.path.abspath(claude_home())
    folder = config if os.environ.get("CLAUDE_CONFIG_DIR") else os.path.dirname(config)
    return os.path.join(folder, ".claude.json")


def codex_home() -> str:
    return _folder("CODEX_HOME", ".codex")


def default_store() -> str:
    """A file path or a `postgresql://` URL."""
    return os.environ.get("ELBOWROOM_STORE") or os.path.join(elbowroom_home(), "store.db")


def store_exists(location: str | os.PathLike[str]) -> bool:
    """For readers, which must not create an archive. A database behind a URL is taken to be there."""
    return "://" in os.fspath(location) or os.path.exists(os.path.expanduser(location))
