"""A spec, the operator's choices and the variables, resolved into exactly what would run."""

import random
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from liftbench.agent.setup import AgentChoice, binary_variable, default_agent, model_id
from liftbench.compare.looks import plan_looks
from liftbench.datasets.discover import named, select
from liftbench.datasets.task import Dataset, Task
from liftbench.errors import InputError, suggestion
from liftbench.project import Project
from liftbench.records import Look, Price
from liftbench.run.concurrency import TRIAL_MEMORY_MB
from liftbench.run.skill import Skill
from liftbench.run.spec import DatasetSettings, Spec, load_prices, treatment_servers
from liftbench.runtime.providers import Provider, find_provider
from liftbench.runtime.servers import Server
from liftbench.variables import Variables
from liftbench.vocabulary import Role

CONTROL, TREATMENT, SERVER_ONLY, SKILL_ONLY, NOISE = "control", "treatment", "server-only", "skill-only", "noise"
UNSET_MODEL = "(not set)"


@dataclass(frozen=True)
class Arm:
    id: str
    role: Role
    servers: tuple[Server, ...] = ()
    skills: tuple[Skill, ...] = ()


@dataclass(frozen=True)
class Study:
    """One model and agent on one dataset, in every arm."""

    dataset: Dataset
    tasks: tuple[Task, ...]
    """In the order of the seeded shuffle."""
    agent: AgentChoice
    price: Price | None
    repetitions: int
    looks: tuple[Look, ...]

    @property
    def id(self) -> str:
        return re.sub(r"[^\w.-]+", "-", f"{self.dataset.name}.{self.agent.name}.{self.agent.model}")

    @property
    def trials_an_arm(self) -> int:
        return len(self.tasks) * self.repetitions


@dataclass(frozen=True)
class Choices:
    """What the operator picks for one run, beyond the spec's own keys."""

    arms: Sequence[str] = ()
    models: Sequence[str] = ()
    selectors: Sequence[str] = ()
    task_names: Sequence[str] = ()
    tasks: Sequence[Task] | None = None
    """Tasks that the caller has already found, in place of the spec's datasets."""
    held_out: str | None = None
    """The digest of the manifest that binds those tasks."""


@dataclass(frozen=True)
class Plan:
    project: Project
    variables: Variables
    spec: Spec
    source: Path | None
    arms: tuple[Arm, ...]
    studies: tuple[Study, ...]
    provider: Provider
    image_override: str | None
    skill_overridden: bool
    left_out: tuple[str, ...]
    """Variables that are set, and that only a treatment uses."""
    held_out: str | None

    @property
    def treatments(self) -> tuple[Arm, ...]:
        return tuple(arm for arm in self.arms if arm.role is Role.TREATMENT)

    @property
    def compared(self) -> tuple[Arm, ...]:
        """The arms that are compared with the control."""
        return self.arms[1:] if self.arms[0].id == CONTROL else ()

    @property
    def servers(self) -> tuple[Server, ...]:
        return max((arm.servers for arm in self.arms), key=len)

    @property
    def trials(self) -> int:
        return len(self.arms) * sum(study.trials_an_arm for study in self.studies)

    @property
    def trial_memory_mb(self) -> int:
        """The most that one trial's task and its own sidecars declare."""
        tasks = (task for study in self.studies for task in study.tasks)
        declared = (task.config.get("environment", {}).get("memory_mb") for task in tasks)
        sandbox = max([TRIAL_MEMORY_MB, *(memory for memory in declared if isinstance(memory, int))])
        sidecars = (server.sidecar for server in self.servers if server.sidecar)
        return sandbox + sum(sidecar.memory_mb for sidecar in sidecars if not sidecar.stateless)

    @property
    def spec_name(self) -> str | None:
        if self.source is None:
            return None
        inside = self.source.is_relative_to(self.project.root)
        return (self.source.relative_to(self.project.root) if inside else self.source).as_posix()


def make_plan(project: Project, spec: Spec, source: Path | None, choices: Choices) -> Plan:
    variables = Variables(project.root)
    image_variable, skill_variable = spec.treatment.variable("IMAGE"), spec.treatment.variable("EVAL_SKILL")
    names = _arm_names(spec, choices.arms, variables)
    with_servers, with_skills = {TREATMENT, SERVER_ONLY} & {*names}, {TREATMENT, SKILL_ONLY} & {*names}
    servers = treatment_servers(project, spec, source or "the command") if with_servers else ()
    skills = _skills(project, spec, variables.get(skill_variable)) if with_skills else ()
    arms = tuple(
        Arm(
            name,
            Role.CONTROL if name in (CONTROL, NOISE) else Role.TREATMENT,
            servers if name in with_servers else (),
            skills if name in with_skills else (),
        )
        for name in names
    )
    image = variables.get(image_variable) if with_servers else None
    if image and sum(server.sidecar is not None for server in servers) != 1:
        raise InputError(f"{image_variable} replaces the treatment's one sidecar, and it has not exactly one; unset it")
    unused = ((image_variable, with_servers), (skill_variable, with_skills))
    paired = sum(arm.role is Role.TREATMENT for arm in arms) if CONTROL in names else 0
    return Plan(
        project=project,
        variables=variables,
        spec=spec,
        source=source and source.resolve(),
        arms=arms,
        studies=_studies(project, spec, choices, variables, paired),
        provider=find_provider(spec.run.provider, variables),
        image_override=image,
        skill_overridden=bool(with_skills) and skill_variable in variables,
        left_out=tuple(name for name, users in unused if name in variables and not users),
        held_out=choices.held_out,
    )


