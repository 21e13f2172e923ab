"""What a provider checks in a request. It shares no code with the product, whose work it judges.

Each API's history is read into one list of steps: `[kind, ...]` with the kinds said, thought, call, result.
"""

import hashlib
import json


class Rejected(Exception):
    pass


def _require(condition, problem):
    if not condition:
        raise Rejected(problem)


def _unmarked(value):
    if isinstance(value, dict):
        return {key: _unmarked(item) for key, item in value.items() if key != "cache_control"}
    return [_unmarked(item) for item in value] if isinstance(value, list) else value


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _text(content):
    return "".join(block.get("text") or json.dumps(_unmarked(block)) for block in _blocks(content or None))


def _anthropic_steps(body):
    messages = body["messages"]
    _require(messages[0]["role"] == "user", "the first message must be the user's")
    _require(json.dumps(body).count('"cache_control":') <= 4, "at most 4 blocks may have cache_control")
    waiting = []
    for message in messages:
        role, blocks = message["role"], _blocks(message["content"])
        _require(blocks or role == "system", "a message has no content")
        answered = [block.get("tool_use_id") for block in blocks[: len(waiting)]]
        _require(set(answered) == set(waiting), "tool_use ids were found without tool_result blocks at once")
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        for block in blocks:
            if block["type"] == "tool_use":
                yield ["call", block["id"], block["name"]]
            elif block["type"] == "tool_result":
                yield ["result", block["tool_use_id"], _text(block.get("content"))]
            elif block["type"] in ("thinking", "redacted_thinking"):
                yield ["thought", block.get("signature") or block["data"]]
            else:
                _require(block.get("text", "x").strip() or role == "system", "a text block is empty")
                yield ["said", role, _text([block])]


def _chat_steps(body):
    for message in body["messages"]:
        if message["role"] == "tool":
            yield ["result", message["tool_call_id"], _text(message["content"])]
            continue
        _require(message.get("content") or message.get("tool_calls"), "a message has no content")
        _require(message.get("tool_calls") != [], "tool_calls is empty")
        if message.get("content"):
            yield ["said", message["role"], _text(message["content"])]
        for call in message.get("tool_calls") or ():
            yield ["call", call["id"], call["function"]["name"]]


def _responses_steps(body):
    items = body["input"]
    items = [{"role": "user", "content": items}] if isinstance(items, str) else items
    reasoned = False
    for item, following in zip(items, [*items[1:], {}], strict=True):
        kind = item.get("type", "message")
        if kind == "reasoning":
            leads = following.get("role") == "assistant" or following.get("type", "").endswith("_call")
            _require(leads, "Item of type 'reasoning' was provided without its required following item")
            yield ["thought", item["encrypted_content"]]
        elif kind.endswith("_call"):
            _require(reasoned or not item.get("id"), "a call was provided without its required reasoning")
            yield ["call", item["call_id"], item["name"]]
        elif kind.endswith("_call_output"):
            yield ["result", item["call_id"], _text(item["output"])]
        elif kind == "message":
            yield ["said", item["role"], _text(item["content"])]
        if kind == "reasoning" or kind.endswith("_output") or item.get("role") == "user":
            reasoned = kind == "reasoning"


STEPS = {"anthropic": _anthropic_steps, "chat": _chat_steps, "responses": _responses_steps}


def tools_of(body):
    """The tools that the model can call, by name."""
    declared = list(body.get("tools") or ())
    for item in body["input"] if isinstance(body.get("input"), list) else ():
        declared += item.get("tools", ())
    flat = [inner for tool in declared for inner in tool.get("tools", [tool])]
    named = [(tool.get("function", tool).get("name", tool.get("type")), tool) for tool in flat]
    _require(len(dict(named)) == len(named), "tool names must be unique")
    return {name: _unmarked(tool) for name, tool in named if not tool.get("defer_loading")}


def fixed_part(body):
    return [_text(body.get("system") or body.get("instructions")), tools_of(body)]


def seals(fixed, steps):
    """For each position up to the end, the signature that thinking must have there."""
    running = hashlib.sha256(json.dumps(fixed, sort_keys=True).encode())
    for step in steps:
        yield running.hexdigest()
        running.update(json.dumps(step).encode())
    yield running.hexdigest()


def check_pairing(steps):
    waiting, used, answering = set(), set(), False
    for kind, subject, *_ in steps:
        if kind == "result":
            _require(subject in waiting, f"the result for {subject} has no call")
            waiting.remove(subject)
        else:
            from_model = kind != "said" or subject == "assistant"
            _require(not waiting or (from_model and not answering), f"no result for {sorted(waiting)}")
        if kind == "call":
            _require(subject not in used, f"the id {subject} is used twice")
            waiting.add(subject)
            used.add(subject)
        answering = kind == "result"
    _require(not waiting, f"no result for {sorted(waiting)}")


def check_thinking(fixed, steps):
    for step, seal in zip(steps, seals(fixed, steps), strict=False):
        _require(step[0] != "thought" or step[1] == seal, "Invalid `signature` in `thinking` block")


def check_open_round(steps):
    """The turn whose calls are being answered must come back with its thinking."""
    kinds = [step[0] for step in steps if step[0] != "said" or step[1] == "user"]
    if kinds[-1] == "result":
        while kinds[-1] == "result":
            kinds.pop()
        while kinds[-1] == "call":
            kinds.pop()
        _require(kinds[-1] == "thought", "the last assistant turn must start with its reasoning")
