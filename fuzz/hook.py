"""Fuzz what the hooks and installers parse: python fuzz/hook.py -max_total_time=180"""

import json
import sys
import tomllib

import atheris

with atheris.instrument_imports(include=["elbowroom.watch", "elbowroom.hosts"]):
    from elbowroom.configfiles.syntax import rewrite_json, rewrite_toml
    from elbowroom.errors import BadInput
    from elbowroom.hosts.claude_code.payload import Payload, parse_payload
    from elbowroom.hosts.claude_code.rescue import command_in
    from elbowroom.hosts.claude_code.session import Session
    from elbowroom.hosts.claude_code.watching import call_of, follow_todos
    from elbowroom.watch.options import Options

SHELL = [
    "git ",
    "commit ",
    "-C ",
    "pytest ",
    "<<",
    "EOF",
    "\n",
    "'",
    '"',
    "\\",
    "&& ",
    "| ",
    "eval ",
    "A=1 ",
    "(",
]
TOML = ["[mcp_servers.elbowroom]", "[mcp_servers.elbowroom.env]", "[a]", "\n", "\r\n", "# c", "k = 1", " "]
SPACE = ["", "", " ", "\n", "\n  ", "\r\n\t"]


def text_from(source, pieces):
    return "".join(
        source.PickValueInList(pieces) if source.ConsumeIntInRange(0, 5) else source.ConsumeUnicode(2)
        for _ in range(source.ConsumeIntInRange(0, 16))
    )


def json_from(source, depth):
    def spaced(text):
        return source.PickValueInList(SPACE) + text + source.PickValueInList(SPACE)

    choice = source.ConsumeIntInRange(0, 3 if depth else 0)
    if choice == 0:
        return source.PickValueInList(["0", "1.50", "null", '"]"', '"\\u00e9"', '"a\\"}"'])
    items = [spaced(json_from(source, depth - 1)) for _ in range(source.ConsumeIntInRange(0, 3))]
    if choice == 1:
        return f"[{','.join(items) or spaced('')}]"
    members = [spaced(json.dumps(source.PickValueInList(["a", "b", "hooks"]))) + ":" + item for item in items]
    return "{" + (",".join(members) or spaced("")) + "}"


def check_json(source):
    text, new = json_from(source, 3), json.loads(json_from(source, 3))
    old = json.loads(text)
    assert json.loads(rewrite_json(text, new)) == new
    if isinstance(old, dict):
        assert rewrite_json(rewrite_json(text, old | {"new": [{}]}), old) == text


def check_toml(source):
    text = text_from(source, TOML)
    try:
        old = tomllib.loads(text)
    except ValueError:
        return
    if "added" not in text:
        assert rewrite_toml(rewrite_toml(text, old | {"added": {"command": "x"}}), old) == text, repr(text)


def check_command(source):
    command = text_from(source, SHELL)
    command_in(command)
    Options({"scope_files": command}, {"COMPACT_THRESHOLD": command})
    call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_response": {"stdout": command}}
    assert call_of(Payload(call)).label.isprintable()


def check_payload(source):
    try:
        payload = parse_payload(source.ConsumeBytes(source.remaining_bytes()))
    except BadInput:
        return
    call_of(payload)
    follow_todos(Session().load(payload.raw), payload)


def check(data):
    source = atheris.FuzzedDataProvider(data)
    source.PickValueInList([check_json, check_toml, check_command, check_payload])(source)


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
