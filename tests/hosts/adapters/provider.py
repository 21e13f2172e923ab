"""A scripted model on loopback that speaks Chat Completions, Responses and Messages, and is as strict.

It reads requests with its own code, so that it does not share a mistake with Elbowroom's codecs.
"""

import hashlib
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from elbowroom.tokens import count
from tests.rig.mock_api import _events as stream_events

ROUTES = {"chat/completions": "chat", "responses": "responses", "messages": "anthropic"}
# OpenClaw ends each request with a note that is not part of the history.
_PASSING_NOTE = "<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>"


class Refused(Exception):
    """Answered with status 400."""


@dataclass
class Reply:
    text: str = ""
    calls: list = field(default_factory=list)  # (name, arguments)


@dataclass
class Seen:
    """A request as a flat list of (kind, id, text)."""

    body: dict
    items: list

    @property
    def text(self):
        return "\n".join(text for _, _, text in self.items)

    @property
    def results(self):
        return [text for kind, _, text in self.items if kind == "result"]

    @property
    def tools(self):
        return [tool.get("function", tool).get("name") for tool in self.body.get("tools", ())]

    @property
    def tokens(self):
        tools = json.dumps(self.body.get("tools", []), separators=(",", ":"), ensure_ascii=False)
        return count(tools) + sum(count(text) for _, _, text in self.items)


def _text(content):
    if isinstance(content, list):
        return "\n".join(block.get("text", f"<{block['type']}>") for block in content)
    return content or ""


def _arguments(value):
    return json.dumps(json.loads(value) if isinstance(value, str) else value, separators=(",", ":"))


def _chat_items(body):
    for message in body["messages"]:
        if message["role"] == "tool":
            yield "result", message["tool_call_id"], _text(message["content"])
        elif message.get("content"):
            passing = _text(message["content"]).startswith(_PASSING_NOTE)
            yield "passing" if passing else message["role"], "", _text(message["content"])
        for call in message.get("tool_calls") or ():
            yield "call", call["id"], _arguments(call["function"]["arguments"])


def _responses_items(body):
    yield "system", "", body.get("instructions") or ""
    for item in body["input"]:
        kind = item.get("type", "message")
        if kind == "reasoning":
            yield "thinking", item["encrypted_content"], ""
        elif kind == "function_call":
            yield "call", item["call_id"], _arguments(item["arguments"])
        elif kind == "function_call_output":
            yield "result", item["call_id"], _text(item["output"])
        else:
            yield item["role"], "", _text(item["content"])


def _anthropic_items(body):
    yield "system", "", _text(body.get("system"))
    for message in body["messages"]:
        content = message["content"]
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            if block["type"] == "thinking":
                yield "thinking", block["signature"], block["thinking"]
            elif block["type"] == "tool_use":
                yield "call", block["id"], _arguments(block["input"])
            elif block["type"] == "tool_result":
                yield "result", block["tool_use_id"], _text(block["content"])
            else:
                yield message["role"], "", _text([block])


def _signature(items):
    return hashlib.sha256(json.dumps(items).encode()).hexdigest()[:24]


def _check(format, seen):
    if seen.body.get("previous_response_id"):
        return
    waiting, answering = [], False
    for position, (kind, id, _) in enumerate(seen.items):
        if kind == "result":
            if id not in waiting:
                raise Refused(f"the result {id} has no call")
            waiting.remove(id)
        elif waiting and (answering or kind not in ("call", "assistant")):
            raise Refused(f"the calls {waiting} have no result")
        answering = kind == "result"
        waiting += [id] * (kind == "call")
        if kind == "thinking" and format == "anthropic" and id != _signature(seen.items[:position]):
            raise Refused("a thinking block does not match what stands before it")
    if waiting:
        raise Refused(f"the calls {waiting} have no result")
    ids = [item.get("id") or "" for item in seen.body.get("input", ())]
    sealed = [id for kind, id, _ in seen.items if kind == "thinking"]
    if any(id.startswith(("fc_", "msg_")) and f"sealed{id.split('_')[1]}" not in sealed for id in ids):
        raise Refused("an item came without its reasoning")


