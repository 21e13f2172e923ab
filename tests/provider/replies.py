"""A scripted reply in each API's shape: whole, and as stream events."""

import json
import uuid
from typing import NamedTuple


class Call(NamedTuple):
    name: str
    arguments: dict | str  # a string for a free-form tool


def call(tool, /, **arguments):
    return Call(tool, arguments)


def _id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:24]}"


def _pieces(text):
    return [text[:3], text[3:]]


def anthropic(parts, seal, model, tokens, cut_short, usage=None):
    content = [{"type": "thinking", "thinking": "Let me see.", "signature": seal}] if seal else []
    for part in parts:
        if isinstance(part, Call):
            content.append(
                {"type": "tool_use", "id": _id("toolu"), "name": part.name, "input": part.arguments}
            )
        else:
            content.append(part if isinstance(part, dict) else {"type": "text", "text": part})
    stop = "tool_use" if any(isinstance(part, Call) for part in parts) else "end_turn"
    ending = {"stop_reason": "max_tokens" if cut_short else stop, "stop_sequence": None}
    cached = {"cache_read_input_tokens": tokens // 2, "cache_creation_input_tokens": tokens // 4}
    usage = usage or {"input_tokens": tokens - sum(cached.values()), **cached, "output_tokens": 20}
    head = {"id": _id("msg"), "type": "message", "role": "assistant", "model": model}
    opening = head | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    events = [{"type": "message_start", "message": opening}, {"type": "ping"}]
    for index, block in enumerate(content):
        empty, deltas = block, []
        if block["type"] == "tool_use":
            empty = block | {"input": {}}
            deltas = [
                {"type": "input_json_delta", "partial_json": p} for p in _pieces(json.dumps(block["input"]))
            ]
        elif block["type"] in ("text", "thinking"):
            fields = [field for field in ("text", "thinking", "signature") if field in block]
            empty = block | dict.fromkeys(fields, "")
            deltas = [
                {"type": f"{field}_delta", field: piece}
                for field in fields
                for piece in ([block[field]] if field == "signature" else _pieces(block[field]))
            ]
        events.append({"type": "content_block_start", "index": index, "content_block": empty})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events += [
        {"type": "message_delta", "delta": ending, "usage": {"output_tokens": usage["output_tokens"]}},
        {"type": "message_stop"},
    ]
    return head | {"content": content, "usage": usage} | ending, events


def chat(parts, seal, model, tokens, cut_short, usage=None):
    text = "".join(part for part in parts if isinstance(part, str))
    calls = [
        {
            "id": _id("call"),
            "type": "function",
            "function": {"name": p.name, "arguments": json.dumps(p.arguments)},
        }
        for p in parts
        if isinstance(p, Call)
    ]
    finish = "length" if cut_short else "tool_calls" if calls else "stop"
    usage = usage or {
        "prompt_tokens": tokens,
        "completion_tokens": 20,
        "total_tokens": tokens + 20,
        "prompt_tokens_details": {"cached_tokens": tokens // 2},
    }
    head = {"id": _id("chatcmpl"), "created": 1, "model": model}
    deltas = [{"role": "assistant", "content": ""}, *({"content": piece} for piece in _pieces(text) if piece)]
    for index, made in enumerate(calls):
        function = made["function"]
        deltas.append({"tool_calls": [made | {"index": index, "function": function | {"arguments": ""}}]})
        deltas += [
            {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
            for piece in _pieces(function["arguments"])
        ]
    chunk = head | {"object": "chat.completion.chunk"}
    events = [chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    events.append(chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    events += [chunk | {"choices": [], "usage": usage}, "[DONE]"]
    message = {"role": "assistant", "content": text or None} | ({"tool_calls": calls} if calls else {})
    choice = {"index": 0, "message": message, "finish_reason": finish}
    return head | {"object": "chat.completion", "choices": [choice], "usage": usage}, events


def _item(part):
    """An output item, its opening form, and the events between the two."""
    if isinstance(part, str):
        text = {"type": "output_text", "text": part, "annotations": []}
        item = {
            "type": "message",
            "id": _id("msg"),
            "role": "assistant",
            "status": "completed",
            "content": [text],
        }
        at = {"content_index": 0}
        return (
            item,
            item | {"content": []},
            [
                {"type": "response.content_part.added", "part": text | {"text": ""}, **at},
                *(
                    {"type": "response.output_text.delta", "delta": p, "logprobs": [], **at}
                    for p in _pieces(part)
                ),
                {"type": "response.output_text.done", "text": part, "logprobs": [], **at},
            ],
        )
    named = {"id": _id("fc"), "call_id": _id("call"), "name": part.name, "status": "completed"}
    if isinstance(part.arguments, str):
        item = {"type": "custom_tool_call", **named, "input": part.arguments}
        return item, item | {"input": ""}, []
    item = {"type": "function_call", **named, "arguments": json.dumps(part.arguments)}
    deltas = [
        {"type": "response.function_call_arguments.delta", "delta": p} for p in _pieces(item["arguments"])
    ]
    return item, item | {"arguments": ""}, deltas


def responses(parts, seal, model, tokens, cut_short, usage=None):
    items = [_item(part) for part in parts]
    if seal:
        reasoning = {"type": "reasoning", "id": _id("rs"), "summary": [], "encrypted_content": seal}
        items.insert(0, (reasoning, reasoning, []))
    usage = usage or {
        "input_tokens": tokens,
        "output_tokens": 20,
        "total_tokens": tokens + 20,
        "input_tokens_details": {"cached_tokens": tokens // 2},
        "output_tokens_details": {"reasoning_tokens": 5},
    }
    status = "incomplete" if cut_short else "completed"
    head = {"id": _id("resp"), "object": "response", "created_at": 1, "model": model, "tools": []}
    whole = head | {"status": status, "output": [item for item, _, _ in items], "usage": usage}
    events = [{"type": "response.created", "response": head | {"status": "in_progress", "output": []}}]
    for index, (item, empty, between) in enumerate(items):
        events.append({"type": "response.output_item.added", "output_index": index, "item": empty})
        events += [event | {"output_index": index, "item_id": item["id"]} for event in between]
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    events.append({"type": f"response.{status}", "response": whole})
    return whole, [event | {"sequence_number": number} for number, event in enumerate(events)]


SHAPES = {"anthropic": anthropic, "chat": chat, "responses": responses}


def sse(event):
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()
