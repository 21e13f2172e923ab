"""How long Elbowroom takes at a compaction of Claude Code, and at the start of the next session.

    python -m benchmarks.compaction CONVERSATIONS [--tokens 1000000] [--runs 3]

The recordings are joined into one log of that many tokens. Each step is a whole process, started as the
client starts it, on an empty archive. Its CPU time is also given as a ratio to parsing the log.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks.carrying import SESSION, write_log
from benchmarks.understanding import as_text, read_recordings
from elbowroom.tokens import count
from tests.home import slug

PARSE = "import json, sys; [json.loads(line) for line in open(sys.argv[1], 'rb')]"


def history(folder, tokens):
    messages, size = [], 0
    for recording in read_recordings(folder).values():
        for message in recording["messages"]:
            if size >= tokens and message["role"] == "assistant":
                return messages, size
            messages.append(message)
            size += count(as_text([message]))
    return messages, size


def measure(log, home, times):
    def step(name, arguments, given, expected):
        variables = {"HOME": home, "PATH": os.defpath, "ELBOWROOM_MOD": "1"}
        command, before = [sys.executable, *arguments], resource.getrusage(resource.RUSAGE_CHILDREN)
        done = subprocess.run(command, input=json.dumps(given), env=variables, capture_output=True, text=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        assert expected in done.stdout, done.stdout + done.stderr
        times[name].append(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)
        return done.stdout

    event = {"session_id": SESSION, "transcript_path": str(log), "cwd": home}
    place = {"session": SESSION, "project": home, "scope": "", "transcript": str(log), "agent": ""}
    request = {"id": 0, "protocol": 1, "method": "digest", "params": {**place, "focus": ""}}
    hook, bridge = ["-m", "elbowroom", "hook"], ["-m", "elbowroom", "bridge", "claude-code"]
    step("parsing the log", ["-c", PARSE, str(log)], {}, "")
    step("the hook before the summary", hook, {**event, "hook_event_name": "PreCompact"}, "word for word")
    draft = step("the digest, during the summary", bridge, request, "## Dialogue")
    request["params"] |= {"draft": json.loads(draft)["result"], "after": 20_000}
    step("checking it after the summary", bridge, request, "## Dialogue")
    start = {**event, "session_id": "next", "hook_event_name": "SessionStart", "source": "startup"}
    step("the notice in the next session", hook, start, "Unfinished")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("conversations", type=Path)
    parser.add_argument("--tokens", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    messages, size = history(args.conversations, args.tokens)
    times = defaultdict(list)
    for _ in range(args.runs):
        with tempfile.TemporaryDirectory() as home:
            log = Path(home, ".claude/projects", slug(home), f"{SESSION}.jsonl")
            write_log(log, messages, home)
            measure(log, home, times)
    print(f"{size:,} tokens in {len(messages):,} messages")
    medians = {name: statistics.median(each) for name, each in times.items()}
    for name, seconds in medians.items():
        print(f"{name}: {seconds:.2f} s, {seconds / medians['parsing the log']:.1f} times")


if __name__ == "__main__":
    main()
