"""`elbowroom doctor`: check the settings, the store and each host, and show what has gone wrong lately."""

import argparse
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Literal

from msgspec import Struct

from elbowroom._base.faults import clear_faults, read_faults
from elbowroom._base.home import state_path, write_private
from elbowroom.cli.common import add_json_option, print_json
from elbowroom.cli.hosts import HOSTS, setup_of
from elbowroom.errors import BadInput, ElbowroomError
from elbowroom.hosts.claude_code.client import own_table
from elbowroom.hosts.claude_code.payload import Fields
from elbowroom.settings import mistakes
from elbowroom.store import Store, open_store
from elbowroom.watch.options import Options

_FAULT_SECONDS = 7 * 86_400
_SHOWN_FAULTS = 20
_CLEARED_KEY = "doctor/cleared"


class Check(Struct):
    part: str
    status: Literal["ok", "note", "failed"]
    message: str


class Fault(Struct):
    where: str
    error: str
    harmless: bool
    count: int
    last: float


def configure_doctor(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--deep", action="store_true", help="also read the whole store for damage")
    parser.add_argument("--clear", action="store_true", help="dismiss the faults recorded so far")
    add_json_option(parser)


def _guarded(part: str, find: Callable[[], list[tuple[bool, str]]]) -> list[Check]:
    try:
        return [Check(part, "ok" if passed else "failed", message) for passed, message in find()]
    except (ElbowroomError, OSError) as error:
        return [Check(part, "failed", str(error))]


def _settings() -> list[tuple[bool, str]]:
    problems = mistakes()
    with suppress(BadInput):  # it is among the mistakes
        problems += Options(own_table(), os.environ).problems
    return [(False, problem) for problem in problems] or [(True, "the settings are valid")]


def _state() -> list[tuple[bool, str]]:
    write_private(state_path("trial"), "")
    os.remove(state_path("trial"))
    return [(True, f"{state_path()} can be written")]


def _store_faults(store: Store, *, clear: bool) -> Iterator[Fault]:
    """The engine and the proxy record theirs here. Updating the mark also proves that writing works."""
    mark = str(time.time()).encode()
    before = store.update_state(_CLEARED_KEY, lambda old: mark if clear else old or b"0")
    since = max(float(mark if clear else before or 0), time.time() - _FAULT_SECONDS)
    for event in store.events(kinds=["fault"], since=since):
        yield Fault(str(event.data.get("where")), str(event.data.get("error")), False, 1, event.time)


def _grouped(faults: list[Fault]) -> list[Fault]:
    groups: dict[tuple[str, str], Fault] = {}
    for fault in sorted(faults, key=lambda fault: -fault.last):
        if (group := groups.setdefault((fault.where, fault.error), fault)) is not fault:
            group.count += 1
    return sorted(groups.values(), key=lambda fault: fault.harmless)[:_SHOWN_FAULTS]


def _fault_check(fault: Fault) -> Check:
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(fault.last))
    times = f"{fault.count} times, last " if fault.count > 1 else ""
    return Check(
        "fault", "note" if fault.harmless else "failed", f"{fault.where}: {fault.error} ({times}{when})"
    )


def run_doctor(args: argparse.Namespace) -> int:
    if args.clear:
        clear_faults()
    faults = [
        Fault(
            one.text("where"), one.text("error"), one.raw.get("harmless") is True, 1, one.number("time") or 0
        )
        for one in map(Fields, read_faults())
        if one.count("time") > time.time() - _FAULT_SECONDS
    ]

    def store_checks() -> list[tuple[bool, str]]:
        store = open_store()
        try:
            faults.extend(_store_faults(store, clear=args.clear))
            damage = [(False, problem) for problem in (store.check() if args.deep else [])]
        finally:
            store.close()
        return damage or [(True, "the store can be read and written" + ", and is sound" * args.deep)]

    checks = _guarded("settings", _settings) + _guarded("store", store_checks) + _guarded("state", _state)
    hosts = [check for host in HOSTS for check in _guarded(host, setup_of(host).check)]
    checks += hosts or [Check("hosts", "note", "not installed in any host; see `elbowroom install --help`")]
    checks += map(_fault_check, _grouped(faults))
    sound = all(check.status != "failed" for check in checks)
    if args.json:
        print_json({"ok": sound, "checks": checks})
    else:
        for check in checks:
            print(f"{check.status:<7}{check.part:<12} {''.join(filter(str.isprintable, check.message))}")
        if faults:
            print(
                "\nThe host's work went on in each case. `elbowroom doctor --clear` dismisses these faults."
            )
    return 0 if sound else 1
