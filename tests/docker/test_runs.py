"""Whole commands on Docker."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from tests.support.lab import HELPED, Lab

from liftbench.runtime.docker.bases import locked_base
from liftbench.runtime.docker.engine import BUILD_MODE
from liftbench.runtime.scripted import running

pytestmark = [pytest.mark.extended, pytest.mark.usefixtures("docker_engine")]
# It may read anything, since the checkout may be under root's home, and write only what is its own.
ORDINARY_USER = (
    *("setpriv", "--reuid=65534", "--regid=65534", "--groups=docker"),
    *("--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"),
)


async def test_a_user_who_is_not_root_runs_both_arms_and_owns_every_result():
    await locked_base("python-3.12")
    with tempfile.TemporaryDirectory(dir="/tmp") as home, running({"rules": HELPED}) as model:
        lab = Lab.create(Path(home, "project"), tasks=1)
        shutil.copytree(os.environ["DOCKER_CONFIG"], f"{home}/.docker", symlinks=True)
        subprocess.run(["chown", "-hR", "65534", home], check=True)
        own = {"HOME": home, "LIFTBENCH_CACHE": f"{home}/cache", "DOCKER_CONFIG": f"{home}/.docker"}
        command = [*ORDINARY_USER, sys.executable, "-m", "liftbench", "run", lab.spec, "--execute", "--provider=docker"]
        done = subprocess.run(command, cwd=lab.root, env=os.environ | model.variables | own, capture_output=True)
        assert done.returncode == 0, (done.stdout + done.stderr).decode()
        comparison = lab.comparison()
        assert (comparison["correctness"]["control"], comparison["correctness"]["treatment"]) == (0, 1)
        assert comparison["routing"]["treatment"]["calls_succeeded"] == 1
        assert {path.lstat().st_uid for path in lab.results.rglob("*")} == {65534}


@pytest.mark.parametrize(("mode", "builder"), [("", "classic"), (" BuildKit", "buildkit")])
def test_the_oracles_receipt_names_the_builder(cli, tmp_path, mode, builder):
    lab = Lab.create(tmp_path, tasks=1)
    (tmp_path / ".env").write_text(f"{BUILD_MODE}={mode}\n")
    cli("oracle", "--provider=docker", "--solution-only", cwd=tmp_path)
    (receipt,) = lab.results.glob("_oracle/.proved/*.json")
    assert json.loads(receipt.read_text())["runtime"]["versions"]["builder"] == builder


def test_an_unknown_builder_is_refused_by_name(cli, tmp_path):
    Lab.create(tmp_path, tasks=1)
    done = cli("image", "tiny", "--provider=docker", cwd=tmp_path, env={BUILD_MODE: "fast"}, exit_code=2)
    assert f"{BUILD_MODE} is 'fast'" in done.stderr
