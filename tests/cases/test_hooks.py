"""A dataset's own Python: when it may run, and what becomes of a trial when it fails."""

import signal
import time

from tests.cases.desk import DONE, Desk
from tests.support.lab import write

from liftbench.runtime.scripted import running

HOOKS = """
import time
from pathlib import Path

def setup(case, workspace):
    if case.name == "stuck":
        time.sleep(600)
    (workspace / "made.txt").write_text((workspace / "seed.txt").read_text() + " and more")

def teardown(case):
    with open(Path(__file__).parents[2] / "torn-down", "a") as log:
        print(case.name, file=log)

def copied(workspace, final_message):
    return (workspace / "copy.txt").read_text() == "seed and more", f"it said {final_message}"

def undecided():
    return None
"""
SPEC = """
run = { hook_seconds = 3, retries = 0, repetitions = 1 }
agent = { name = "builtin" }
treatment = { skills = ["notes"] }
"""


def hooked(root, **scorers):
    cases = (
        {"name": name, "prompt": "Copy it.", "files": "seed.txt", "scorers": each} for name, each in scorers.items()
    )
    desk = Desk.with_cases(root, *cases)
    write(root / "notes/evals/seed.txt", "seed")
    write(root / "notes/evals/hooks.py", HOOKS)
    return desk


def test_setup_furnishes_the_workspace_scorers_grade_and_teardown_runs_whatever_happened(tmp_path, cli):
    desk = hooked(tmp_path, fine="copied", stuck="copied", vague="undecided")
    write(tmp_path / "liftbench.toml", "")
    rules = [{"steps": [{"shell": "cp made.txt copy.txt"}, DONE]}]
    command = ("run", write(tmp_path / "spec.toml", SPEC), "--model", "scripted", "--arm", "treatment", "--execute")
    done = desk.call(cli, rules, *command, exit_code=4)

    grading = desk.grading("treatment", "fine")
    assert grading["passed"] and grading["result"]["outcome"]["checks"][0]["reason"] == "it said done"
    assert "setup in hooks.py took more than 3 s" in done.stdout
    assert "undecided returned None, not True or False" in done.stdout
    assert sorted((tmp_path / "torn-down").read_text().split()) == ["fine", "stuck", "vague"]


def test_anothers_hooks_never_run_unasked(tmp_path, cli):
    download = hooked(tmp_path / "download", fine="copied").root
    write(download / "liftbench.toml", "")
    for arguments in ([download / "notes"], [write(download / "spec.toml", SPEC)]):
        refused = cli("run", *arguments, "--model", "scripted", "--execute", cwd=tmp_path, exit_code=2)
        assert "add --allow-hooks" in refused.stderr
    assert "runs on this machine" in cli("run", download / "notes", "--allow-hooks", cwd=tmp_path).stdout
    assert not (download / "torn-down").exists()


def test_teardown_runs_when_the_run_is_interrupted(tmp_path):
    desk = hooked(tmp_path, fine="copied")
    write(tmp_path / "liftbench.toml", "")
    write(desk.spec, SPEC)
    with running({"rules": [{"steps": [{"shell": "sleep 600"}]}]}) as endpoint:
        run = desk.start("--model", "scripted", "--arm", "treatment", env=endpoint.variables)
        while run.poll() is None and all(request.probe for request in endpoint.requests):
            time.sleep(0.05)
        run.send_signal(signal.SIGINT)
        run.communicate()
    assert (run.returncode, (tmp_path / "torn-down").read_text()) == (130, "fine\n")
