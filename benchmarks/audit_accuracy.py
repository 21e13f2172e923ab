"""The audit's figures beside what the real Claude Code client sends to a mock on loopback.

    python -m benchmarks.audit_accuracy [--generated N] [--model NAME] [KIT...]

A kit is a folder that holds any of agents/, skills/, commands/ and rules/. This needs Linux, root and
.ci/tools/claude-code.sh.
"""

import argparse
import tempfile
from pathlib import Path

from tests.audit import setups
from tests.audit.first_request import compare
from tests.rig.network import loopback_only
from tests.rig.sandbox import Sandbox, find_client


def error(figure: int, real: int) -> str:
    return f"{abs(figure - real) / max(abs(real), 1):.2%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kits", nargs="*", metavar="KIT")
    parser.add_argument("--generated", type=int, default=0, metavar="N", help="add N random set-ups")
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--model")
    args = parser.parse_args()
    builders = {
        **setups.WRITTEN,
        **{kit: setups.kit(kit) for kit in args.kits},
        **{f"seed {n}": setups.generated(n) for n in range(args.seed, args.seed + args.generated)},
    }
    print("| Set-up | Audit | Client | Error | Promised | Saved | Error |\n| --- |" + " ---: |" * 6)
    for name, build in builders.items():
        with tempfile.TemporaryDirectory() as folder, loopback_only():
            box = Sandbox(find_client(), Path(folder).resolve())
            modelled, real, promised, saved = compare(box, build, *["--model", args.model] * bool(args.model))
        sizes = f"{modelled:,} | {real:,} | {error(modelled, real)}"
        print(f"| {name} | {sizes} | {promised:,} | {saved:,} | {error(promised, saved)} |", flush=True)


if __name__ == "__main__":
    main()
