import os
import socket
import sys
import threading

import pytest
import uvicorn
from mcp.server import MCPServer

from tests.audit.setups import SETTINGS, marketplace, plugin_root, server


def servers(**configs):
    return {"project/.mcp.json": {"mcpServers": configs}}


def test_nothing_is_run_without_probe(project):
    marker = project.home / "ran"
    touch = {"command": sys.executable, "args": ["-c", f"open({str(marker)!r}, 'w')"]}
    hook = {"type": "command", "command": f"touch {marker}"}
    project.write(servers(a=touch), {SETTINGS: {"hooks": {"SessionStart": [{"hooks": [hook]}]}}})
    project.audit("--fix", "--yes")
    project.audit()
    assert not marker.exists()
    project.audit("--probe")
    assert marker.exists()


def test_probe_counts_real_schemas_and_expands_variables(project):
    config = server(2, 50) | {"command": "${INTERPRETER}"}
    config["args"][1] = "${COUNT:-2}"
    project.write(marketplace("kit"), {f"{plugin_root('kit')}/.mcp.json": {"db": config}})
    project.write({SETTINGS: {"env": {"INTERPRETER": sys.executable}}})
    component = project.components("--probe")["plugin:kit:db"]
    assert [part["name"] for part in component["parts"]] == [f"mcp__plugin_kit_db__emit{n}" for n in range(2)]
    assert not component["estimated"] and 100 < component["on_use_tokens"] < 400


def test_a_server_that_hangs_is_stopped(project):
    record = project.home / "pid"
    script = f"import os, time; open({str(record)!r}, 'w').write(str(os.getpid())); time.sleep(60)"
    project.write(servers(slow={"command": sys.executable, "args": ["-S", "-c", script]}))
    assert "no answer within 2 s" in project.audit("--probe", "--probe-timeout", "2")["warnings"][0]
    with pytest.raises(ProcessLookupError):
        os.kill(int(record.read_text()), 0)


@pytest.mark.parametrize(("transport", "path"), [("http", "/mcp"), ("sse", "/sse")])
def test_remote_servers_are_probed_with_their_headers_and_secrets_stay_out(project, transport, path):
    remote = MCPServer("remote", instructions="Be kind.")
    remote.add_tool(lambda city: city, name="weather", description="Today's weather.")
    inner = remote.streamable_http_app() if transport == "http" else remote.sse_app()
    keys = set()

    async def app(scope, receive, send):
        keys.add(dict(scope.get("headers", ())).get(b"x-key"))
        await inner(scope, receive, send)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        host = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
        thread = threading.Thread(target=host.run, args=([listener],))
        thread.start()
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        good = {"type": transport, "url": address + path, "headers": {"x-key": "hush"}}
        project.write(servers(good=good, bad={"type": transport, "url": f"{address}/missing?key=hush"}))
        try:
            report = project.audit("--probe")
        finally:
            host.should_exit = True
            thread.join()
    assert [part["name"] for part in report["components"][0]["parts"]] == ["mcp__good__weather"]
    assert b"hush" in keys and "hush" not in str(report)
    assert "'bad' did not start" in report["warnings"][0]
