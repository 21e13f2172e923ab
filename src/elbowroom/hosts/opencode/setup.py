"""Install the plug-in. OpenCode runs every file in `plugins`, so only a loader goes there."""

from elbowroom._base.home import opencode_home
from elbowroom.hosts.bridge.setup import DropIn
from elbowroom.hosts.opencode.service import Service

_SETUP = DropIn(
    "opencode",
    "OpenCode",
    opencode_home,
    "elbowroom-plugin",
    least_budget=Service.LEAST_BUDGET,
    loaders={"plugins/elbowroom.js": 'export { default } from "../elbowroom-plugin/index.js";\n'},
)
install, uninstall, check = _SETUP.install, _SETUP.uninstall, _SETUP.check
