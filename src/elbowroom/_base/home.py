"""Where Elbowroom and its hosts keep their files, and how Elbowroom writes its own small private ones.

Paths are strings from `os.path`, because a hook cannot afford to import `pathlib`.
"""

from __future__ import annotations

import os
import zlib

# Names a file in which `elbowroom run` keeps its budget and its count of folds, for the status line.
RUN_VARIABLE = "ELBOWROOM_RUN"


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


def pi_home() -> str:
    return _folder("PI_CODING_AGENT_DIR", os.path.join(".pi", "agent"))


def opencode_home() -> str:
    return os.path.join(_folder("XDG_CONFIG_HOME", ".config"), "opencode")


def opencode_data() -> str:
    return os.path.join(_folder("XDG_DATA_HOME", os.path.join(".local", "share")), "opencode")


def openclaw_home() -> str:
    def given(name: str) -> str:
        return os.path.expanduser(os.environ.get(name, "").strip())

    profile = os.environ.get("OPENCLAW_PROFILE", "").strip()
    folder = ".openclaw" if profile.lower() in ("", "default") else f".openclaw-{profile}"
    usual = os.path.join(given("OPENCLAW_HOME") or os.path.expanduser("~"), folder)
    return os.path.abspath(given("OPENCLAW_STATE_DIR") or usual)


def hermes_root() -> str:
    """The folder of the default profile, below which the others are; or the one that `HERMES_HOME` names."""
    if chosen := os.environ.get("HERMES_HOME", "").strip():
        return os.path.expanduser(chosen)
    if os.name == "nt":
        return os.path.join(_folder("LOCALAPPDATA", os.path.join("AppData", "Local")), "hermes")
    return os.path.expanduser(os.path.join("~", ".hermes"))


def cost_cache() -> str:
    return os.path.join(elbowroom_home(), "cost-cache")


def settings_path() -> str:
    return os.path.join(elbowroom_home(), "settings.toml")


def default_store() -> str:
    """A file path or a `postgresql://` URL."""
    return os.environ.get("ELBOWROOM_STORE") or os.path.join(elbowroom_home(), "store.db")


def store_exists(location: str | os.PathLike[str]) -> bool:
    """For readers, which must not create an archive. A database behind a URL is taken to be there."""
    return "://" in os.fspath(location) or os.path.exists(os.path.expanduser(location))


_LONGEST_NAME = 100


def checksum(text: str) -> int:
    return zlib.crc32(text.encode("utf-8", "surrogatepass"))


def safe_name(name: str) -> str:
    """A file name for an id that comes from outside."""
    kept = "".join(c for c in name[:_LONGEST_NAME] if c.isascii() and (c.isalnum() or c in "-_"))
    return name if kept == name and name else f"{kept}+{checksum(name):08x}"


def state_path(*parts: str) -> str:
    return os.path.join(elbowroom_home(), "claude-code", *parts)


def _stem(session: str, agent: str) -> str:
    return ".".join(map(safe_name, [session, agent] if agent else [session]))


def session_path(session: str, agent: str = "") -> str:
    return state_path("sessions", f"{_stem(session, agent)}.json")


def handoff_path(session: str, agent: str = "") -> str:
    return state_path("handoffs", f"{_stem(session, agent)}.md")


def open_private(path: str, flags: int) -> int:
    """Create the file and its folders for their owner alone."""
    flags |= os.O_CREAT | getattr(os, "O_BINARY", 0) | getattr(os, "O_NOFOLLOW", 0)
    try:
        return os.open(path, flags, 0o600)
    except FileNotFoundError:
        for folder in (elbowroom_home(), state_path(), os.path.dirname(path)):
            os.makedirs(folder, 0o700, exist_ok=True)
        return os.open(path, flags, 0o600)


def write_private(path: str, text: str) -> None:
    """A reader sees the old text or the new, never a part."""
    draft = f"{path}.{os.getpid()}.tmp"
    with open(open_private(draft, os.O_WRONLY | os.O_TRUNC), "wb") as file:
        file.write(text.encode("utf-8", "backslashreplace"))
    os.replace(draft, path)


def remove(path: str) -> bool:
    """False if it was not there, which settles a race between two processes."""
    try:
        os.remove(path)
    except FileNotFoundError:
        return False
    return True


def files_in(folder: str) -> list[os.DirEntry[str]]:
    try:
        return [entry for entry in os.scandir(folder) if entry.is_file()]
    except (FileNotFoundError, NotADirectoryError):
        return []
