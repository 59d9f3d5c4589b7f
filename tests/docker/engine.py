"""The engine for tests that need Docker: the one that DOCKER_HOST names, or else the project's private one."""

import os
import shlex
import subprocess

import pytest
from tests.conftest import ROOT

SCRIPT = ROOT / ".ci/docker-engine"


def docker(*arguments):
    return subprocess.run(["docker", *map(str, arguments)], capture_output=True, text=True, check=True).stdout.strip()


@pytest.fixture(scope="session")
def docker_engine():
    """Starts it if need be, which takes root, and leaves it running for the next test run."""
    if "DOCKER_HOST" not in os.environ:
        subprocess.run([SCRIPT, "up"], check=True)
        exports = subprocess.run([SCRIPT, "env"], capture_output=True, text=True, check=True).stdout
        os.environ.update(word.split("=", 1) for word in shlex.split(exports) if word != "export")
