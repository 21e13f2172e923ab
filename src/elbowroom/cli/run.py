"""`elbowroom run -- AGENT`: an agent behind a proxy of its own, which ends with it."""

import argparse
import logging
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from elbowroom.cli._children import Handler, handling_signals, shell_status
from elbowroom.cli._serving import add_engine_options, require_extra
from elbowroom.errors import BadInput
from elbowroom.proxy.access import Access, fingerprint
from elbowroom.proxy.agents import agent_for


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- AGENT [ARGUMENT ...]"
    parser.add_argument(
        "--upstream", metavar="URL", help="default: where the agent would have sent its requests"
    )
    add_engine_options(parser)
    parser.add_argument("--quiet", action="store_true", help="print no summary at the end")
    parser.add_argument(
        "agent", nargs=argparse.REMAINDER, help="claude, codex, or any program that takes a base URL"
    )


def _bypassing_loopback(environment: Mapping[str, str]) -> dict[str, str]:
    """A company's HTTP proxy is for upstream. The agent must not send it what is meant for this machine."""
    if not any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in environment):
        return {}
    listed = environment.get("no_proxy") or environment.get("NO_PROXY")
    hosts = listed if listed == "*" else ",".join(filter(None, (listed, "127.0.0.1")))
    return {"no_proxy": hosts, "NO_PROXY": hosts}


def _wait_for(command: list[str], environment: Mapping[str, str]) -> int:
    with subprocess.Popen(command, env=environment) as child:
        # The terminal sends its keys to the agent too, which decides what they mean.
        handlers: dict[str, Handler] = {name: lambda *_: None for name in ("SIGINT", "SIGQUIT")}
        handlers |= {name: lambda number, _: child.send_signal(number) for name in ("SIGTERM", "SIGHUP")}
        with handling_signals(handlers):
            return shell_status(child.wait())


def run(args: argparse.Namespace) -> int:
    command = args.agent[1:] if args.agent[:1] == ["--"] else args.agent
    if not command:
        raise BadInput("name the agent to run, as in: elbowroom run -- claude")
    program = shutil.which(command[0])
    if program is None:
        raise BadInput(f"there is no program {command[0]!r} to run")
    require_extra()
    from elbowroom.proxy.server import Options, Server
    from elbowroom.proxy.upstream import Upstream

    # The terminal is the agent's. Faults are in the archive and the summary.
    logging.getLogger().addHandler(logging.NullHandler())
    agent = agent_for([program, *command[1:]], os.environ)
    urls = agent.upstreams(args.upstream)
    token = secrets.token_hex(16)
    options = Options(
        {mount: Upstream(url) for mount, url in urls.items()},
        Access(tenants={fingerprint(token): ""}),
        store=args.store,
        budget=args.budget,
        observe=args.observe,
        project=os.path.realpath(os.getcwd()),
    )
    with Server(options) as server, tempfile.TemporaryDirectory(prefix="elbowroom-") as scratch:
        launch = agent.launch(f"{server.url}/t/{token}", urls, Path(scratch))
        # The agent's hooks and MCP server have to use the same archive.
        store = args.store and (args.store if "://" in args.store else os.path.abspath(args.store))
        variables = (
            launch.variables | _bypassing_loopback(os.environ) | ({"ELBOWROOM_STORE": store} if store else {})
        )
        with server.in_background():
            status = _wait_for(launch.command, {**os.environ, **variables})
        if not args.quiet:
            print(f"elbowroom: {server.summary()}", file=sys.stderr)
    return status
