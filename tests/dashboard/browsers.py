"""Debian's Chromium and Firefox, with a scratch home, no telemetry, and no network but loopback."""

import contextlib
import os
import shutil
import sys
from pathlib import Path

from tests.rig.network import loopback_only

_PLAYWRIGHT = Path(__file__).resolve().parents[2] / ".tools" / "playwright"
_CHROMIUM = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
_FIREFOX = {
    "app.normandy.enabled": False,
    "app.update.auto": False,
    "browser.region.update.enabled": False,
    "browser.safebrowsing.malware.enabled": False,
    "browser.safebrowsing.phishing.enabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "toolkit.telemetry.enabled": False,
    "toolkit.telemetry.unified": False,
}


def playwright_api():
    assert _PLAYWRIGHT.exists(), "run .ci/tools/playwright.sh"
    if str(_PLAYWRIGHT) not in sys.path:
        sys.path.insert(0, str(_PLAYWRIGHT))
    from playwright import sync_api

    return sync_api


@contextlib.contextmanager
def running_browser(name, home):
    program = shutil.which({"chromium": "chromium", "firefox": "firefox-esr"}[name])
    assert program, f"run .ci/tools/{name}.sh"
    options = {"executable_path": program, "env": {"PATH": os.defpath, "HOME": str(home), "LANG": "C.UTF-8"}}
    with loopback_only(), playwright_api().sync_playwright() as playwright:
        if name == "chromium":
            browser = playwright.chromium.launch(args=_CHROMIUM, **options)
        else:
            browser = playwright.firefox.launch(channel="moz-firefox", firefox_user_prefs=_FIREFOX, **options)
        with contextlib.closing(browser):
            yield browser
