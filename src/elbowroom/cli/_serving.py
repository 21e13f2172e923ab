"""What `proxy` and `run` share."""

import argparse
from importlib.util import find_spec

from elbowroom.cli._common import add_store_option, positive_int
from elbowroom.errors import BadInput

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
        raise BadInput('this command needs the proxy extra: in a clone of Elbowroom, pip install ".[proxy]"')
