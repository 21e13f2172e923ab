"""Replace a user's file so that a running host sees the old bytes or the new ones, never a part."""

import os
import shutil
import tempfile
from contextlib import suppress


def replace_file(path: str | os.PathLike[str], data: bytes) -> None:
    """Follows a link, as dotfiles often are. A file keeps its mode and owner; a new one is private."""
    target = os.path.realpath(path)
    os.makedirs(os.path.dirname(target), 0o700, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=os.path.dirname(target), prefix=".elbowroom-")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        if os.path.exists(target):
            _copy_owner(target, draft)
            shutil.copymode(target, draft)
        os.replace(draft, target)
    finally:
        with suppress(FileNotFoundError):
            os.remove(draft)


def _copy_owner(source: str, target: str) -> None:
    """Under `sudo`, the user would otherwise lose their own file."""
    if hasattr(os, "chown"):
        with suppress(OSError):
            status = os.stat(source)
            os.chown(target, status.st_uid, status.st_gid)
