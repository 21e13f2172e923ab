import os
import sys

import anyio
from mcp import Client, StdioServerParameters

from elbowroom import Engine
from elbowroom._base.references import REFERENCE
from elbowroom.hosts.mcp import Archive, build_server


def ask(server, *calls):
    async def run():
        async with Client(server) as client:
            return [await client.call_tool(name, arguments) for name, arguments in calls]

    return [(result.is_error, result.content[0].text) for result in anyio.run(run)]


def archived(project, text):
    with Engine(project=project) as engine:
        return engine.compress(text, session=project).ref


def test_the_command_serves_recall_search_and_notes(tmp_path):
    ref = archived(str(tmp_path), "first\nthe walrus line\nlast")
    command = StdioServerParameters(
        command=sys.executable, args=["-m", "elbowroom", "mcp"], env=dict(os.environ), cwd=tmp_path
    )
    recalled, found, saved, found_note = ask(
        command,
        ("recall", {"ref": ref, "lines": "2"}),
        ("search", {"query": "walrus"}),
        ("note", {"text": "Use the narwhal port."}),
        ("search", {"query": "narwhal"}),
    )
    assert "the walrus line" in recalled[1] and "first" not in recalled[1]
    assert ref in found[1] and REFERENCE.search(saved[1])[0] in found_note[1]
    assert not any(failed for failed, _ in (recalled, found, saved, found_note))


def test_search_stays_in_the_project_unless_asked_and_says_so():
    ref = archived("/other", "the walrus line")
    narrow, wide = ask(
        build_server(Archive(None, "/mine", "s")),
        ("search", {"query": "walrus"}),
        ("search", {"query": "walrus", "all_projects": True}),
    )
    assert ref not in narrow[1] and "all_projects=true" in narrow[1]
    assert ref in wide[1]


def test_a_bad_call_is_an_error_that_names_the_cause(tmp_path):
    answers = ask(
        build_server(Archive(None, "/mine", "")),
        ("recall", {"ref": "er_0000000000000000"}),
        ("note", {"text": "x" * 2_001}),
        ("note", {"text": 3}),
        ("forget", {}),
    )
    answers += ask(build_server(Archive(str(tmp_path), "/mine", "")), ("search", {"query": "a"}))
    causes = ("nothing is stored", "the limit is 2,000", "text is required", "no tool", "is a folder")
    for (failed, text), cause in zip(answers, causes, strict=True):
        assert failed and cause in text
