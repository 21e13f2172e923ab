"""A history to summarise, and a scripted model that summarises it."""

import re

from elbowroom.digest.summary import SECTIONS
from tests.provider import Reply


def notes(goal="Fix the build", files="None"):
    said = {"Goal": goal, "Files": files}
    return "\n".join(f"## {name}\n{said.get(name, 'None')}" for name in SECTIONS)


def good_notes(prompt):
    names = re.search(r"These names must appear: (.*)", prompt)
    return notes(files=names[1] if names else "None")


def agent_history(rounds, output_lines=40):
    """An Anthropic history in which each round edits a file and runs a test."""
    messages = [{"role": "user", "content": "Fix the build, and never touch legacy_api.py."}]
    for n in range(rounds):
        edit = {"file_path": f"src/part_{n}.py", "old_string": "a = 1", "new_string": f"a = {n}"}
        output = "\n".join(f"round {n} output {line} value {n * line}" for line in range(output_lines))
        calls = [("Edit", edit, "edited"), ("Bash", {"command": f"./probe {n}"}, output)]
        uses = [
            {"type": "tool_use", "id": f"{name}{n}", "name": name, "input": given} for name, given, _ in calls
        ]
        results = [
            {"type": "tool_result", "tool_use_id": f"{name}{n}", "content": text} for name, _, text in calls
        ]
        messages += [{"role": "assistant", "content": uses}, {"role": "user", "content": results}]
    return messages


def prompt_of(seen):
    return seen.body["messages"][-1]["content"]


def summarize_well(seen):
    usage = {"input_tokens": 900, "output_tokens": 100}
    if seen.api == "chat":
        usage = {"prompt_tokens": 900, "completion_tokens": 100}
    return Reply([good_notes(prompt_of(seen))], usage)
