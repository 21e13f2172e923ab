"""Install a plug-in in a host that loads whatever is in one of its folders. No settings are edited."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path

from elbowroom.configfiles.editing import Receipt
from elbowroom.hosts.adapter import put_budget, take_budget
from elbowroom.hosts.bridge.plugin import check_plugin, plugin_files
from elbowroom.hosts.program import require_user_scope


class DropIn:
    """`folder` is the plug-in's, and `loaders` are further files, by their paths below the host's `home`."""

    def __init__(
        self,
        host: str,
        title: str,
        home: Callable[[], str],
        folder: str,
        *,
        least_budget: int,
        loaders: Mapping[str, str],
    ) -> None:
        self._host, self._title, self._home = host, title, home
        self._folder, self._loaders, self._least_budget = folder, loaders, least_budget

    def _files(self) -> dict[str, str]:
        loaders = {str(Path(self._home(), path)): text for path, text in self._loaders.items()}
        return plugin_files(self._host, Path(self._home(), self._folder)) | loaders

    def install(self, scope: str = "user", budget: int | None = None) -> list[str]:
        require_user_scope(scope, self._title)
        receipt, lines = Receipt(self._home()), []
        if budget is not None:
            floor = (
                f"{budget:,} is under the floor for {self._title}. " if budget < self._least_budget else ""
            )
            budget = max(budget, self._least_budget)
            lines.append(f"{floor}Its requests will stay within {budget:,} tokens.")
        put_budget(receipt, self._host, budget)
        if not (changed := receipt.save(self._files())):
            return [*lines, f"Elbowroom is already installed in {self._title}."]
        return [*(f"Wrote {path}" for path in changed), *lines, f"Restart {self._title} to use it."]

    def uninstall(self, scope: str = "user") -> list[str]:
        require_user_scope(scope, self._title)
        receipt = Receipt(self._home())
        take_budget(receipt)
        if not receipt.restore(self._files()):
            return [f"Elbowroom is not installed in {self._title}."]
        return [f"Removed Elbowroom from {self._title}. The archive stays; `elbowroom gc` prunes it."]

    def check(self) -> list[tuple[bool, str]]:
        folder = Path(self._home(), self._folder)
        return [check_plugin(self._host, folder)] if (folder / "launch.json").exists() else []