def _arm_names(spec: Spec, asked: Sequence[str], variables: Variables) -> list[str]:
    known = [CONTROL, SERVER_ONLY, SKILL_ONLY, TREATMENT, NOISE]
    wanted = {name.casefold() for name in asked}
    for name in wanted - {*known}:
        raise InputError(f"no arm {name!r}{suggestion(name, known) or '; choose from ' + ', '.join(known)}")
    switch = spec.treatment.variable("ENABLED")
    if (enabled := variables.switch(switch)) is not None:
        arm = TREATMENT if enabled else CONTROL
        if wanted - {arm}:
            raise InputError(f"{switch}={int(enabled)} means the {arm} arm alone; unset it, or leave out --arm")
        wanted = {arm}
    if not wanted:
        wanted = {CONTROL, TREATMENT, *[SERVER_ONLY, SKILL_ONLY] * spec.treatment.ablate, *[NOISE] * spec.run.noise}
    if wanted & {SERVER_ONLY, SKILL_ONLY} and not (spec.treatment.mcp_config and spec.treatment.skills):
        raise InputError("an ablation needs a treatment with both servers and skills; run it whole")
    return [name for name in known if name in wanted]


def _skills(project: Project, spec: Spec, override: str | None) -> tuple[Skill, ...]:
    paths = [Path(override)] if override else [project.root / skill for skill in spec.treatment.skills]
    skills = tuple(Skill.at(path) for path in paths)
    for name, count in Counter(skill.name for skill in skills).items():
        if count > 1:
            raise InputError(f"two skills have the folder name {name!r}, so one would hide the other; rename one")
    return skills


def _studies(project: Project, spec: Spec, choices: Choices, variables: Variables, paired: int) -> tuple[Study, ...]:
    prices = load_prices(project.root / spec.run.prices) if spec.run.prices else {}
    exported = variables.get(spec.treatment.variable("MODEL"), "").split()
    models = choices.models or exported or spec.agent.model or [UNSET_MODEL]
    studies = []
    for (dataset, tasks), model in product(_tasks(project, spec, choices).items(), dict.fromkeys(models)):
        own = spec.dataset.get(dataset.name, DatasetSettings())
        repetitions = own.repetitions or spec.run.repetitions
        early = spec.run.early_stopping if own.early_stopping is None else own.early_stopping
        looks = plan_looks(len(tasks), repetitions, paired) if early and paired else ()
        order = random.Random(spec.run.seed).sample(sorted(tasks, key=lambda task: task.name), len(tasks))
        price = prices.get(model) or prices.get(model_id(model))
        if price is None and (spec.limits.trial_usd or spec.limits.run_usd) and model != UNSET_MODEL:
            raise InputError(
                f'a cap on money cannot bind, as {model} has no price; give [models."{model}"] in --prices'
            )
        for name in dict.fromkeys(spec.agent.name or [default_agent(model)]):
            agent = _agent(spec, name, model, variables)
            studies.append(Study(dataset, tuple(order), agent, price, repetitions, looks))
    for name, count in Counter(study.id for study in studies).items():
        if count > 1:
            raise InputError(f"two experiments would both be named {name}; run them one after the other")
    return tuple(studies)


def _tasks(project: Project, spec: Spec, choices: Choices) -> dict[Dataset, list[Task]]:
    if choices.tasks is not None:
        found = list(choices.tasks)
    elif choices.selectors:
        found = select(project, choices.selectors)
    elif spec.run.datasets:
        found = [task for name in dict.fromkeys(spec.run.datasets) for task in select(project, dataset=name)]
    else:
        found = select(project)
    found = named(found, choices.task_names)
    if not found:
        raise InputError(f"no task to run in {project.tasks_dir}; add one with liftbench new, or name a --dataset")
    by_dataset: dict[Dataset, list[Task]] = {}
    for task in found:
        by_dataset.setdefault(task.dataset, []).append(task)
    return by_dataset


def _agent(spec: Spec, name: str, model: str, variables: Variables) -> AgentChoice:
    suffix = binary_variable(name)
    binary = suffix and variables.get(spec.treatment.variable(f"EVAL_{suffix}"))
    settings = spec.agent
    return AgentChoice(
        name, model, settings.reasoning_effort, settings.kwargs, settings.env, Path(binary) if binary else None
    )
