"""Some hosts keep their sessions in SQLite. Their files are only ever opened for reading."""

from __future__ import annotations

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

# Adding up the bytes of every session would read the whole database.
BYTES_A_MESSAGE = 4_000


@contextmanager
def reading(database: str) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(f"{Path(database).absolute().as_uri()}?mode=ro", uri=True)) as opened:
            opened.text_factory = lambda data: data.decode(errors="replace")
            opened.row_factory = sqlite3.Row
            yield opened
    except sqlite3.Error as error:
        raise OSError(errno.EIO, str(error), database) from error
