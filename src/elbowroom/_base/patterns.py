"""Regular expressions that are compiled at their first use.

A hook is a new process at every tool call. Compiling a module's patterns takes it longer than using a few.
"""

from __future__ import annotations

import re

TYPE_CHECKING = False
if TYPE_CHECKING:

    def pattern(source: str, flags: int = 0) -> re.Pattern[str]: ...

else:

    class pattern:
        def __init__(self, source, flags=0):
            self._arguments = source, flags

        def __getattr__(self, name):
            method = getattr(re.compile(*self._arguments), name)
            setattr(self, name, method)
            return method