def _chat_answer(seen, reply, serial):
    calls = [
        {"index": at, "id": f"call{serial}x{at}", "type": "function"}
        | {"function": {"name": name, "arguments": json.dumps(arguments)}}
        for at, (name, arguments) in enumerate(reply.calls)
    ]
    message = {"role": "assistant", "content": reply.text or None} | ({"tool_calls": calls} if calls else {})
    head = {"id": f"chat{serial}", "created": 1, "model": seen.body["model"]}
    end = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
    usage = {"prompt_tokens": seen.tokens, "completion_tokens": 20, "total_tokens": seen.tokens + 20}
    if not seen.body.get("stream"):
        return head | {"object": "chat.completion", "choices": [end | {"message": message}], "usage": usage}
    head["object"] = "chat.completion.chunk"
    return [
        head | {"choices": [{"index": 0, "delta": message}]},
        head | {"choices": [end | {"delta": {}}], "usage": usage},
    ]


def _responses_answer(seen, reply, serial):
    output = [
        {"type": "reasoning", "id": f"rs_{serial}", "summary": [], "encrypted_content": f"sealed{serial}"}
    ]
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        said = {"type": "message", "id": f"msg_{serial}", "role": "assistant", "status": "completed"}
        output.append(said | {"content": content})
    output += [
        {"type": "function_call", "id": f"fc_{serial}_{at}", "call_id": f"call{serial}x{at}"}
        | {"name": name, "arguments": json.dumps(arguments)}
        for at, (name, arguments) in enumerate(reply.calls)
    ]
    head = {"id": f"resp_{serial}", "object": "response", "created_at": 1, "model": seen.body["model"]}
    response = head | {"status": "completed", "output": output}
    if not seen.body.get("stream"):
        return response
    events = [
        {"type": "response.output_item.done", "output_index": at, "item": item}
        for at, item in enumerate(output)
    ]
    return [*events, {"type": "response.completed", "response": response}]


def _anthropic_answer(seen, reply, serial):
    content = [{"type": "thinking", "thinking": "Next step.", "signature": _signature(seen.items)}]
    content += [{"type": "text", "text": reply.text}] * bool(reply.text)
    content += [
        {"type": "tool_use", "id": f"call{serial}x{at}", "name": name, "input": arguments}
        for at, (name, arguments) in enumerate(reply.calls)
    ]
    message = {"id": f"msg_{serial}", "type": "message", "role": "assistant", "model": seen.body["model"]}
    message |= {"content": content, "stop_reason": "tool_use" if reply.calls else "end_turn"}
    message["usage"] = {"input_tokens": seen.tokens, "output_tokens": 20}
    return list(stream_events(message)) if seen.body.get("stream") else message


_ITEMS = {"chat": _chat_items, "responses": _responses_items, "anthropic": _anthropic_items}
_ANSWERS = {"chat": _chat_answer, "responses": _responses_answer, "anthropic": _anthropic_answer}


class Provider:
    """`model(seen) -> Reply` writes the answers. Requests without tools, such as for a title, get "ok"."""

    def __init__(self, model):
        self.model = model
        self.requests = []
        self.invalid = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def answer(self, format, body):
        seen = Seen(body, list(_ITEMS[format](body)))
        if not seen.tools:
            return _ANSWERS[format](seen, Reply("ok"), 0)
        self.requests.append(seen)
        try:
            _check(format, seen)
        except Refused as error:
            self.invalid.append(str(error))
            raise
        return _ANSWERS[format](seen, self.model(seen), len(self.requests))

    def _handler(self):
        provider = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["content-length"])))
                format = ROUTES.get(self.path.partition("?")[0].partition("/v1/")[2])
                if format is None:
                    return self.send_error(404)
                try:
                    return self.send(200, provider.answer(format, body), format)
                except Refused as error:
                    return self.send(400, {"error": {"type": "invalid_request_error", "message": str(error)}})

            def do_GET(self):
                self.send_error(404)

            def send(self, status, answer, format=""):
                kind, text = "application/json", json.dumps(answer)
                if isinstance(answer, list):
                    named = "data: {1}\n\n" if format == "chat" else "event: {0}\ndata: {1}\n\n"
                    events = [named.format(event.get("type"), json.dumps(event)) for event in answer]
                    kind, text = (
                        "text/event-stream",
                        "".join(events) + "data: [DONE]\n\n" * (format == "chat"),
                    )
                self.send_response(status)
                self.send_header("content-type", kind)
                self.send_header("content-length", str(len(text)))
                self.end_headers()
                self.wfile.write(text.encode())

            def log_message(self, *_):
                pass

        return Handler
