"""Fixtures for slow tests. Import the ones that a folder needs into its conftest.py."""

import pytest

from tests.rig.network import loopback_only
from tests.rig.sandbox import Sandbox, find_client


@pytest.fixture
def loopback():
    """The test, and each thread and process that it starts, sees only loopback."""
    with loopback_only():
        yield


@pytest.fixture
def box(tmp_path):
    """A scratch home for the real client, inside a loopback-only network."""
    with loopback_only():
        yield Sandbox(find_client(), tmp_path)
