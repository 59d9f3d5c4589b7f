"""Takes a batch from its preflight to its last trial."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, nullcontext
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from harbor.models.job.config import JobConfig

from liftbench.agent.setup import LOCAL_MODEL, prepare
from liftbench.errors import InfrastructureError, InputError
from liftbench.files import write_model
from liftbench.records import JOB_RECORD, READINESS, JobRecord, Usage
from liftbench.records.runtime_snapshot import JOB_SNAPSHOT, bind_snapshot, check_snapshot, read_snapshot
from liftbench.run.batch import preflight, resume
from liftbench.run.batch.allowance import Allowance
from liftbench.run.batch.facts import Facts
from liftbench.run.batch.folder import Batch
from liftbench.run.batch.progress import Progress
from liftbench.run.batch.schedule import Attempt, Design, Scheduler, Slot
from liftbench.run.batch.transcript import Transcript
from liftbench.run.batch.trials import JobTrials, earlier_spending, model_access
from liftbench.run.cases.judge import Judge
from liftbench.run.cases.trials import CaseTrials
from liftbench.run.concurrency import cores, resolve_concurrency
from liftbench.run.harness import Harness, Machines, ModelAccess
from liftbench.run.jobs import JobFolder
from liftbench.run.oracle import prove_unproved
from liftbench.run.planning.plan import Plan
from liftbench.run.planning.study import TREATMENT, Arm, Study
from liftbench.runtime.images.identity import resolve_sidecar
from liftbench.vocabulary import Role


@dataclass(frozen=True)
class Execution:
    """How a batch is carried out. None of it can change a result."""

    runtime_snapshot: Path | None = None
    rebuild: bool = False
    keep_sandboxes: bool = False
    live: bool = False


class Experiments:
    def __init__(self, batch: Batch, execution: Execution) -> None:
        self.batch = batch
        self.plan = batch.plan
        self.execution = execution
        self.facts = Facts(batch.plan, batch.id)
        self.allowance = Allowance(batch.plan.spec.limits)
        self.finished: dict[Slot, Attempt] = {}
        self._jobs: dict[tuple[str, str], JobFolder] = {}
        self._records: dict[tuple[str, str], JobRecord] = {}
        self._settled: dict[tuple[str, str], str] = {}
        self._ran_to_end = False

    @property
    def _arms(self) -> list[tuple[Study, Arm]]:
        return [(study, arm) for study in self.plan.studies for arm in study.arms]

    @property
    def _models(self) -> list[ModelAccess]:
        return list(dict.fromkeys(filter(None, map(model_access, self.plan.studies))))

    def refuse_misuse(self) -> None:
        """Raise for whatever the operator must correct before the batch is worth a folder."""
        preflight.refuse_unusable(self.plan)
        if self.batch.folder.exists():
            resume.check_experiments(self.batch)
            self._prepare_agents()
            self._declare(concurrency=1)
        if (path := self.execution.runtime_snapshot) and len(self.plan.studies) > 1:
            raise InputError(f"{path}: describes one model on one dataset; leave it out, as each job gets its own")
        if path and path.exists():
            check_snapshot(path, self.facts.record(self.plan.studies[0], self._snapshot_arm(path)))

    async def run(self, transcript: Transcript) -> None:
        plan, limits = self.plan, self.plan.spec.limits
        if problems := preflight.problems(plan):
            raise InfrastructureError("\n".join(problems))
        harness = Harness(
            plan.project,
            plan.provider,
            plan.project.locked_bases,
            plan.variables,
            concurrency=_concurrency(plan),
            setup_concurrency=plan.spec.run.setup_concurrency,
            proxy=preflight.operator_proxy(plan.spec.treatment, plan.variables),
            rebuild=self.execution.rebuild,
            keep_sandboxes=self.execution.keep_sandboxes,
            limits=limits,
            spent=self._charge_earlier() if limits.run_tokens or limits.run_usd else Usage(),
        )
        async with harness, AsyncExitStack() as stack:
            machines = await self._prepare(harness, stack, transcript.say)
            for model in self._models:
                await machines.probe(model)
                transcript.say(f"preflight  model {model.name} answers")
            judge = Judge(plan.judge, harness) if plan.judge else None
            if judge and (machines is not harness or judge.access not in self._models):
                await harness.probe(judge.access)
                transcript.say(f"preflight  judge {judge.access.name} answers")
            await self._open_jobs(machines.concurrency)
            await self._run_trials(machines, judge, transcript)

    def close_jobs(self, reason: str | None) -> None:
        """Leave each job as its last finished trial left it, saying why if it has fewer than were planned."""
        for study, arm in self._arms:
            if (job := self._jobs.get((study.id, arm.id))) is None:
                continue
            ran = sum((slot.study, slot.arm) == (study.id, arm.id) for slot in self.finished)
            why = self._settled.get((study.id, arm.id)) or reason or "every treatment had its verdict"
            stopped = None if ran == study.trials_in(arm) else why
            write_model(job.path / JOB_RECORD, self._records[study.id, arm.id].model_copy(update={"stopped": stopped}))
            job.finish(complete=self._ran_to_end)

    def _charge_earlier(self) -> Usage:
        attempts = [usage for study, arm in self._arms for usage in earlier_spending(self.batch.job_path(study, arm))]
        for usage in attempts:
            self.allowance.charge(usage)
        return sum(attempts, Usage())

    def _prepare_agents(self) -> None:
        studies = self.plan.studies
        self.facts.agents = self.facts.agents or {each.id: prepare(each.agent, self.plan.variables) for each in studies}

    async def _prepare(self, harness: Harness, stack: AsyncExitStack, say: Callable[[str], None]) -> Machines:
        """Prove the tasks, and start the servers and the embedded model, side by side. Nothing here costs money."""
        facts, plan = self.facts, self.plan
        self._prepare_agents()
        tasks = list({task.id: task for study in plan.studies for task in study.tasks}.values())
        async with asyncio.TaskGroup() as steps:
            proof = steps.create_task(prove_unproved(harness, tasks, say, held_out=plan.held_out is not None))
            if plan.held_out:
                await proof  # A readiness sandbox that failed to build would quote its task.
            machines = steps.create_task(self._ready_machines(harness, stack, say))
            for model in self._models if plan.spec.run.cluster is None else ():
                steps.create_task(harness.endpoint(model))
        facts.unproved = frozenset(proof.result())
        checked = {
            "task checks": True,
            "oracle": all(task.has_solution for task in tasks),
            "mcp preflight": bool(plan.servers),
        }
        facts.validations = tuple(name for name, ran in checked.items() if ran)
        return machines.result()

    async def _ready_machines(self, harness: Harness, stack: AsyncExitStack, say: Callable[[str], None]) -> Machines:
        plan = self.plan
        for server in plan.servers:
            if server.sidecar:
                name = urlsplit(server.url or "").hostname or ""
                say(f"preflight  starting the sidecar {name}")
                resolved = await resolve_sidecar(plan.project, name, plan.provider, plan.image_override)
                self.facts.images[server.name], harness.sources[name] = resolved
        machines: Machines = harness
        if address := plan.spec.run.cluster:
            from liftbench.run.cluster.driver import Cluster
            from liftbench.run.cluster.node import Orders

            machines = await stack.enter_async_context(Cluster(address, Orders.of(self.facts, harness), harness, say))
        self.facts.readiness = await preflight.check_servers(plan, machines, self.batch.folder / READINESS)
        for name, seen in self.facts.readiness.items():
            say(f"preflight  server {name} {seen.status}, {len(seen.tools)} tools")
        return machines

    def _declare(self, concurrency: int) -> dict[tuple[str, str], JobConfig]:
        """Make each job's record and config, and refuse any that is not what its folder already holds."""
        configs = {}
        for study, arm in self._arms:
            key, folder = (study.id, arm.id), self.batch.job_path(study, arm)
            configs[key] = self.facts.job_config(study, arm, folder, concurrency)
            self._records[key] = resume.continued(folder, self.facts.record(study, arm), configs[key])
        return configs

    async def _open_jobs(self, concurrency: int) -> None:
        configs = self._declare(concurrency)
        if path := self.execution.runtime_snapshot:
            bind_snapshot(path, self._records[self.plan.studies[0].id, self._snapshot_arm(path).id])
        for key, config in configs.items():
            folder = config.jobs_dir / config.job_name
            write_model(folder / JOB_RECORD, self._records[key])
            bind_snapshot(folder / JOB_SNAPSHOT, self._records[key])
            self._jobs[key] = await JobFolder.create(config)

    def _snapshot_arm(self, path: Path) -> Arm:
        """One file describes one arm: the one that it names, else the treatment, else the only one."""
        stated = read_snapshot(path)["condition"].get("id") if path.exists() else None
        arms = {arm.id: arm for arm in self.plan.studies[0].arms}
        return next((arms[name] for name in (str(stated), TREATMENT) if name in arms), [*arms.values()][-1])

    async def _run_trials(self, machines: Machines, judge: Judge | None, transcript: Transcript) -> None:
        plan = self.plan
        trials = JobTrials(
            plan, self._jobs, machines, CaseTrials(machines, judge, plan.spec.run.hook_seconds, transcript.say)
        )
        self.finished.update(trials.earlier())
        progress = Progress(plan, transcript, self.finished)
        if self.finished:
            transcript.say(f"run resumed  {len(self.finished)} of {plan.trials} trials are already done")
        for experiment in self.batch.summary.experiments:
            transcript.say(f"experiment start  {experiment.id}")

        def settled(design: Design, arm: str, reason: str) -> None:
            self._settled[design.study, arm] = reason
            transcript.say(f"early stop  {design.study}.{arm} {reason}")

        scheduler = Scheduler(
            trials,
            machines.concurrency,
            plan.spec.run.retries,
            self.allowance,
            self.finished,
            progress.attempt,
            settled,
        )
        seconds = plan.spec.limits.run_seconds
        self.allowance.started = time.monotonic()
        with progress.live() if self.execution.live else nullcontext():
            try:
                async with asyncio.timeout(seconds):
                    await scheduler.run([design for study in plan.studies for design in _designs(plan, study)])
            except TimeoutError:
                self.allowance.reached = self.allowance.deadline
        trials.balance(self.finished)
        self._ran_to_end = self.allowance.reached is None


def _designs(plan: Plan, study: Study) -> Iterator[Design]:
    """What is reported apart from the lift runs whole, in the arms where it means something, and stops no one."""
    apart: dict[tuple[str, ...], list[str]] = {}
    for task in study.tasks:
        if not task.in_lift:
            apart.setdefault(tuple(arm.id for arm in study.arms if arm.runs(task)), []).append(task.name)
    yield Design(
        study=study.id,
        tasks=[task.name for task in study.tasks if task.in_lift],
        repetitions=study.repetitions,
        arms=[arm.id for arm in study.arms],
        treatments=[arm.id for arm in study.compared if arm.role is Role.TREATMENT],
        looks=study.looks,
        smallest_lift=plan.spec.run.smallest_lift,
    )
    yield from (Design(study.id, tasks, study.repetitions, arms) for arms, tasks in apart.items())


def _concurrency(plan: Plan) -> int:
    most = resolve_concurrency(plan.spec.run.concurrency, plan.trial_memory_mb)
    # The embedded model answers from these same cores, so more trials would only wait for it on their own clocks.
    shares_cores = plan.spec.run.concurrency == "auto" and any(s.agent.model == LOCAL_MODEL for s in plan.studies)
    return min(most, 2, cores()) if shares_cores else most
