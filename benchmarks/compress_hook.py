"""How long a hook takes that compresses and archives 20 kB, as a ratio to `python -c "import json, sqlite3"`.

    python benchmarks/compress_hook.py [--runs 30] [--also FILE COMMAND]

Each is a whole process, timed by CPU. The runs are interleaved, and each has a new output to archive.
`--also` adds the first 20 kB of a real output.
"""

import argparse
import json
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

SIZE = 20_000
WORDS = ["cart", "order", "tax", "user", "mail", "stock", "refund", "invoice"]
HOOK = [Path(sys.executable).with_name("elbowroom"), "hook"]


def filled(make):
    text = ""
    while len(text) < SIZE:
        text += make(random.choice(WORDS), random.randrange(1, 10**4))
    return text


def log(word, n):
    return f"2026-01-01T10:{n % 60:02}:{n % 59:02}Z INFO {word} handled request id={n**2} in {n % 90}ms\n"


def test(word, n):
    return f"tests/test_{word}.py::test_{random.choice(WORDS)}_{n} PASSED [ {n % 99}%]\n"


def finding(word, n):
    quoted = "".join(f"{n + at} |     {word} = compute_{word}(order, discount)\n" for at in range(6))
    return f"F{841 + n % 5} Variable `{word}_{n}` is never used\n --> src/{word}.py:{n}:5\n  |\n{quoted}\n"


def record(word, n):
    fields = {"id": n, "name": f"{word}-{n}", "state": "available", "owner": {"team": word, "region": "eu"}}
    return json.dumps(fields, indent=4) + ",\n"


def outputs(also):
    for file, command in also:
        yield Path(file).name, command, f"{Path(file).read_text()[:SIZE]}\n{random.random()}\n"
    yield "a service's log", "./serve", filled(log)
    yield "a run of tests", "pytest -v", filled(test) + "380 passed in 2.1s\n"
    yield "a linter's findings", "ruff check .", filled(finding) + "Found 60 errors.\n"
    yield "JSON", "./inventory", f"[{filled(record)[:-2]}]"


def timed(command, data, folder):
    def cpu():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before, environment = cpu(), {"PATH": os.defpath, "HOME": folder, "LANG": "C.UTF-8"}
    answer = subprocess.check_output(command, input=data, env=environment, text=True)
    return cpu() - before, answer


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=30)
    parser.add_argument("--also", nargs=2, action="append", default=[], metavar=("FILE", "COMMAND"))
    args = parser.parse_args()
    random.seed(0)
    times = {}
    with tempfile.TemporaryDirectory() as folder:
        for run in range(args.runs):
            seconds, _ = timed([sys.executable, "-c", "import json, sqlite3"], "", folder)
            times.setdefault("Python", []).append(seconds)
            for number, (name, command, text) in enumerate(outputs(args.also)):
                payload = {
                    "hook_event_name": "PostToolUse",
                    "session_id": f"s{run}-{number}",
                    "model": "claude-opus-4-5",
                    "transcript_path": f"{folder}/transcript.jsonl",
                    "cwd": folder,
                    "tool_name": "Bash",
                    "tool_input": {"command": command},
                    "tool_response": {"stdout": text},
                }
                seconds, answer = timed(HOOK, json.dumps(payload), folder)
                if "[elbowroom:" not in answer:
                    sys.exit(f"{name} was not compressed, so its time means nothing")
                times.setdefault(name, []).append(seconds)
    for name, seconds in times.items():
        median = statistics.median(seconds)
        print(f"{name:<22}{median * 1e3:6.0f} ms{median / statistics.median(times['Python']):7.2f}")


if __name__ == "__main__":
    main()
