"""Agent loops on the providers' own SDKs. Each keeps its whole history, and has one tool, `read`."""

import json

import anthropic
import openai

from tests.proxy.serving import KEY, http

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
READ = {"name": "read", "description": "Read a file."}


class Agent:
    """`step` makes one request, and returns the reply's text and its calls as (id, name, arguments)."""

    def __init__(self, url, *, stream=True, files=None, headers=None):
        self.stream, self.files, self.history, self.replies = stream, files or {}, [], []
        self.tools = list(self.tools)
        self._options = {
            "api_key": KEY,
            "default_headers": headers,
            "max_retries": 0,
            "http_client": http,
        }
        self.point_at(url)

    def ask(self, prompt):
        self.history.append({"role": "user", "content": prompt})
        return self.go_on()

    def go_on(self):
        while True:
            text, calls = self.step()
            if not calls:
                return text
            assert {name for _, name, _ in calls} == {"read"}, (
                "the client was shown a call that is not its own"
            )
            self.answer(
                [(call, self.files.get(arguments["path"], "no such file")) for call, _, arguments in calls]
            )


class Messages(Agent):
    api = "anthropic"
    tools = (READ | {"input_schema": SCHEMA},)

    def point_at(self, url):
        self.client = anthropic.Anthropic(base_url=url, **self._options)

    def step(self):
        last = self.history[-1]
        blocks = (
            [{"type": "text", "text": last["content"]}]
            if isinstance(last["content"], str)
            else last["content"]
        )
        marked = last | {"content": [*blocks[:-1], blocks[-1] | {"cache_control": {"type": "ephemeral"}}]}
        request = {
            "model": "claude-opus-4-6",
            "max_tokens": 1_000,
            "system": "You are careful.",
            "thinking": {"type": "adaptive"},
            "tools": self.tools,
            "messages": [*self.history[:-1], marked],
        }
        if self.stream:
            with self.client.messages.stream(**request) as events:
                reply = events.get_final_message()
        else:
            reply = self.client.messages.create(**request)
        self.replies.append(reply)
        blocks = [block.model_dump(exclude_none=True) for block in reply.content]
        self.history.append({"role": "assistant", "content": blocks})
        calls = [
            (block["id"], block["name"], block["input"]) for block in blocks if block["type"] == "tool_use"
        ]
        return "".join(block.get("text", "") for block in blocks), calls

    def answer(self, results):
        blocks = [{"type": "tool_result", "tool_use_id": call, "content": text} for call, text in results]
        self.history.append({"role": "user", "content": blocks})


class Chat(Agent):
    api = "chat"
    tools = ({"type": "function", "function": READ | {"parameters": SCHEMA}},)

    def point_at(self, url):
        self.client = openai.OpenAI(base_url=f"{url}/v1", **self._options)

    def step(self):
        messages = [{"role": "system", "content": "You are careful."}, *self.history]
        request = {"model": "gpt-5", "tools": self.tools, "messages": messages}
        if self.stream:
            with self.client.chat.completions.stream(**request) as events:
                reply = events.until_done().current_completion_snapshot
        else:
            reply = self.client.chat.completions.create(**request)
        self.replies.append(reply)
        message = reply.choices[0].message
        self.history.append(message.model_dump(exclude_none=True))
        calls = [(c.id, c.function.name, json.loads(c.function.arguments)) for c in message.tool_calls or ()]
        return message.content or "", calls

    def answer(self, results):
        self.history += [{"role": "tool", "tool_call_id": call, "content": text} for call, text in results]


class Responses(Chat):
    api = "responses"
    tools = ({"type": "function", **READ, "parameters": SCHEMA},)

    def step(self):
        request = {
            "model": "gpt-5",
            "instructions": "You are careful.",
            "tools": self.tools,
            "input": self.history,
            "store": False,
        }
        if self.stream:
            with self.client.responses.stream(**request) as events:
                reply = events.get_final_response()
        else:
            reply = self.client.responses.create(**request)
        self.replies.append(reply)
        self.history += [item.model_dump(exclude_none=True) for item in reply.output]
        calls = [item for item in reply.output if item.type == "function_call"]
        return reply.output_text, [(call.call_id, call.name, json.loads(call.arguments)) for call in calls]

    def answer(self, results):
        self.history += [
            {"type": "function_call_output", "call_id": call, "output": text} for call, text in results
        ]


AGENTS = (Messages, Chat, Responses)
API_ERRORS = (anthropic.APIError, openai.APIError)
