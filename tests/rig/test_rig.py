import socket

import pytest

from tests.rig.mock_api import MockAPI, Reply, script, tool_use
from tests.rig.network import loopback_only
from tests.rig.sandbox import tool_results

pytestmark = pytest.mark.slow


def test_the_namespace_has_only_loopback_and_is_left_again():
    before = socket.if_nameindex()
    with loopback_only():
        assert [name for _, name in socket.if_nameindex()] == ["lo"]
    assert socket.if_nameindex() == before


def test_the_client_runs_a_scripted_call(box):
    with MockAPI(script(Reply([tool_use("Bash", command="echo $((6 * 7))")]))) as api:
        finished = box.run(api, "-p", "hello", "--allowedTools", "Bash")
    assert finished.stdout.strip() == "done"
    assert tool_results(api.turns[-1]) == ["42"]
