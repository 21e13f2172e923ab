from contextlib import closing

import pytest

from elbowroom.store import open_store
from tests.store.postgres import postgres_server, postgres_url  # noqa: F401


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def location(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return str(tmp_path / "my archive é" / "store.db")


@pytest.fixture
def store(location):
    with closing(open_store(location)) as opened:
        yield opened
