"""How long a hook and the status line take, as a ratio to `python -c "import json, sqlite3"`.

    python benchmarks/hook.py [--runs 30] [--megabytes 200]

Each is a whole process, started as installed. The runs are interleaved, so that load falls on all alike.
"""

import argparse
import json
import os
import resource
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ELBOWROOM = str(Path(sys.executable).with_name("elbowroom"))
BASELINE = 'python -c "import json, sqlite3"'
MODEL = "claude-opus-5-6"


def write_transcript(path, megabytes, tokens):
    usage = {"input_tokens": 10, "cache_read_input_tokens": tokens, "output_tokens": 300}
    with open(path, "w") as file:
        number = 0
        while file.tell() < megabytes * 1e6:
            number += 1
            call = {
                "type": "tool_use",
                "id": f"t{number}",
                "name": "Bash",
                "input": {"command": f"job {number}"},
            }
            output = "".join(f"run {number} step {step} done\n" for step in range(150))
            answer = {
                "id": f"m{number}",
                "role": "assistant",
                "model": MODEL,
                "content": [call],
                "usage": usage,
            }
            result = {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": call["id"], "content": output}],
            }
            for message in (answer, result):
                print(json.dumps({"type": message["role"], "message": message}), file=file)


def cases(folder, megabytes, prefix):
    """Each case's name, command and input."""
    yield BASELINE, [sys.executable, "-c", "import json, sqlite3"], {}
    # The large one is past the point of advice, so its hooks also look for a boundary.
    for name, size, tokens in (("1 MB", 1, 40_000), (f"{megabytes} MB", megabytes, 260_000)):
        transcript = folder / f"{size}.jsonl"
        write_transcript(transcript, size, tokens)
        common = {"transcript_path": str(transcript), "cwd": str(folder), "model": MODEL}
        common["context_window"] = {"context_window_size": 1_000_000}

        def bash(command, stdout):
            call = {
                "tool_name": "Bash",
                "tool_input": {"command": command},
                "tool_response": {"stdout": stdout},
            }
            return {"hook_event_name": "PostToolUse", **call}

        events = {
            "after `ls`": bash("ls src", "a.py\nb.py"),
            "after failing tests": bash("pytest -q | tail -3", "1 failed, 12 passed in 0.4s"),
            "after 10 kB of source": bash("cat app.py", "total = total + 1\n" * 550),
            "before Bash": {**bash("ls", ""), "hook_event_name": "PreToolUse"},
            "at a prompt": {"hook_event_name": "UserPromptSubmit", "prompt": "Go on."},
        }
        for event, fields in events.items():
            yield f"hook {event}, {name}", [ELBOWROOM, "hook"], {**common, **fields}
        through = ["/bin/sh", "-c", shlex.join([prefix, shlex.join([ELBOWROOM, "hook"])])]
        yield f"hook after `ls` through the shell prefix, {name}", through, {**common, **events["after `ls`"]}
        yield f"status line, {name}", [ELBOWROOM, "statusline"], {**common, "cost": {"total_cost_usd": 1.5}}


def timed(command, payload, environment):
    def cpu():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    data, cpu_before, started = json.dumps(payload).encode(), cpu(), time.perf_counter()
    subprocess.run(command, input=data, env=environment, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started, cpu() - cpu_before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=30)
    parser.add_argument("--megabytes", type=int, default=200)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        environment = {"PATH": os.defpath, "HOME": name, "CLAUDE_PID": "1", "LANG": "C.UTF-8"}
        subprocess.run(
            [ELBOWROOM, "install", "claude-code"], env=environment, cwd=name, capture_output=True, check=True
        )
        (folder / ".elbowroom").mkdir(exist_ok=True)
        (folder / ".elbowroom/settings.toml").write_text("[claude_code]\nscope_files = 30\n")
        listed = list(cases(folder, args.megabytes, str(folder / ".claude/elbowroom/shell-user")))
        times = {case: [] for case, _, _ in listed}
        for _ in range(args.runs):
            for number, (case, command, payload) in enumerate(listed):
                times[case].append(timed(command, {**payload, "session_id": f"s{number}"}, environment))
        if (faults := folder / ".elbowroom/claude-code/faults.jsonl").exists():
            sys.exit(f"a hook failed, so its time means nothing:\n{faults.read_text()[:2000]}")
    medians = {
        case: [statistics.median(column) for column in zip(*rows, strict=True)]
        for case, rows in times.items()
    }
    base_wall, base_cpu = medians[BASELINE]
    print(f"{'median of ' + str(args.runs):<52}{'ms':>6}{'ratio':>7}{'CPU ratio':>11}{'slowest ms':>12}")
    for case, (wall, cpu) in medians.items():
        slowest = max(times[case])[0] * 1e3
        print(f"{case:<52}{wall * 1e3:6.1f}{wall / base_wall:7.2f}{cpu / base_cpu:11.2f}{slowest:12.0f}")


if __name__ == "__main__":
    main()
