import subprocess
from pathlib import Path

import pytest

from tests.hosts.adapters.hosts import ROOT


@pytest.mark.slow
def test_the_shim_survives_its_python():
    node = ROOT / ".tools/openclaw/node/bin/node"
    done = subprocess.run(
        [node, "--test", "--test-reporter=tap", Path(__file__).with_name("shim.test.js")],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "# pass 5" in done.stdout
