import os
import subprocess

import pytest
import yaml
from tests.conftest import ROOT
from tests.docker.projects import commit, git
from tests.support.lab import Lab


@pytest.mark.extended
def test_actionlint_accepts_the_workflows(docker_engine):
    done = subprocess.run([f"{os.environ['DOCKER_ENGINE_TOOLS']}/actionlint"], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_pull_request_step_proves_the_changed_task_alone_and_fails_with_it(tmp_path):
    workflow = yaml.safe_load((ROOT / ".github/workflows/task-checks.yml").read_text())
    lab = Lab.create(tmp_path / "project")
    git(lab.root, "init")
    (lab.root / ".venv").symlink_to(ROOT / ".venv")
    env = os.environ | {"BASE": commit(lab.root), "RUNNER_TEMP": str(tmp_path)}
    (lab.root / "tasks/lab/t001/solution").mkdir()
    (lab.root / "tasks/lab/t001/solution/solve.sh").write_text("#!/bin/sh\necho 41 > /app/answer.txt\n")
    step = workflow["jobs"]["plan"]["steps"][-1]["run"]
    done = subprocess.run(["bash", "-ec", step], cwd=lab.root, env=env, capture_output=True, text=True)
    assert done.returncode == 1, done.stdout + done.stderr
    assert "t001" in done.stdout and "t000" not in done.stdout
