"""`elbowroom proxy`: the engine in front of a provider's API, until it is stopped."""

import argparse
import logging
import signal

from elbowroom.cli._common import read_input
from elbowroom.cli._serving import add_engine_options, require_extra
from elbowroom.errors import BadInput
from elbowroom.proxy.access import TOKENS_FILE_LIMIT_BYTES, Access, host_name, parse_tokens


def _port(value: str) -> int:
    if not value.isdecimal() or int(value) > 65_535:
        raise argparse.ArgumentTypeError(f"{value!r} is not a port from 0 to 65535")
    return int(value)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--upstream", required=True, metavar="URL", help="such as https://api.anthropic.com")
    parser.add_argument(
        "--port", type=_port, default=8484, help="0 takes any free one (default: %(default)s)"
    )
    add_engine_options(parser)
    parser.add_argument("--quiet", action="store_true", help="log only faults, not each request")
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


def run(args: argparse.Namespace) -> int:
    access = _access(args)
    require_extra()
    from elbowroom.proxy.server import Options, Server
    from elbowroom.proxy.tenant import log
    from elbowroom.proxy.upstream import Upstream

    logging.basicConfig(format="%(asctime)s %(message)s", level=logging.ERROR)
    log.setLevel(logging.WARNING if args.quiet else logging.INFO)
    upstream = Upstream(args.upstream)
    options = Options(
        {"": upstream}, access, args.port, args.store, args.budget, args.observe, gateway=bool(access.tenants)
    )
    with Server(options) as server:
        # uvicorn finishes open requests and then raises the signal again, which would skip the cleaning up.
        for each in (signal.SIGINT, signal.SIGTERM):
            signal.signal(each, lambda *_: server.stop())
        print(f"Listening on {server.url}, in front of {upstream}", flush=True)
        server.serve()
        print(server.summary())
    return 0
