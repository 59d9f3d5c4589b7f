"""A scripted run of 200 and of 2,000 real trials; then the long one again through 20 SIGKILLs."""

import os
import random
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from tests.run.killing import kill_and_resume, outcome
from tests.support.lab import HELPED, Lab

from liftbench.runtime.scripted import running

TASKS, KILLS = 100, 20


def _unbroken(lab: Lab, variables: dict[str, str], repetitions: int) -> None:
    with lab.start("--repetitions", repetitions, env=variables) as process:
        moments, running_bytes = [], 0
        for _ in (line for line in process.stdout if line.startswith("trial done")):
            moments.append(time.perf_counter())
            running_bytes = max(running_bytes, psutil.Process(process.pid).memory_info().rss)
        _, status, usage = os.wait4(process.pid, 0)
    trials, each = len(moments), (moments[-1] - moments[0]) / (len(moments) - 1)
    memory = f"{running_bytes / 2**20:.0f} MB while trials run, {usage.ru_maxrss / 1024:.0f} MB with the report"
    print(f"{trials:>5} trials: {each * 1000:.0f} ms a trial, {memory}, exit {status}")


def main() -> None:
    with TemporaryDirectory() as folder, running({"rules": HELPED}) as model:
        lab = Lab.create(Path(folder), tasks=TASKS, run={"repetitions": 10})
        _unbroken(lab, model.variables, 1)
        _unbroken(lab, model.variables, 10)
        expected = outcome(lab)
        left = kill_and_resume(lab, model.variables, 2 * TASKS * 10, KILLS, random.Random(0))
        trials = len(lab.finished("control")) + len(lab.finished("treatment"))
        same = "the same as" if outcome(lab) == expected else "NOT the same as"
        print(f"{KILLS} kills: {trials} trials, a comparison {same} the unbroken one, {len(left)} things left behind")
