"""Kills a run at random moments and resumes it, watching for what it leaves behind."""

import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil


@contextmanager
def leftovers(process):
    """Yields a list that, after the block, holds the process's descendants that live on, and any new mount."""
    mounts = set(Path("/proc/mounts").read_text().splitlines())
    descendants, left = psutil.Process(process.pid).children(recursive=True), []
    yield left
    for each in psutil.wait_procs(descendants, timeout=10)[1]:
        with suppress(psutil.NoSuchProcess):
            left += [each.cmdline()] * (each.status() != psutil.STATUS_ZOMBIE)
    left += [
        line for line in Path("/proc/mounts").read_text().splitlines() if line not in mounts and "liftbench" in line
    ]


def kill_and_resume(lab, variables, trials, kills, chance):
    """Run to the end through that many SIGKILLs, and return what any of them left."""
    left, flags = [], []
    for moment in sorted(chance.sample(range(1, trials - 4), kills)):
        with lab.start(*flags, env=variables) as process:
            for line in process.stdout:
                if line.startswith("trial done") and int(line.split("[")[1].split("/")[0]) >= moment:
                    time.sleep(chance.random() / 10)
                    with leftovers(process) as found:
                        process.kill()
                    left += found
                    break
        flags = ["--resume"]
    with lab.start(*flags, env=variables) as process:
        output = process.stdout.read()
    assert process.returncode == 0, output
    return left


def outcome(lab):
    """The latest comparison, less what names or times a run."""
    comparison = lab.comparison()
    kept = {key: comparison[key] for key in ("verdict", "grade", "correctness", "infrastructure", "routing")}
    return kept | {"tasks": [(row["name"], row["control"], row["treatment"]) for row in comparison["tasks"]]}
