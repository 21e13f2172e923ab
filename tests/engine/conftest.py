import pytest

from elbowroom import Engine


@pytest.fixture
def new_engine(tmp_path):
    """Each call is a restart: a new engine on the same store."""
    engines = []

    def make(budget=4_000, **options):
        engines.append(Engine(tmp_path / "store.db", budget, "o200k", **options))
        return engines[-1]

    yield make
    for engine in engines:
        engine.close()
