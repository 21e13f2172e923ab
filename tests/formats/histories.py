"""Short ways to write a history in each format."""

from tests.proxy.bodies import tool_round
from tests.proxy.errand import source


def user(content):
    return {"role": "user", "content": content}


def assistant(*blocks):
    return {"role": "assistant", "content": [text(one) if isinstance(one, str) else one for one in blocks]}


def text(words):
    return {"type": "text", "text": words}


ASK = user("Read the code.")


def body(format, messages, **fields):
    return {"model": "any", "input" if format == "responses" else "messages": messages, **fields}


def reads(format, count, start=0):
    """About 1,300 tokens a round."""
    api = "chat" if format == "openai" else format
    return [message for n in range(start, start + count) for message in tool_round(api, n, source(n, 40))]


def found(value, kind):
    """Every block or item of that type, at any depth."""
    if isinstance(value, dict):
        return [value] if value.get("type") == kind else found(list(value.values()), kind)
    return [one for item in value for one in found(item, kind)] if isinstance(value, list) else []
