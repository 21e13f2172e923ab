"""A scripted agent that writes its history in any wire format, and a provider that checks what it is sent.

The provider shares no code with the product's codecs.
"""

import copy
import hashlib
import json
import random

from elbowroom.tokens import count

FORMATS = ["anthropic", "openai", "responses"]
_WORDS = ["ledger", "invoice", "cursor", "bucket", "shard", "replica", "quota", "lease", "window", "token"]


def source_file(seed, functions=12):
    pick = random.Random(seed).choice
    return "\n".join(
        f"def {pick(_WORDS)}_{seed}_{n}(value):\n    return value * {n} + len('{pick(_WORDS)} {seed}')\n"
        for n in range(functions)
    )


def numbered(text):
    return "\n".join(f"{number}\t{line}" for number, line in enumerate(text.split("\n"), 1))


def service_log(seed, lines=200):
    pick = random.Random(seed)
    return "\n".join(
        f"2026-03-01T10:{n // 60 % 60:02}:{n % 60:02}Z INFO served "
        f"/{pick.choice(_WORDS)} in {pick.randrange(90)} ms"
        for n in range(lines)
    )


def prose(seed, words):
    pick = random.Random(seed).choice
    return " ".join(pick(_WORDS) + pick(["", "", "s", ".", ","]) for _ in range(words))


class Agent:
    def __init__(self, format="anthropic", *, thinking=False, system="You are a careful engineer."):
        self.format = format
        self.thinking = thinking
        self.system = system
        self.history = [{"role": "system", "content": system}] if format == "openai" else []
        self.signature = "unsigned"
        self.outputs = []

    @property
    def key(self):
        return "input" if self.format == "responses" else "messages"

    def request(self):
        fields = {
            "anthropic": {"model": "claude-opus-5-5", "max_tokens": 1000, "system": self.system},
            "openai": {"model": "gpt-5.4"},
            "responses": {"model": "gpt-5.4", "instructions": self.system},
        }[self.format]
        if self.thinking and self.format == "anthropic":
            fields["thinking"] = {"type": "adaptive"}
        return {**fields, self.key: list(self.history)}

    def user(self, text):
        self.history.append({"role": "user", "content": text})
        return self

    def reply(self, text, calls=()):
        """Each call is (tool, arguments, output). An output of None leaves the call unanswered."""
        ids = [f"call_{len(self.history)}_{index}" for index in range(len(calls))]
        made = [(id_, *call) for id_, call in zip(ids, calls, strict=True)]
        answered = [(id_, output) for id_, _, _, output in made if output is not None]
        self.outputs += [output for _, output in answered]
        getattr(self, f"_{self.format}")(text, made, answered)
        return self

    def read(self, path, text):
        return self.reply(f"Reading {path}.", [("Read", {"file_path": path}, numbered(text))])

    def edit(self, path, old, new):
        return self.reply(
            "", [("Edit", {"file_path": path, "old_string": old, "new_string": new}, "Edited.")]
        )

    def run(self, command, output):
        return self.reply("", [("Bash", {"command": command}, output)])

    def _anthropic(self, text, made, answered):
        blocks = (
            [{"type": "thinking", "thinking": "Next.", "signature": self.signature}] if self.thinking else []
        )
        blocks += [{"type": "text", "text": text}] if text else []
        blocks += [
            {"type": "tool_use", "id": id_, "name": name, "input": args} for id_, name, args, _ in made
        ]
        self.history.append({"role": "assistant", "content": blocks})
        if answered:
            results = [{"type": "tool_result", "tool_use_id": id_, "content": out} for id_, out in answered]
            self.history.append({"role": "user", "content": results})

    def _openai(self, text, made, answered):
        message = {"role": "assistant", "content": text or None}
        if made:
            message["tool_calls"] = [
                {"id": id_, "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
                for id_, name, args, _ in made
            ]
        self.history.append(message)
        self.history += [{"role": "tool", "tool_call_id": id_, "content": out} for id_, out in answered]

    def _responses(self, text, made, answered):
        if self.thinking:
            self.history.append({"type": "reasoning", "summary": [], "encrypted_content": self.signature})
        if text:
            content = [{"type": "output_text", "text": text}]
            self.history.append({"type": "message", "role": "assistant", "content": content})
        self.history += [
            {"type": "function_call", "call_id": id_, "name": name, "arguments": json.dumps(args)}
            for id_, name, args, _ in made
        ]
        self.history += [
            {"type": "function_call_output", "call_id": id_, "output": out} for id_, out in answered
        ]

    def work(self, turns, start=0):
        """Read one file a turn, and yield the request that follows each."""
        for turn in range(start, start + turns):
            self.read(f"src/module_{turn}.py", source_file(turn))
            yield self.request()


def _blocks(message):
    content = message.get("content")
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def text_of(value):
    """Every string that a model would read."""
    if isinstance(value, dict):
        hidden = (
            "type",
            "role",
            "id",
            "call_id",
            "tool_use_id",
            "tool_call_id",
            "signature",
            "encrypted_content",
        )
        return "\n".join(text_of(item) for key, item in value.items() if key not in hidden)
    if isinstance(value, list):
        return "\n".join(map(text_of, value))
    return value if isinstance(value, str) else ""


def sent(fitted):
    return fitted.request["input" if "input" in fitted.request else "messages"]


def check_pairing(messages):
    turns = [message for message in messages if message.get("role") != "system"]
    assert turns[0].get("role") == "user"
    waiting = []
    for message in turns:
        kind = message.get("type")
        answers = [block["tool_use_id"] for block in _blocks(message) if block["type"] == "tool_result"]
        answers += [message["tool_call_id"]] if message.get("role") == "tool" else []
        answers += [message["call_id"]] if kind == "function_call_output" else []
        for answer in answers:
            assert answer in waiting, f"{answer} has no call"
            waiting.remove(answer)
        if kind == "function_call":
            waiting.append(message["call_id"])
        elif kind != "function_call_output" and message.get("role") != "tool":
            assert not waiting, f"{waiting} have no result"
            assert kind == "reasoning" or message.get("content") or message.get("tool_calls")
            waiting = [block["id"] for block in _blocks(message) if block["type"] == "tool_use"]
            waiting += [call["id"] for call in message.get("tool_calls", [])]
    assert not waiting, f"{waiting} have no result"


def _signature(prefix):
    return hashlib.sha256(json.dumps(prefix, sort_keys=True).encode()).hexdigest()


class Provider:
    """Checks each request, and signs the agent's next thinking with a hash of all that came before it."""

    def __init__(self, agent):
        self.agent = agent
        self.last = []
        self.folds = 0

    def receive(self, fitted):
        messages = sent(fitted)
        check_pairing(messages)
        read = sum(count(text_of(message)) for message in messages)
        assert read <= fitted.budget
        assert fitted.tokens_after <= fitted.budget
        for position, message in enumerate(messages):
            signed = [block["signature"] for block in _blocks(message) if block["type"] == "thinking"]
            signed += [message["encrypted_content"]] if message.get("type") == "reasoning" else []
            assert all(one == _signature(messages[:position]) for one in signed), (
                f"stale thinking at {position}"
            )
        if not fitted.folded:
            assert messages[: len(self.last)] == self.last
        self.folds += fitted.folded
        self.last = copy.deepcopy(messages)
        self.agent.signature = _signature(messages)
        return fitted
