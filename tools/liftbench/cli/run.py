"""`liftbench run`, and the flags that it shares with `heldout run`."""

import shlex
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from liftbench.cli.compare import gate_options
from liftbench.cli.output import Output, reports
from liftbench.cli.sandboxes import concurrency_option, locked_base_option, provider_option
from liftbench.cli.upload import upload_options
from liftbench.datasets.discover import split_names
from liftbench.errors import InputError
from liftbench.project import Project
from liftbench.records import Limits
from liftbench.run.batch import LATEST, Batch
from liftbench.run.plan import Choices, Plan, make_plan
from liftbench.run.preview import preview, render
from liftbench.run.spec import RunSettings, Spec, load_spec, overridden

PATH = click.Path(path_type=Path)
_FLAGS = "--flags="

_OPTIONS = (
    click.option("--execute", is_flag=True, help="Run it. Without this, only the plan is printed."),
    click.option("--model", "models", multiple=True, help="A model, or `local`; repeat it for a matrix."),
    click.option(
        "--agent", "agents", multiple=True, help="builtin, codex, claude-code or any Harbor agent; repeatable."
    ),
    click.option("--reasoning-effort", help="For the agent, in both arms."),
    click.option("--arm", "arms", multiple=True, help="Only this arm: control, treatment, server-only or skill-only."),
    click.option("--ablate", is_flag=True, default=None, help="Add the arms server-only and skill-only."),
    click.option("--noise", is_flag=True, default=None, help="Add a second control, to show flips by chance."),
    click.option("--repetitions", type=int, help="Trials of each task in each arm."),
    click.option("--early-stopping/--no-early-stopping", default=None, help="Stop at the first look with a verdict."),
    click.option("--seed", type=int, help="Of the order of the tasks."),
    click.option("--metric", metavar="KEY", help="The reward key to judge."),
    provider_option,
    locked_base_option,
    concurrency_option,
    click.option("--setup-concurrency", type=int, help="The most sandboxes being set up at once."),
    click.option("--cluster", metavar="ADDRESS", help="Run the trials on this Ray cluster."),
    click.option("--retries", type=int, help="Further attempts after an infrastructure failure."),
    click.option("--prices", type=PATH, help="A file of prices, for estimates and caps on money."),
    click.option("--trial-seconds", type=float, help="The agent's time in each trial."),
    click.option("--trial-tokens", type=int, help="A cap on each trial's tokens."),
    click.option("--trial-usd", type=float, help="A cap on each trial's cost."),
    click.option("--run-seconds", type=float, help="A deadline, from the first trial."),
    click.option("--run-tokens", type=int, help="A cap on the run's tokens."),
    click.option("--run-usd", type=float, help="A cap on the run's cost."),
    click.option("--resume", is_flag=False, flag_value=LATEST, metavar="[BATCH]", help="Run only what a batch lacks."),
    click.option("--job-name", help="Name the jobs; with several, each name gains its arm."),
    click.option("--jobs-dir", type=PATH, help="Put the jobs here, not in <results>/<dataset>."),
    click.option("--runtime-snapshot", type=PATH, help="Check this statement of the runtime, and complete it."),
    click.option("--rebuild", is_flag=True, help="Build images again even when they are current."),
    click.option("--keep-sandboxes", is_flag=True, help="Leave the sandboxes, to look inside."),
    click.option("--export-jsonl", type=PATH, help="Append one summary an experiment to this file."),
    gate_options,
    click.option("--report", is_flag=True, help="Upload the batch to the history server."),
    upload_options("report-"),
    reports,
)


