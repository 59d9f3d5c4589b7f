import pytest
from tests.conformance.bench import Bench


@pytest.fixture
def bench(tmp_path):
    return Bench("embedded", tmp_path)
