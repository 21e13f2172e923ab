"""Put the extension into pi's folder of extensions."""

from elbowroom._base.home import pi_home
from elbowroom.hosts.bridge.setup import DropIn
from elbowroom.hosts.pi.service import Service

_SETUP = DropIn("pi", "pi", pi_home, "extensions/elbowroom", least_budget=Service.LEAST_BUDGET, loaders={})
install, uninstall, check = _SETUP.install, _SETUP.uninstall, _SETUP.check
