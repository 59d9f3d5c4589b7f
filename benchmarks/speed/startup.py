"""The commands that should answer at once, through the CLI and through Make, beside starting Python with pydantic."""

import sys

from benchmarks.speed.datasets import LIFTBENCH, ROOT, row, seconds

JOBS = "tests/fixtures/jobs/codex-control", "tests/fixtures/jobs/codex-treatment"
FLOOR = "import click, pydantic\nclass Empty(pydantic.BaseModel): pass"
COMMANDS = {
    "liftbench --help": (LIFTBENCH, "--help"),
    "liftbench list": (LIFTBENCH, "list"),
    "liftbench plan": (LIFTBENCH, "plan", "--base=HEAD"),
    "liftbench compare": (LIFTBENCH, "compare", *JOBS),
    "liftbench size": (LIFTBENCH, "size", "--lift=0.2"),
    "liftbench doctor": (LIFTBENCH, "doctor"),
    "make harbor-plan": ("make", "harbor-plan", "BASE=HEAD"),
    "make harbor-execution-check": ("make", "harbor-execution-check"),
    "make harbor-check": ("make", "harbor-check"),
    "make benchmark-inventory": ("make", "benchmark-inventory"),
    "make eval-image": ("make", "eval-image"),
    "make agent-eval (the plan)": ("make", "agent-eval", "EVAL_EXECUTE=0"),
    "make agent-eval-compare": ("make", "agent-eval-compare", f"CONTROL={JOBS[0]}", f"TREATMENT={JOBS[1]}"),
}


def main():
    seconds(ROOT, sys.executable, "-m", "compileall", "-q", "tools/liftbench")
    floor = seconds(ROOT, sys.executable, "-c", FLOOR, repeats=7)
    for label, command in COMMANDS.items():
        row(label, seconds(ROOT, *command, repeats=7), floor, "Python with click and pydantic")
