"""Whether compression's time and memory grow in step with its input, for ordinary and for awkward text.

Usage: python benchmarks/compress_growth.py [--megabytes 5 50] [--engine] [SHAPE...]

Each run has a process of its own. `--engine` adds counting and archiving. Growth is the cost of a megabyte
at the larger size over that at the smaller, so 1 is linear. Needs Linux or macOS, for peak memory.
"""

import argparse
import json
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from elbowroom import Engine
from elbowroom.compress import shrink

QUERY = "Why did order 4471 of the billing worker fail?"
MOST_GROWTH = 2.5


def word(n: int) -> str:
    return "".join(chr(97 + n * 7919 // 26**place % 26) for place in range(6))


def record(n: int) -> str:
    return json.dumps({"id": n, "name": word(n), "tags": ["a", word(n % 9)], "size": {"kb": n * 37 % 991}})


# The start, the nth piece, and the end of each text.
SHAPES: dict[str, tuple[str, Callable[[int], str], str]] = {
    "log": ("", lambda n: f"2026-01-02 10:11:{n % 60:02} INFO order {n} took {n % 97} ms\n", ""),
    "log-long-lines": ("", lambda n: f"2026-01-02 10:11:12 INFO order {n} was {record(n)}\n", ""),
    "log-all-different": ("", lambda n: f"2026-01-02 10:11:12 ERROR {word(n)} {word(n + 5)} failed\n", ""),
    "tests": ("", lambda n: f"tests/test_{word(n % 50)}.py::test_{word(n)} PASSED\n", "1 failed, 9 passed\n"),
    "json-one-line": ("[", lambda n: f"{record(n)},", "{}]"),
    "json-records": ("[", lambda n: f"{record(n)},\n", f"{record(0)}]"),
    "json-lines": ("", lambda n: f"{record(n)}\n", ""),
    "json-all-keys-differ": ("[", lambda n: f'{{"{word(n)}": {n}}},', '{"a": 1}]'),
    "csv": ("id,name,size\n", lambda n: f"{n},{word(n)},{n * 37 % 991}\n", ""),
    "search": ("", lambda n: f"src/{word(n // 9)}.py:{n % 900}:    order = {word(n)}(worker)\n", ""),
    "listing": ("", lambda n: f"src/{word(n // 9)}/{word(n)}.py\n", ""),
    "diff": ("--- a/x\n+++ b/x\n", lambda n: f"@@ -{n},2 +{n},2 @@\n x = 1\n-y = {word(n)}\n+y = {n}\n", ""),
    "yaml": ("", lambda n: f"- name: {word(n)}\n  spec:\n    size: {n % 7}\n    worker: true\n", ""),
    "html-one-line": ("<html>", lambda n: f"<p>The order {word(n)} <a href='/{n}'>went</a> out.</p>", ""),
    "prose-one-line": ("", lambda n: f"The order of the {word(n)} went out in the morning. ", ""),
    "progress-bar": ("", lambda n: f"\r\x1b[32m{n % 100}%\x1b[0m [####    ] {n} B/s", "\ndone\n"),
    **{
        f"run-of-{name}": ("", lambda _, piece=piece: piece * 1_000, "")
        for name, piece in {
            "letters": "a", "digits": "1", "spaces": " ", "newlines": "\n", "returns": "\r",
            "brackets": "[", "escapes": "\x1b", "backspaces": "\b", "chinese": "中",
        }.items()
    },
    "run-of-open-tags": ("<html>", lambda _: "<a " * 300, ""),
}  # fmt: skip


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def text_of(shape: str, megabytes: float) -> str:
    start, piece, end = SHAPES[shape]
    data, n = bytearray(start.encode()), 0
    while len(data) < megabytes * 1e6:
        data += piece(n).encode()
        n += 1
    data += end.encode()
    return data.decode()


def measure(shape: str, megabytes: float, with_engine: bool) -> tuple[float, float, str]:
    """CPU seconds and peak memory (the input included) for each megabyte, and the kind that was found."""
    with tempfile.TemporaryDirectory() as folder, Engine(Path(folder) / "store.db") as engine:
        engine.compress("warm up\n" * 1_000)
        memory = peak_megabytes()
        text = text_of(shape, megabytes)
        began = time.process_time()
        if with_engine:
            kind = engine.compress(text, QUERY).kind
        else:
            shrunk = shrink(text, ref="er_0", query=QUERY)
            kind = shrunk.fault or shrunk.kind
        return (time.process_time() - began) / megabytes, (peak_megabytes() - memory) / megabytes, kind


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=", ".join(SHAPES))
    parser.add_argument("--megabytes", nargs=2, type=float, default=[5, 50])
    parser.add_argument("--engine", action="store_true")
    args = parser.parse_args()
    print(f"{'shape':22}{'kind':10}{'MB/s':>8}{'time growth':>13}{'memory/input':>14}{'memory growth':>15}")
    is_linear = True
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for shape in args.shapes or SHAPES:
            small, large = (
                pool.submit(measure, shape, size, args.engine).result() for size in args.megabytes
            )
            # The floors keep the ratio of two tiny costs from counting as growth.
            times, memories = large[0] / max(small[0], 0.02), large[1] / max(small[1], 3)
            is_linear &= max(times, memories) <= MOST_GROWTH
            speed = 1 / large[0]
            print(
                f"{shape:22}{large[2]:10}{speed:8.1f}{times:13.2f}{large[1]:14.1f}{memories:15.2f}",
                flush=True,
            )
    return 0 if is_linear else 1


if __name__ == "__main__":
    sys.exit(main())
