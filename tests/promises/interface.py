"""The documented interface of whichever version is imported, as plain data."""

import argparse
import inspect
from contextlib import suppress
from importlib import import_module
from unittest.mock import patch

from elbowroom.cli import COMMANDS, main

CALLABLES = (
    "elbowroom:Engine",
    *(
        f"elbowroom:Engine.{method}"
        for method in (
            "fit",
            "afit",
            "compress",
            "archive",
            "recall",
            "search",
            "count",
            "tools",
            "call_tool",
            "close",
        )
    ),
    "elbowroom.audit:audit_json",
    "elbowroom.store:open_store",
    "elbowroom.hosts.hermes:register",
    "elbowroom.hosts.langchain:ElbowroomMiddleware",
    "elbowroom.hosts.langchain:ElbowroomMiddleware.fit",
    "elbowroom.hosts.openai_agents:ElbowroomFilter",
    "elbowroom.hosts.openai_agents:ElbowroomFilter.attach",
    "elbowroom.hosts.pydantic_ai:ElbowroomCapability",
)
RECORDS = ("elbowroom:Fitted", "elbowroom:Compressed", "elbowroom.store:Hit")
ERRORS = (
    "BadInput",
    "BudgetError",
    "ElbowroomError",
    "Forgotten",
    "InvalidRequest",
    "StoreError",
    "UnknownReference",
)


def named(name):
    module, _, path = name.partition(":")
    found = import_module(module)
    for step in path.split("."):
        found = getattr(found, step)
    return found


def parameters(name):
    """`[name, kind, default]` for each. A default that is not plain data counts only as optional."""

    def default(parameter):
        if parameter.default is parameter.empty:
            return "required"
        return (
            repr(parameter.default) if isinstance(parameter.default, str | int | float | None) else "optional"
        )

    found = inspect.signature(named(name)).parameters.values()
    return [
        [p.name, p.kind.name, default(p)] for p in found if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
    ]


def _parser_of(command):
    """Caught as it is about to print its help, so that this does not depend on where it is built."""
    with patch.object(argparse.ArgumentParser, "print_help", autospec=True) as shown, suppress(SystemExit):
        main([command, "--help"])
    return shown.call_args.args[0]


def options(command):
    """Each flag of a command, and each positional argument by its place."""
    parser = _parser_of(command)
    found, place = {}, 0
    for action in parser._actions:
        if not action.option_strings:
            place += 1
        described = {
            "takes_value": action.nargs != 0,
            "required": action.required and action.nargs not in ("*", argparse.REMAINDER),
            "choices": sorted(map(str, action.choices or ())),
        }
        found |= dict.fromkeys(action.option_strings or [f"argument {place}"], described)
    return found


def bases(error):
    return [base.__name__ for base in named(f"elbowroom:{error}").__mro__]


def describe():
    return {
        "callables": {name: parameters(name) for name in CALLABLES},
        "records": {name: list(named(name).__struct_fields__) for name in RECORDS},
        "errors": {name: bases(name) for name in ERRORS},
        "commands": {name: options(name) for name in COMMANDS},
    }
