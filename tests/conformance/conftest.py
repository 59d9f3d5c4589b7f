"""The one suite that every isolating provider passes. A provider joins it with a line in PROVIDERS."""

import pytest
from tests.conformance.bench import Bench
from tests.docker.engine import docker_engine  # noqa: F401

# Each with the fixtures that it needs first.
PROVIDERS = [
    pytest.param(("embedded",), id="embedded"),
    pytest.param(("docker", "docker_engine"), id="docker", marks=pytest.mark.extended),
]


@pytest.fixture(params=PROVIDERS)
def bench(request, tmp_path):
    name, *fixtures = request.param
    for fixture in fixtures:
        request.getfixturevalue(fixture)
    return Bench(name, tmp_path)
