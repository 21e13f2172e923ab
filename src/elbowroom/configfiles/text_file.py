"""A host's settings file, written back as it was found: its encoding, mode and owner, and any link to it."""

from __future__ import annotations

import json
import os
from contextlib import suppress

from elbowroom.configfiles.replacing import replace_file
from elbowroom.errors import BadInput

MAX_BYTES = 256 << 20
_MARK = "\ufeff"


class TextFile:
    def __init__(self, path: str) -> None:
        self.path = path
        self.exists = os.path.exists(path)
        data = b""
        if self.exists:
            if os.path.getsize(path) > MAX_BYTES:
                raise BadInput(f"{path} is larger than the limit of {MAX_BYTES:,} bytes")
            with open(path, "rb") as file:
                data = file.read()
        # The byte order is spelled out, so that the mark is read as a character and can be written again.
        self._encoding = json.detect_encoding(data).removesuffix("-sig")
        if self._encoding in ("utf-16", "utf-32"):
            self._encoding += "-le" if data[0] == 0xFF else "-be"
        try:
            text = data.decode(self._encoding, "surrogateescape")
        except UnicodeDecodeError as error:
            raise BadInput(f"{path} is not valid {self._encoding}: {error.reason}") from None
        self._mark = _MARK if text.startswith(_MARK) else ""
        self.text = text.removeprefix(_MARK)

    def check_writable(self) -> None:
        """Replacing a file would get past its mode, and so would the superuser."""
        if self.exists and not (os.access(self.path, os.W_OK) and os.stat(self.path).st_mode & 0o222):
            raise BadInput(f"{self.path} is read-only, so nothing was changed")

    def write(self, text: str) -> bool:
        """Whether anything changed. The host sees the old file or the new one, never a part."""
        if text == self.text and self.exists:
            return False
        self.check_writable()
        os.makedirs(os.path.dirname(os.path.realpath(self.path)), exist_ok=True)
        replace_file(self.path, (self._mark + text).encode(self._encoding, "surrogateescape"))
        self.text, self.exists = text, True
        return True

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            os.remove(os.path.realpath(self.path))
        self.text, self.exists = "", False
