"""Run one command, and print what an agent in Claude Code would be shown of its output.

    python benchmarks/compress_step.py FOLDER COMMAND

Use it to work on a real project as an agent does. The output goes through the real hook, and after a failure
through the shell prefix's program. FOLDER keeps the archive, and each step's output before and after.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

SHOWN, SHOWN_OF_FAILURE = 30_000, 10_000


def by_client(text, most):
    """The client's own cut."""
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}\n... [{len(text) - most} characters truncated] ...\n{text[-most // 2 :]}"


def step(folder, command, number):
    environment = {"HOME": str(folder), "PATH": os.defpath, "CLAUDE_CODE_SESSION_ID": "steps"}
    kept = folder / f"{number}.output"
    with kept.open("wb") as file:
        status = subprocess.run(["bash", "-c", command], stdout=file, stderr=file, check=False).returncode
    output = kept.read_text(errors="replace")
    if status:
        (rescued := folder / "rescued").write_bytes(kept.read_bytes())
        program = [sys.executable, "-m", "elbowroom.hosts.claude_code.rescue"]
        with rescued.open("ab") as file:
            script = f"true && eval {shlex.quote(command)}"
            subprocess.run([*program, script], stdout=file, env=environment, check=True)
        output = f"Exit code {status}\n{by_client(rescued.read_text(errors='replace'), SHOWN_OF_FAILURE)}"
    payload = {
        "hook_event_name": "PostToolUseFailure" if status else "PostToolUse",
        "session_id": "steps",
        "cwd": os.getcwd(),
        "transcript_path": str(folder / "transcript.jsonl"),
        "tool_name": "Bash",
        "tool_input": {"command": command},
        **({"error": output} if status else {"tool_response": {"stdout": output}}),
    }
    hook = [Path(sys.executable).with_name("elbowroom"), "hook"]
    answer = subprocess.check_output(hook, input=json.dumps(payload), env=environment, text=True)
    replaced = json.loads(answer or "{}").get("hookSpecificOutput", {}).get("updatedToolOutput")
    return replaced["stdout"] if replaced else by_client(output, SHOWN)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("command")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    number = len(list(args.folder.glob("*.output"))) + 1
    shown = step(args.folder.absolute(), args.command, number)
    (args.folder / f"{number}.shown").write_text(shown)
    print(f"--- step {number}\n{shown}")


if __name__ == "__main__":
    main()
