"""Request bodies for tests that need no SDK."""

import json

from tests.provider import PATHS
from tests.proxy.errand import source
from tests.proxy.serving import http


def with_history(api, messages, **fields):
    return {"model": "gpt-5", "input" if api == "responses" else "messages": messages, **fields}


def hello(api, **fields):
    return with_history(api, [{"role": "user", "content": "Hello."}], **fields)


def tool_round(api, number, output, name="read", arguments=None):
    call, arguments = f"call_{number}", arguments or {"path": f"module_{number}.py"}
    if api == "anthropic":
        return [
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": call, "name": name, "input": arguments}],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call, "content": output}]},
        ]
    function = {"name": name, "arguments": json.dumps(arguments)}
    if api == "chat":
        return [
            {"role": "assistant", "tool_calls": [{"id": call, "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": call, "content": output},
        ]
    return [
        {"type": "function_call", "call_id": call, **function},
        {"type": "function_call_output", "call_id": call, "output": output},
    ]


def long_history(api, rounds, **fields):
    """About 650 tokens a round."""
    messages = [
        message for number in range(rounds) for message in tool_round(api, number, source(number, 20))
    ]
    return with_history(api, [{"role": "user", "content": "Read them all."}, *messages], **fields)


def server_log(lines):
    return "".join(f"2026-01-01 00:00:{n % 60:02} INFO worker {n} took job {n * 7}\n" for n in range(lines))


def with_a_long_log(api, **fields):
    """Its one result is compressed, so a marker is sent."""
    tool = tool_round(api, 0, server_log(1_500), "Bash", {"command": "cat server.log"})
    return with_history(api, [{"role": "user", "content": "Is the server well?"}, *tool], **fields)


def post(url, api, body, **options):
    return http.post(url + PATHS[api], json=body, **options)