class FlagsCommand(click.Command):
    """Also takes `--flags=TEXT`: more flags in one argument, split as a shell would but never run by one."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            words = [shlex.split(arg.removeprefix(_FLAGS)) if arg.startswith(_FLAGS) else [arg] for arg in args]
        except ValueError as error:
            ctx.fail(f"--flags (EVAL_ARGS in Make): {error}")
        return super().parse_args(ctx, [word for split in words for word in split])


def run_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flags that `plan_or_execute` takes."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@click.command("run", cls=FlagsCommand)
@click.argument("spec", type=PATH)
@click.argument("selectors", nargs=-1, metavar="[SELECTOR|PATH]...")
@click.option("--dataset", "datasets", multiple=True, help="In place of the spec's datasets; repeatable.")
@click.option("--tasks", metavar="NAMES", default="", help="Only the tasks of exactly these names.")
@click.option("--results", type=PATH, help="In place of the project's results folder.")
@run_options
def command(
    spec: Path, selectors: tuple[str, ...], datasets: tuple[str, ...], tasks: str, results: Path | None, **flags: Any
) -> None:
    """Plan a paired experiment, and with --execute run it and compare its arms."""
    if selectors and datasets:
        raise InputError("selectors and --dataset both choose the tasks; give one or the other")
    project = Project.find(spec.parent) if not Project.find().declared and spec.exists() else Project.find()
    loaded = overridden(load_spec(spec), {"run": {"datasets": datasets}})
    choices = Choices(selectors=selectors, task_names=split_names(tasks))
    plan_or_execute(project.with_results(results) if results else project, loaded, spec, choices, **flags)


def plan_or_execute(
    project: Project, spec: Spec, source: Path | None, choices: Choices, *, output: Output, **flags: Any
) -> None:
    choices = replace(choices, arms=flags["arms"], models=flags["models"])
    plan = make_plan(project.with_locked_bases(flags["locked_bases"]), _with_flags(spec, flags), source, choices)
    _reject_idle(plan, flags)
    if not flags["execute"]:
        shown = preview(plan)
        spend = "Nothing was run. Add --execute (in Make, EVAL_EXECUTE=1) to run it."
        output.report(shown, lambda: f"{render(shown)}\n\n{spend}")
        return

    from liftbench.run.execute import Afterwards, execute
    from liftbench.run.experiment import Execution

    uploader = flags["upload"].uploader(plan.variables) if flags["report"] else None
    resume = flags["resume"]
    batch = Batch.reopen(plan, resume) if resume else Batch.new(plan, flags["job_name"], flags["jobs_dir"])
    live = sys.stdout.isatty() and not output.as_json
    execution = Execution(flags["runtime_snapshot"], flags["rebuild"], flags["keep_sandboxes"], live)
    afterwards = Afterwards(flags["fail_under"], flags["require_lift"], flags["export_jsonl"], uploader)
    code = execute(batch, execution, afterwards, output.say)
    if output.as_json:
        output.report(batch.summary, str)
    sys.exit(code)


def _with_flags(spec: Spec, flags: dict[str, Any]) -> Spec:
    run = {key: flags[key] for key in RunSettings.model_fields if key in flags}
    run["prices"] = run["prices"] and run["prices"].absolute()
    tables = {
        "run": run,
        "agent": {"name": flags["agents"], "reasoning_effort": flags["reasoning_effort"]},
        "treatment": {"ablate": flags["ablate"]},
        "limits": {key: flags[key] for key in Limits.model_fields},
    }
    return overridden(spec, tables)


def _reject_idle(plan: Plan, flags: dict[str, Any]) -> None:
    """A flag that could not take effect is an error."""
    arms = {arm.id for arm in plan.arms}
    gated = flags["fail_under"] is not None or flags["require_lift"] is not None
    paired = bool(plan.compared and plan.treatments)
    rules = (
        (gated and not paired, "--fail-under and --require-lift judge a comparison; run both arms"),
        (gated and not flags["execute"], "--fail-under and --require-lift judge a run; add --execute"),
        (flags["early_stopping"] and not paired, "arms that run separately never stop early; run both arms"),
        (flags["noise"] and "noise" not in arms, "--noise adds an arm, but the arms are already chosen; drop one"),
        (flags["ablate"] and "skill-only" not in arms, "--ablate adds arms, but the arms are already chosen; drop one"),
        (flags["upload"].given and not flags["report"], "the --report-… flags describe an upload; add --report"),
    )
    for broken, message in rules:
        if broken:
            raise InputError(message)
