"""What each adapter costs for one request, as a history grows tenfold: python benchmarks/adapters.py

The peer is LangChain's own `ClearToolUsesEdit`, on a copy of the history as its middleware makes one. Each
figure is the median CPU time of a request that adds one tool round to a history that was fitted before.
"""

import argparse
import copy
import json
import random
import statistics
import tempfile
import time
from pathlib import Path

from langchain.agents.middleware import ClearToolUsesEdit
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.messages.utils import count_tokens_approximately
from pydantic_ai import messages as ai

from elbowroom import Engine
from elbowroom.hosts import langchain, pydantic_ai
from elbowroom.hosts.openclaw.service import OpenClaw
from elbowroom.hosts.translation import Translation

BUDGET = 64_000
REQUESTS = 15
TASK = "Read the reports."


def rounds(count):
    rng = random.Random(0)
    words = [f"word{number}" for number in range(500)]
    for number in range(count):
        text = "\n".join(" ".join(rng.choices(words, k=8)) for _ in range(15))
        yield f"c{number}", {"path": f"report{number}.txt"}, text


def langchain_round(id, arguments, text):
    call = AIMessage("", tool_calls=[{"id": id, "name": "read", "args": arguments}])
    return [call, ToolMessage(text, tool_call_id=id)]


def pydantic_round(id, arguments, text):
    call = ai.ModelResponse([ai.ToolCallPart("read", arguments, id)])
    return [call, ai.ModelRequest([ai.ToolReturnPart("read", text, id)])]


def openclaw_round(id, arguments, text):
    call = {"type": "toolCall", "id": id, "name": "read", "arguments": arguments}
    return [
        {"role": "assistant", "content": [call]},
        {"role": "toolResult", "toolCallId": id, "content": text},
    ]


def responses_round(id, arguments, text):
    call = {"type": "function_call", "call_id": id, "name": "read", "arguments": json.dumps(arguments)}
    return [call, {"type": "function_call_output", "call_id": id, "output": text}]


def peer(_, history):
    ClearToolUsesEdit(trigger=BUDGET).apply(copy.deepcopy(history), count_tokens=count_tokens_approximately)


def through_langchain(engine, history):
    Translation(langchain._LangChain(), history).fit(engine, "s")


def through_pydantic(engine, history):
    Translation(pydantic_ai._PydanticAI(), list(pydantic_ai._split(history))).fit(engine, "s")


def through_openclaw(engine, history):
    Translation(OpenClaw(history), json.loads(json.dumps(history))).fit(engine, "s")


def direct(engine, history):
    engine.fit({"input": history}, "s")


PLAIN = {"role": "user", "content": TASK}
SUBJECTS = {
    "LangChain's ClearToolUsesEdit": (HumanMessage(TASK), langchain_round, peer),
    "LangChain": (HumanMessage(TASK), langchain_round, through_langchain),
    "Pydantic AI": (ai.ModelRequest([ai.UserPromptPart(TASK)]), pydantic_round, through_pydantic),
    "OpenClaw": (PLAIN, openclaw_round, through_openclaw),
    "Agents SDK, Hermes": (PLAIN, responses_round, direct),
}


def milliseconds(first, make_round, fit, size):
    made = [make_round(*one) for one in rounds(size + REQUESTS)]
    history = [first, *(message for one in made[:size] for message in one)]
    times = []
    with tempfile.TemporaryDirectory() as folder, Engine(Path(folder, "store.db"), BUDGET) as engine:
        fit(engine, history)
        for one in made[size:]:
            history += one
            started = time.process_time()
            fit(engine, history)
            times.append(time.process_time() - started)
    return 1_000 * statistics.median(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=200, help="tool rounds in the smaller history")
    sizes = [factor * parser.parse_args().rounds for factor in (1, 10)]
    print(f"{'':30}", *(f"{size:>12,} rounds (to peer)" for size in sizes))
    base = None
    for name, subject in SUBJECTS.items():
        figures = [milliseconds(*subject, size) for size in sizes]
        base = base or figures
        print(f"{name:30}", *(f"{ms:16.1f} ms ({ms / b:6.2f}x)" for ms, b in zip(figures, base, strict=True)))


if __name__ == "__main__":
    main()
