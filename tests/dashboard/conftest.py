import pytest

from tests.dashboard.serving import serving


@pytest.fixture
def site(tmp_path):
    with serving(tmp_path) as running:
        yield running
