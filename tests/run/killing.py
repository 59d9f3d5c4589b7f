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
    deadline = time.monotonic() + 10
    while (alive := list(_command_lines(descendants))) and time.monotonic() < deadline:
        time.sleep(0.02)
    left += alive
    left += [
        line for line in Path("/proc/mounts").read_text().splitlines() if line not in mounts and "liftbench" in line
    ]


def _command_lines(processes):
    """Of those that live. A container's first process may take seconds to reap the dead."""
    for each in processes:
        with suppress(psutil.NoSuchProcess):
            if each.is_running() and each.status() != psutil.STATUS_ZOMBIE:
                yield each.cmdline()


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
