import socket

import pytest

from tests.provider import call, plain_provider, script
from tests.rig.network import loopback_only

pytestmark = pytest.mark.slow


def test_the_namespace_has_only_loopback_and_is_left_again():
    before = socket.if_nameindex()
    with loopback_only():
        assert [name for _, name in socket.if_nameindex()] == ["lo"]
    assert socket.if_nameindex() == before


def test_the_client_runs_a_scripted_call(box):
    with plain_provider(script([call("Bash", command="echo $((6 * 7))")])) as api:
        finished = box.run(api, "-p", "hello", "--allowedTools", "Bash")
    assert finished.stdout.strip() == "done"
    assert api.turns[-1].results == ["42"]
