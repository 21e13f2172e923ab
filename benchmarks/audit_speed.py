"""The time of `elbowroom audit --json` on a kit, and on ten times as many components.

    python -m benchmarks.audit_speed KIT

The peer is the real client's own `/context`, which also has to read the whole set-up. This needs Linux, root
and .ci/tools/claude-code.sh.
"""

import argparse
import json
import re
import resource
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tests.audit import setups
from tests.audit.first_request import write_files
from tests.provider import plain_provider
from tests.rig.network import loopback_only
from tests.rig.sandbox import Sandbox, find_client


def multiplied(files: dict[str, Any], times: int) -> dict[str, Any]:
    """Each copy has its own names and its own lines, so that no cache can answer for it."""
    copies = dict(files)
    for n in range(1, times):
        for path, data in files.items():
            if match := re.fullmatch(r"(project/\.claude/\w+/)(.*)", path):
                data = re.sub(rb"(?m)^name: *\"?", rb"\g<0>v%d-" % n, data)
                copies[f"{match[1]}v{n}-{match[2]}"] = data.replace(b" the ", b" the%d " % n) + b"\n%d" % n
    return copies


def timed(run: Callable[[], Any], rounds: int) -> tuple[float, float, Any]:
    """The median wall and CPU seconds, and the last result."""
    walls, cpus = [], []
    for _ in range(rounds):
        before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        finished = run()
        walls.append(time.perf_counter() - start)
        cpus.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2]))
        finished.check_returncode()
    return statistics.median(walls), statistics.median(cpus), finished


def measure(files: dict[str, Any], rounds: int) -> str:
    with tempfile.TemporaryDirectory() as folder, loopback_only(), plain_provider() as api:
        box = Sandbox(find_client(), Path(folder).resolve())
        write_files(box.home, files)
        wall, cpu, finished = timed(lambda: box.elbowroom("audit", "--json"), rounds)
        _, peer, _ = timed(lambda: box.run(api, "-p", "/context", timeout=600), 1)
    count = len(json.loads(finished.stdout)["components"])
    return f"| {count:,} | {wall:.2f} s | {cpu:.2f} s | {peer:.2f} s | {cpu / peer:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kit", metavar="KIT")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    files = setups.kit(args.kit)(None)
    print("| Components | Wall | CPU | CPU of `/context` | Ratio |\n|" + " ---: |" * 5)
    for times in (1, 10):
        print(measure(multiplied(files, times), args.rounds), flush=True)


if __name__ == "__main__":
    main()
