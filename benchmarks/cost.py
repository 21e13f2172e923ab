"""`elbowroom cost` beside ccusage: the same totals, then time and memory on a gigabyte of transcripts.

    npm install --prefix PEER ccusage@20.0.24
    python benchmarks/cost.py TRANSCRIPTS --ccusage PEER/node_modules/.bin/ccusage

TRANSCRIPTS holds a Claude Code `projects` folder, and `totals.json` if there are known totals to check. The
large set is made of copies, each with its own ids and dates, so that no message is a repeat of another.
"""

import argparse
import datetime
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

KINDS = ("input", "output", "cache_read", "cache_write")
PEER_KINDS = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheCreationTokens")
COST = (sys.executable, "-m", "elbowroom", "cost", "--source", "claude-code", "--timezone", "UTC")
PEER_ARGUMENTS = ("claude", "daily", "--json", "--offline", "--timezone", "UTC")

UUID = re.compile(rb"(?<=[0-9a-f]{8}-)[0-9a-f]{4}(?=-[0-9a-f]{4}-[0-9a-f]{4}-)")
ID = re.compile(rb'("(?:msg|req|toolu)_)\w{4}')
DATE = re.compile(rb'(?<="timestamp":")\d{4}-\d\d-\d\d|(?<="timestamp": ")\d{4}-\d\d-\d\d')


def multiply(source, target, total_bytes):
    templates = {}
    for path in sorted((source / "projects").rglob("*.jsonl")):
        data = ID.sub(lambda match: match[1] + b"\0", UUID.sub(b"\0", path.read_bytes()))
        name = UUID.sub(b"\0", os.fsencode(path.relative_to(source / "projects")))
        templates[name] = data, set(DATE.findall(data))
    written = copy = 0
    while written < total_bytes:
        for name, (data, dates) in templates.items():
            for date in sorted(dates):
                earlier = datetime.date.fromisoformat(date.decode()) - datetime.timedelta(days=copy % 365)
                data = data.replace(b'"%sT' % date, b'"%sT' % earlier.isoformat().encode())
            path = target / "projects" / os.fsdecode(name.replace(b"\0", b"%04x" % copy))
            path.parent.mkdir(parents=True, exist_ok=True)
            written += path.write_bytes(data.replace(b"\0", b"%04x" % copy))
        copy += 1


def tree_memory(pid):
    """Resident bytes of a process and its descendants, with shared pages counted in each. Linux only."""
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return 0
    return pages * os.sysconf("SC_PAGE_SIZE") + sum(map(tree_memory, children))


class Runner:
    def __init__(self, logs, scratch):
        self.home = Path(tempfile.mkdtemp(dir=scratch))
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.home),
            "CLAUDE_CONFIG_DIR": str(logs),
            "ELBOWROOM_HOME": str(self.home / "elbowroom"),
        }

    def drop_index(self):
        shutil.rmtree(self.home / "elbowroom", ignore_errors=True)

    def run(self, *command):
        """Seconds on the clock, seconds of CPU in all processes, and the output."""
        start, cpu = time.perf_counter(), sum(os.times()[2:4])
        done = subprocess.run(command, env=self.environment, stdout=subprocess.PIPE, check=True)
        return time.perf_counter() - start, sum(os.times()[2:4]) - cpu, done.stdout

    def report(self, *command):
        return json.loads(self.run(*command)[2])

    def peak_megabytes(self, *command):
        process = subprocess.Popen(command, env=self.environment, stdout=subprocess.DEVNULL)
        peak = 0
        while process.poll() is None:
            peak = max(peak, tree_memory(process.pid))
            time.sleep(0.005)
        return peak / 1e6


def counts(row):
    return {kind: row[kind] for kind in KINDS}


def check_known_totals(runner, known):
    results = {"overall": counts(runner.report(*COST, "--json")["totals"]) == known["overall"]}
    for group in ("model", "day"):
        rows = runner.report(*COST, "--json", "--by", group)["rows"]
        results[f"by {group}"] = {row[group]: counts(row) for row in rows} == known[f"per_{group}"]
    return {f"totals equal totals.json, {name}": passed for name, passed in results.items()}


def append_turn(path, number):
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_added{number}", "model": "claude-opus-4-7", "content": [], "usage": usage}
    row = {"type": "assistant", "timestamp": "2026-07-03T12:00:00.000Z", "message": message}
    with path.open("a") as file:
        file.write(json.dumps(row, separators=(",", ":")) + "\n")


def compare(runner, peer, logs, rounds):
    growing = max(logs.rglob("*.jsonl"), key=lambda path: path.stat().st_size)
    runs = defaultdict(list)
    runner.run(*peer)
    for number in range(rounds):
        runner.drop_index()
        runs["ccusage"].append(runner.run(*peer))
        runs["first run"].append(runner.run(*COST, "--json"))
        runs["later run"].append(runner.run(*COST, "--json"))
        runs["later run, table"].append(runner.run(*COST))
        append_turn(growing, number)
        runs["after a new turn"].append(runner.run(*COST, "--json"))
    ratios = {}
    for name, own in runs.items():
        ratios[name] = statistics.median(a[0] / b[0] for a, b in zip(own, runs["ccusage"], strict=True))
        clock, cpu = (statistics.median(run[column] for run in own) for column in (0, 1))
        print(f"{name:18} {clock:7.3f} s {ratios[name]:7.3f} of ccusage's time {cpu:7.2f} s of CPU")

    ours, theirs = runner.report(*COST, "--json"), runner.report(*peer)
    days = {row["date"]: [row[kind] for kind in PEER_KINDS] for row in theirs["daily"]}
    same_days = days == {row["day"]: [row[kind] for kind in KINDS] for row in ours["rows"]}
    print(f"{ours['totals']['requests']:,} requests on {len(days)} days")
    print(f"cost: ${ours['totals']['cost']:,.2f}; ccusage: ${theirs['totals']['totalCost']:,.2f}")
    runner.drop_index()
    memory = runner.peak_megabytes(*COST, "--json")
    print(f"peak memory, all processes: {memory:.0f} MB; ccusage: {runner.peak_megabytes(*peer):.0f} MB")
    return {
        "tokens equal ccusage's on every day": same_days,
        "first run faster": ratios["first run"] < 1,
        "later runs five times faster": all(ratios[name] <= 0.2 for name in list(runs)[2:]),
        "under 300 MB": 0 < memory < 300,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("transcripts", type=Path)
    parser.add_argument("--ccusage", required=True, type=Path)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    checks = {}
    with tempfile.TemporaryDirectory() as scratch:
        if (known := args.transcripts / "totals.json").exists():
            runner = Runner(args.transcripts.resolve(), scratch)
            checks |= check_known_totals(runner, json.loads(known.read_text()))
        logs = Path(scratch, "logs")
        multiply(args.transcripts, logs, args.megabytes * 1_000_000)
        files = len(list(logs.rglob("*.jsonl")))
        print(f"{args.megabytes:,} MB in {files:,} files; load {os.getloadavg()[0]:.1f}")
        peer = (str(args.ccusage.absolute()), *PEER_ARGUMENTS)
        checks |= compare(Runner(logs, scratch), peer, logs, args.rounds)
    for name, passed in checks.items():
        print("pass" if passed else "FAIL", name)
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    raise SystemExit(main())
