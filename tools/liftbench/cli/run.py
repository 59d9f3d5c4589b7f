"""`liftbench run`, and the flags that it shares with `heldout run`."""

import functools
import shlex
import sys
from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import click

from liftbench.cli.compare import gate_options
from liftbench.cli.output import Output, reports
from liftbench.cli.sandboxes import concurrency_option, locked_base_option, provider_option
from liftbench.cli.selection import kind_option, tier_option
from liftbench.cli.upload import upload_options
from liftbench.datasets.discover import split_names
from liftbench.errors import InputError
from liftbench.project import Project
from liftbench.records import Limits
from liftbench.run.batch.folder import LATEST, Batch
from liftbench.run.planning.plan import Choices, Plan, make_plan
from liftbench.run.planning.preview import preview, render
from liftbench.run.planning.request import Request
from liftbench.run.planning.spec import RunSettings, Spec, overridden
from liftbench.vocabulary import Role

PATH = click.Path(path_type=Path)
_FLAGS = "--flags="

_SANDBOX_FLAGS = {
    "agents": "--agent",
    "provider": "--provider",
    "locked_bases": "--locked-base",
    "setup_concurrency": "--setup-concurrency",
    "cluster": "--cluster",
    "rebuild": "--rebuild",
    "keep_sandboxes": "--keep-sandboxes",
}


def judge_options(command: Callable[..., None]) -> Callable[..., None]:
    @click.option("--judge", metavar="MODEL", help="The model that grades rubrics; by default the run's own.")
    @click.option("--no-judge", is_flag=True, help="Let the machine checks decide, and ask no model to grade.")
    @functools.wraps(command)
    def with_judge(**options: Any) -> None:
        if options["judge"] and options["no_judge"]:
            raise InputError("--judge names a judge and --no-judge wants none; drop one")
        command(**options)

    return with_judge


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
    judge_options,
    click.option("--allow-hooks", is_flag=True, help="Run the Python of a dataset that is not this project's own."),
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
@click.argument("arguments", nargs=-1, metavar="[SPEC|SKILL] [SELECTOR|PATH]...")
@click.option("--skill", "skills", multiple=True, type=PATH, help="A skill that the treatment adds; repeatable.")
@click.option("--mcp", multiple=True, type=PATH, help="An MCP config whose servers the treatment adds; repeatable.")
@click.option("--other-skill", "others", multiple=True, type=PATH, help="A skill that every arm has; repeatable.")
@click.option("--prompt", "prompts", multiple=True, help="Make a case of this prompt; repeatable.")
@click.option("--answer", help="What the reply to --prompt must end with.")
@click.option("--criterion", "criteria", multiple=True, help="What the judge asks of the result of --prompt.")
@click.option("--dataset", "datasets", multiple=True, help="In place of the spec's datasets; repeatable.")
@click.option("--tasks", metavar="NAMES", default="", help="Only the tasks of exactly these names.")
@kind_option
@tier_option
@click.option("--results", type=PATH, help="In place of the project's results folder.")
@run_options
def command(tasks: str, kinds: tuple[str, ...], tiers: tuple[str, ...], **flags: Any) -> None:
    """Plan a paired experiment, and with --execute run it and compare its arms.

    Give a spec, or a skill's folder to run the cases kept beside it.
    """
    request = Request(**{field.name: flags.pop(field.name) for field in fields(Request)})
    project, spec, source, choices = request.resolve()
    choices = replace(choices, task_names=split_names(tasks), kinds=kinds, tiers=tiers)
    plan_or_execute(project, spec, source, choices, **flags)


def plan_or_execute(
    project: Project, spec: Spec, source: Path | None, choices: Choices, *, output: Output, **flags: Any
) -> None:
    choices = replace(choices, arms=flags["arms"], models=flags["models"], allow_hooks=flags["allow_hooks"])
    plan = make_plan(project.with_locked_bases(flags["locked_bases"]), _with_flags(spec, flags), source, choices)
    _reject_idle(plan, flags)
    if not flags["execute"]:
        shown = preview(plan)
        spend = "Nothing was run. Add --execute (in Make, EVAL_EXECUTE=1) to run it."
        output.report(shown, lambda: f"{render(shown)}\n\n{spend}")
        return

    from liftbench.run.batch.execute import Afterwards, execute
    from liftbench.run.batch.experiment import Execution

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
        "judge": {"model": flags["judge"], "enabled": False if flags["no_judge"] else True if flags["judge"] else None},
        "limits": {key: flags[key] for key in Limits.model_fields},
    }
    return overridden(spec, tables)


def _reject_idle(plan: Plan, flags: dict[str, Any]) -> None:
    """A flag that could not take effect is an error."""
    arms = {arm.id for arm in plan.arms}
    gated = flags["fail_under"] is not None or flags["require_lift"] is not None
    paired = any(arm.role is Role.TREATMENT for study in plan.studies for arm in study.compared)
    in_lift = any(task.in_lift for study in plan.studies for task in study.tasks)
    for_sandboxes = [flag for key, flag in _SANDBOX_FLAGS.items() if flags[key] and not plan.sandboxed]
    rules = (
        (gated and not paired, "--fail-under and --require-lift judge a comparison; run both arms"),
        (gated and not in_lift, "--fail-under and --require-lift judge outcomes; select a case that grades one"),
        (gated and not flags["execute"], "--fail-under and --require-lift judge a run; add --execute"),
        (flags["early_stopping"] and not paired, "arms that run separately never stop early; run both arms"),
        (flags["noise"] and "noise" not in arms, "--noise adds an arm, but the arms are already chosen; drop one"),
        (flags["ablate"] and "skill-only" not in arms, "--ablate adds arms, but the arms are already chosen; drop one"),
        (flags["upload"].given and not flags["report"], "the --report-… flags describe an upload; add --report"),
        (for_sandboxes, f"{', '.join(for_sandboxes)}: nothing selected uses a sandbox; drop that, or select more"),
        (flags["judge"] and not plan.judge, "--judge: nothing selected has a rubric; drop it"),
    )
    for broken, message in rules:
        if broken:
            raise InputError(message)
