"""A record of plain values. It stands in for a dataclass, whose import is too slow for a hook."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Self


class Record:
    """Subclasses give each field its default in `__init__`."""

    def dump(self) -> dict[str, Any]:
        return {key: one.dump() if isinstance(one, Record) else one for key, one in vars(self).items()}

    def load(self, saved: object) -> Self:
        """Unknown fields and values of another type are dropped, so any version reads any other's record."""
        for key, value in saved.items() if isinstance(saved, dict) else ():
            default = vars(self).get(key)
            if isinstance(default, Record):
                default.load(value)
            elif default is not None and type(value) is type(default):
                setattr(self, key, value)
        return self
