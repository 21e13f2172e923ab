"""Files in a scratch home: what a test puts there, and what it reads back."""

import os
import re
from contextlib import closing
from pathlib import Path

from elbowroom.store import open_store


def slug(directory):
    """The name of Claude Code's folder for a project."""
    return re.sub("[^A-Za-z0-9]", "-", str(directory))


def write_settings(text):
    path = Path(os.environ["ELBOWROOM_HOME"], "settings.toml")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def stored_events(path, **filters):
    with closing(open_store(path)) as store:
        return store.events(**filters)
