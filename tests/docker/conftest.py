import pytest
from tests.conformance.bench import Bench
from tests.docker.engine import docker_engine  # noqa: F401


@pytest.fixture
def bench(docker_engine, tmp_path):  # noqa: F811
    return Bench("docker", tmp_path)
