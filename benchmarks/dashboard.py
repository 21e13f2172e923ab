"""The dashboard beside `elbowroom cost --by session`: the same figures, and the time of each answer.

    python benchmarks/dashboard.py TRANSCRIPTS [--megabytes 100 1000]

TRANSCRIPTS is as for cost.py, whose copies make the larger sets. Times are CPU seconds with a warm index.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from cost import multiply

PAGES_CHECKED = 5


def timed(work, *arguments):
    """The least of three runs, and the result."""
    seconds = []
    for _ in range(3):
        started = time.process_time()
        result = work(*arguments)
        seconds.append(time.process_time() - started)
    return min(seconds), result


def measure_here():
    from elbowroom.cost.report import cost_report
    from elbowroom.dashboard.answers import Answers
    from elbowroom.dashboard.page import to_json

    command = [sys.executable, "-m", "elbowroom", "cost", "--by", "session", "--json"]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    rows = report["rows"]
    with closing(Answers(None, ".")) as answers:

        def ask(question, parameters):
            return to_json(answers.questions[question](parameters))

        listing = json.loads(ask("sessions", {}))
        pairs = zip(rows, listing["rows"], strict=False)
        same_rows = sum(row.items() <= listed.items() for row, listed in pairs)
        checked = rows[:: -(-len(rows) // PAGES_CHECKED)]
        pages = (json.loads(ask("session", {"id": row["session"]})) for row in checked)
        same_pages = sum(page["cost"] == row["cost"] for row, page in zip(checked, pages, strict=True))
        same_totals = listing["totals"] == report["totals"]
        print(f"  same totals: {same_totals}; same rows in the same places: {same_rows} of {len(rows)}")
        print(f"  same cost on the session's own page: {same_pages} of {len(checked)}")
        base, _ = timed(cost_report, "session")
        print(f"  {'cost':9} {base:5.2f} s")
        for question, parameters in (
            ("sessions", {}),
            ("spend", {}),
            ("session", {"id": rows[0]["session"]}),
        ):
            seconds, _ = timed(ask, question, parameters)
            print(f"  {question:9} {seconds:5.2f} s  {seconds / base:4.1f} times cost's")
    sys.exit(not (same_totals and same_rows == len(rows) and same_pages == len(checked)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transcripts", type=Path)
    parser.add_argument("--megabytes", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.here:
        measure_here()
    for megabytes in args.megabytes:
        print(f"{megabytes:,} MB", flush=True)
        with tempfile.TemporaryDirectory() as home:
            multiply(args.transcripts, Path(home, ".claude"), megabytes * 10**6)
            codex = args.transcripts.resolve() / "codex"
            environment = {"HOME": home, "PATH": os.defpath, "CODEX_HOME": str(codex)}
            subprocess.run([sys.executable, __file__, home, "--here"], env=environment, check=True)


if __name__ == "__main__":
    main()
