import pytest

from tests.handoff.desk import Tree


@pytest.fixture
def tree(tmp_path):
    return Tree.new(tmp_path / "shop")
