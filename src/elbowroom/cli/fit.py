"""`elbowroom fit`: a request body in, the same request inside a budget out."""

import argparse
import json
import sys
from typing import Any

from elbowroom.cli.common import (
    add_json_option,
    add_store_option,
    positive_int,
    read_input,
    refuse_excluded_folder,
)
from elbowroom.engine import Engine
from elbowroom.errors import InvalidRequest
from elbowroom.tokens import SCALES

_LIMIT_BYTES = 500_000_000


def configure_fit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", nargs="?", metavar="FILE", help="a request body in JSON (default: standard input)"
    )
    parser.add_argument(
        "--budget", type=positive_int, help="tokens, such as 64k (default: from the model's window)"
    )
    parser.add_argument("--session", default="default", help="the conversation's id in the archive")
    parser.add_argument("--tokenizer", default="auto", choices=["auto", *SCALES])
    parser.add_argument("--fold", action="store_true", help="fold even if the request fits")
    parser.add_argument("--no-compress", action="store_true", help="leave tool output as it is")
    parser.add_argument("--digest", action="store_true", help="print only the digest")
    add_store_option(parser)
    add_json_option(parser)


def _read_request(path: str | None) -> Any:
    name = "standard input" if path in (None, "-") else path
    try:
        return json.loads(read_input(path, _LIMIT_BYTES))
    except UnicodeDecodeError as error:
        raise InvalidRequest(f"{name} is not UTF-8 or UTF-16 text: {error}") from None
    except ValueError as error:
        raise InvalidRequest(f"{name} is not JSON: {error}") from None
    except RecursionError:
        raise InvalidRequest(f"{name} is nested too deeply") from None


def run_fit(args: argparse.Namespace) -> int:
    request = _read_request(args.file)
    refuse_excluded_folder(args)
    with Engine(args.store, args.budget, args.tokenizer, compress=not args.no_compress) as engine:
        fitted = engine.fit(request, args.session, fold=args.fold)
    if args.json:
        print(json.dumps({name: getattr(fitted, name) for name in fitted.__struct_fields__}))
        return 0
    print((fitted.digest or "") if args.digest else json.dumps(fitted.request))
    notes = (", folded" if fitted.folded else "") + (f", {fitted.repairs} repaired" if fitted.repairs else "")
    print(
        f"{fitted.tokens_before:,} -> {fitted.tokens_after:,} tokens of {fitted.budget:,}{notes}",
        file=sys.stderr,
    )
    return 0
