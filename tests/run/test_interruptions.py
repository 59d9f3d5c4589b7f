import os
import random
import signal

import pytest
from tests.run.killing import kill_and_resume, leftovers, outcome
from tests.support.lab import DONE, HELPED, Lab

from liftbench.runtime.scripted import running


def until(process, text, times=1):
    lines = []
    while sum(text in line for line in lines) < times:
        lines.append(process.stdout.readline())
        assert lines[-1], "".join(lines)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_keeps_its_results_and_a_report_and_leaves_nothing_running(tmp_path, number):
    lab = Lab.create(tmp_path, tasks=3)
    stuck = {"prompt": "t002", "server": "tiny", "steps": [{"shell": "sleep 300"}, DONE]}
    with running({"rules": [stuck, *HELPED]}) as model, lab.start("--concurrency", "3", env=model.variables) as process:
        until(process, "trial done", 5)
        with leftovers(process) as left:
            os.killpg(process.pid, number)
            output = process.stdout.read()
            assert process.wait() == 130, output
    assert left == []
    assert output.splitlines()[-1].endswith("transcript.log")
    arms = lab.comparison()["infrastructure"]
    assert [(arms[arm]["scored"], arms[arm]["unknown"]) for arm in arms] == [(3, 0), (2, 1)]
    assert (lab.batch() / lab.summary()["experiments"][0]["report"]).is_file()


def test_a_killed_and_resumed_run_ends_like_an_unbroken_one(tmp_path, cli):
    lab = Lab.create(tmp_path, tasks=4, run={"repetitions": 3})
    with running({"rules": HELPED}) as model:
        cli("run", lab.spec, "--execute", cwd=lab.root, env=model.variables)
        unbroken = outcome(lab)
        assert kill_and_resume(lab, model.variables, trials=24, kills=3, chance=random.Random(0)) == []
    assert outcome(lab) == unbroken
    assert len(lab.finished("control")) == len(lab.finished("treatment")) == 12


def test_resume_refuses_another_model_skill_or_setting(tmp_path, cli):
    lab = Lab.create(tmp_path, tasks=1)
    with running({"rules": HELPED}) as model:

        def run(*flags, exit_code=0):
            done = cli("run", lab.spec, "--execute", *flags, cwd=lab.root, env=model.variables, exit_code=exit_code)
            return done.stdout + done.stderr

        run()
        summary, calls = lab.summary(), len(model.requests)
        assert "lab.builtin.other" in run("--resume", "--model", "other", exit_code=3)
        assert "limits.trial_seconds was null, now 9.0" in run("--resume", "--trial-seconds", "9", exit_code=3)
        (lab.root / "sums/SKILL.md").write_text("---\nname: sums\ndescription: Changed.\n---\n")
        assert "skills[sums].digest was" in run("--resume", exit_code=3)
        assert len(model.requests) == calls
        assert lab.summary() == summary, "a refusal leaves the batch as it was"
