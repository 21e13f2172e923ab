"""`proxy` serves until it is stopped. `run` gives one agent a proxy of its own, which ends with it."""

import argparse
import json
import logging
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from elbowroom._base.home import RUN_VARIABLE, write_private
from elbowroom.cli.children import Handler, handling_signals, shell_status
from elbowroom.cli.common import add_store_option, positive_int, read_input, refuse_excluded_folder
from elbowroom.errors import BadInput
from elbowroom.proxy import CACHE_BYTES
from elbowroom.proxy.access import TOKENS_FILE_LIMIT_BYTES, Access, fingerprint, host_name, parse_tokens

_EXTRA = ("aiohttp", "prometheus_client", "truststore", "uvicorn", "zstandard")


def add_engine_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--budget",
        type=positive_int,
        metavar="N",
        help="tokens in a request (default: by the model's window)",
    )
    parser.add_argument(
        "--observe", action="store_true", help="change nothing, and report what would be saved"
    )
    add_store_option(parser)


def require_extra() -> None:
    if not all(map(find_spec, _EXTRA)):
        raise BadInput(
            'this command needs the proxy extra: in a clone of Elbowroom, pipx install --force ".[proxy]"'
        )


def _port(value: str) -> int:
    if not value.isdecimal() or int(value) > 65_535:
        raise argparse.ArgumentTypeError(f"{value!r} is not a port from 0 to 65535")
    return int(value)


def configure_proxy(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--upstream", required=True, metavar="URL", help="such as https://api.anthropic.com")
    parser.add_argument(
        "--port", type=_port, default=8484, help="0 takes any free one (default: %(default)s)"
    )
    add_engine_options(parser)
    parser.add_argument("--quiet", action="store_true", help="log only faults, not each request")
    parser.add_argument(
        "--cache-mb",
        type=positive_int,
        default=CACHE_BYTES >> 20,
        metavar="N",
        help="memory for recent conversations (default: %(default)s)",
    )
    parser.add_argument(
        "--start-without-store",
        action="store_true",
        help="start even if the archive cannot be opened, and use it once it can",
    )
    gateway = parser.add_argument_group("access")
    gateway.add_argument(
        "--host", default="127.0.0.1", metavar="ADDRESS", help="where to listen (default: loopback)"
    )
    gateway.add_argument(
        "--tokens", metavar="FILE", help="lines of `TENANT TOKEN`; needed on any other address"
    )
    gateway.add_argument(
        "--allow-host", action="append", default=[], metavar="NAME", help="a Host header to accept"
    )
    gateway.add_argument(
        "--allow-origin", action="append", default=[], metavar="URL", help="a web page's origin to accept"
    )


def _access(args: argparse.Namespace) -> Access:
    tenants = (
        parse_tokens(read_input(args.tokens, TOKENS_FILE_LIMIT_BYTES), args.tokens) if args.tokens else {}
    )
    hosts = frozenset(map(host_name, args.allow_host))
    if "" in hosts:
        raise BadInput("--allow-host takes a name such as gateway.example.com, with no scheme or path")
    origins = frozenset(origin.lower().rstrip("/") for origin in args.allow_origin)
    return Access(args.host, tenants, hosts, origins)


def run_proxy(args: argparse.Namespace) -> int:
    access = _access(args)
    require_extra()
    from elbowroom.proxy.server import Options, Server
    from elbowroom.proxy.tenant import log
    from elbowroom.proxy.upstream import Upstream

    logging.basicConfig(format="%(asctime)s %(message)s", level=logging.ERROR)
    logging.getLogger("psycopg").setLevel(logging.ERROR)  # the proxy reports an outage once, by itself
    log.setLevel(logging.WARNING if args.quiet else logging.INFO)
    upstream = Upstream(args.upstream)
    options = Options(
        {"": upstream},
        access,
        args.port,
        args.store,
        args.budget,
        args.observe,
        gateway=bool(access.tenants),
        needs_store=not args.start_without_store,
        cache_bytes=args.cache_mb << 20,
    )
    with Server(options) as server:
        # uvicorn finishes open requests and then raises the signal again, which would skip the cleaning up.
        for each in (signal.SIGINT, signal.SIGTERM):
            signal.signal(each, lambda *_: server.stop())
        print(f"Listening on {server.url}, in front of {upstream}", flush=True)
        server.serve()
        print(server.summary())
    return 0


def configure_run(parser: argparse.ArgumentParser) -> None:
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


def run_run(args: argparse.Namespace) -> int:
    command = args.agent[1:] if args.agent[:1] == ["--"] else args.agent
    if not command:
        raise BadInput("name the agent to run, as in: elbowroom run -- claude")
    program = shutil.which(command[0])
    if program is None:
        raise BadInput(f"there is no program {command[0]!r} to run")
    refuse_excluded_folder(args)
    require_extra()
    from elbowroom.proxy.agents import agent_for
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
        needs_store=False,
        compacts_at=agent.compacts_at(),
    )
    with Server(options) as server, tempfile.TemporaryDirectory(prefix="elbowroom-") as scratch:
        if server.store_problem:
            going_on = "Until it opens, nothing is archived or compressed."
            print(f"elbowroom: {server.store_problem}. {going_on}", file=sys.stderr)
        launch = agent.launch(f"{server.url}/t/{token}", urls, Path(scratch))
        # The agent's hooks and MCP server have to use the same archive.
        store = args.store and (args.store if "://" in args.store else os.path.abspath(args.store))
        variables = (
            launch.variables | _bypassing_loopback(os.environ) | ({"ELBOWROOM_STORE": store} if store else {})
        )
        if not args.observe:
            variables[RUN_VARIABLE] = os.path.join(scratch, "run.json")

            def tell(folds: int) -> None:
                run = {"budget": args.budget or 0, "compacts_at": options.compacts_at or 0, "folds": folds}
                write_private(variables[RUN_VARIABLE], json.dumps(run))

            tell(0)
            server.metrics.after_fold = tell
        with server.in_background():
            status = _wait_for(launch.command, {**os.environ, **variables})
        if not args.quiet:
            print(f"elbowroom: {server.summary()}", file=sys.stderr)
    return status
