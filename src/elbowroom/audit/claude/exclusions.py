"""What keeps an instruction file out: `claudeMdExcludes` and denied reads, as globs over absolute paths."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator

from elbowroom._base.fields import texts_at
from elbowroom.audit.claude.place import Place
from elbowroom.audit.components import Scope

_GLOB_SIGNS = re.compile(r"[*?\[\]{}()|]")
_SECONDS_FOR_A_MATCH = 0.05
_LIMIT_PATTERN_CHARS = 2000


def pattern_for(path: str) -> str:
    """A pattern for just this file. Backslashes do not escape here, so special signs become `?`."""
    return _GLOB_SIGNS.sub("?", path.replace("\\", "/"))


def denied_reads(place: Place) -> Iterator[str]:
    """`Read(...)` rules, which follow .gitignore's syntax with a few more anchors."""
    for layer in place.settings.layers:
        anchors = {
            "//": "",
            "~/": os.path.expanduser("~"),
            "/": place.config if layer.scope is Scope.USER else place.directory,
            "./": place.directory,
        }
        for rule in texts_at(layer.values.get("permissions"), "deny"):
            if not (read := re.fullmatch(r"Read\((.+?)/?\)", rule)):
                continue
            anchor = next((each for each in anchors if read[1].startswith(each)), "")
            root, rest = pattern_for(anchors.get(anchor, place.directory)), read[1].removeprefix(anchor)
            pattern = f"{root}/{'**/' * (anchor in ('', './') and '/' not in rest)}{rest}"
            yield from (pattern, f"{pattern}/**")


def _compile(pattern: str) -> Callable[..., object]:
    import regex
    from wcmatch import glob

    if len(pattern) > _LIMIT_PATTERN_CHARS:
        raise ValueError("too long")
    flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.EXTGLOB | glob.FORCEUNIX
    return regex.compile("|".join(glob.translate(pattern, flags=flags)[0]) or "(?!)").match


class Exclusions:
    def __init__(self, patterns: Iterable[str], give_up: Callable[[str], None]) -> None:
        """`give_up` hears of each pattern that is too involved to follow."""
        self._give_up = give_up
        self._paths: set[str] = set()
        self._globs: dict[str, Callable[..., object]] = {}
        for pattern in (each.replace("\\", "/") for each in patterns):
            if _GLOB_SIGNS.search(pattern):
                try:
                    self._globs[pattern] = _compile(pattern)
                except Exception:  # neither library has a public base for its errors
                    give_up(pattern)
            else:
                self._paths.add(pattern)

    def __contains__(self, path: str) -> bool:
        path = path.replace(os.sep, "/")
        if path in self._paths:
            return True
        for pattern, match in list(self._globs.items()):
            try:
                if match(path, timeout=_SECONDS_FOR_A_MATCH):
                    return True
            except TimeoutError:
                del self._globs[pattern]
                self._give_up(pattern)
        return False
