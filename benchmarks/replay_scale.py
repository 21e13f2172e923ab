"""How `replay` and the dashboard's views grow, from a usual size to ten times that.

    python benchmarks/replay_scale.py FOLDER_OF_RECORDED_CONVERSATIONS

The Anthropic recordings in the folder are joined into one Claude Code transcript. Times are CPU seconds.
"""

import argparse
import gzip
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

USUAL_REQUESTS = 350
USUAL_TRANSCRIPTS = 300
MODEL = "claude-opus-4-6"


def joined_history(folder: Path, requests: int) -> list[dict]:
    history: list[dict] = []
    for path in sorted(folder.glob("*.json.gz")):
        recording = json.loads(gzip.decompress(path.read_bytes()))
        for message in recording["messages"] if recording["format"] == "anthropic" else ():
            history.append(message)
            requests -= message["role"] == "assistant"
            if not requests:
                return history
    raise SystemExit(f"{folder} is {requests} requests short")


def write_transcript(path: Path, history: list[dict]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        for number, message in enumerate(history):
            usage = {"input_tokens": 20_000, "output_tokens": 100}
            about = {"id": f"{path.stem}-{number}", "model": MODEL, "usage": usage}
            row = {"uuid": about["id"], "sessionId": path.stem, "cwd": "/src", "type": message["role"]}
            row["timestamp"] = "2026-06-01T12:00:00Z"
            row["message"] = {**message, **about} if message["role"] == "assistant" else message
            print(json.dumps(row), file=file)


def measure_here(job: str, transcript: str) -> None:
    from elbowroom.cli import main
    from elbowroom.dashboard.answers import Answers
    from elbowroom.dashboard.page import to_json

    questions, parameters = Answers(None, ".").questions, {}
    if job == "conversation":
        listed = questions["conversations"]({})["conversations"]
        parameters["key"] = next(each["key"] for each in listed if each["id"] == Path(transcript).stem)
    started = time.process_time()
    if job == "replay":
        main(["replay", transcript, "--budget", "64k", "--json", "--html", f"{transcript}.html"])
    else:
        to_json(questions[job](parameters))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1 << 20 if sys.platform == "darwin" else 1 << 10
    )
    print(json.dumps([time.process_time() - started, peak]))


def measure(folder: Path, factor: int) -> dict[str, list[float]]:
    with tempfile.TemporaryDirectory() as home:
        logs = Path(home, ".claude", "projects", "-src")
        history = joined_history(folder, factor * USUAL_REQUESTS)
        write_transcript(logs / "long.jsonl", history)
        for number in range(1, factor * USUAL_TRANSCRIPTS):
            write_transcript(logs / f"short-{number}.jsonl", history[:6])
        figures = {}
        for job in ("replay", "conversation", "conversations"):
            command = [sys.executable, __file__, "--job", job, logs / "long.jsonl"]
            environment = {"HOME": home, "PATH": os.defpath}
            done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
            figures[job] = json.loads(done.stdout.splitlines()[-1])
        return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("--job", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.job:
        measure_here(args.job, str(args.path))
        return
    usual, large = measure(args.path, 1), measure(args.path, 10)
    for job, (seconds, megabytes) in usual.items():
        print(
            f"{job:14} usual {seconds:5.2f} s {megabytes:4.0f} MB   "
            f"ten times {large[job][0]:5.2f} s {large[job][1]:4.0f} MB   ratio {large[job][0] / seconds:.1f}"
        )


if __name__ == "__main__":
    main()
