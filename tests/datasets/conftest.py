import pytest
from tests.datasets.workshop import Workshop


@pytest.fixture
def shop(tmp_path):
    return Workshop.create(tmp_path / "prójet $1")
