"""What an operator declares of a finished job: which one is meant, and whether it is what they say."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from liftbench.errors import InputError, Refused
from liftbench.evidence.job import Declaration, is_job, read_record, read_summary
from liftbench.evidence.sources import MALFORMED, Sources
from liftbench.files import read_json, read_text
from liftbench.project import Project
from liftbench.records import Condition, JobRecord, RoutingRules
from liftbench.records.runtime_snapshot import check_snapshot, read_snapshot
from liftbench.run.planning.skill import Skill
from liftbench.run.planning.spec import load_spec
from liftbench.vocabulary import Role


@dataclass(frozen=True)
class _Job:
    folder: Path
    record: JobRecord | None
    arm: dict[str, str]

    @classmethod
    def read(cls, folder: Path) -> "_Job":
        sources = Sources(folder)
        try:
            arm = _arm(sources.table("config.json") or {})
        except MALFORMED:
            arm = _arm({})
        return cls(folder, read_record(sources), arm)

    @property
    def condition(self) -> Condition:
        """A job from elsewhere is a treatment if it has a server or a skill."""
        if self.record:
            return self.record.condition
        role = Role.TREATMENT if self.arm["servers"] or self.arm["skills"] else Role.CONTROL
        return Condition(id=role, role=role)

    @property
    def started(self) -> datetime:
        try:
            moment = datetime.fromisoformat(read_summary(Sources(self.folder))["started_at"])
        except MALFORMED:
            return datetime.min.replace(tzinfo=UTC)
        return moment.astimezone(UTC)


@dataclass(frozen=True)
class _JobFile:
    """A spec, or a Harbor job config."""

    path: Path
    harbor: dict[str, str] | None = None
    rules: dict[str, RoutingRules] = field(default_factory=dict)
    skills: tuple[Path, ...] = ()

    @classmethod
    def read(cls, path: Path) -> "_JobFile":
        project = Project.find(path.parent)
        root = project.root if project.declared else Path.cwd()
        if path.suffix.lower() == ".toml":
            spec = load_spec(path)
            rules = {
                name: RoutingRules(discovery_tools=server.discovery_tools, success=server.success)
                for name, server in spec.servers.items()
            }
            return cls(path, rules=rules, skills=tuple(root / skill for skill in spec.treatment.skills))
        config = read_json(path) if path.suffix.lower() == ".json" else _read_yaml(path)
        try:
            skills = tuple(root / skill for agent in config["agents"] for skill in agent.get("skills") or ())
            return cls(path, _arm(config), skills=skills)
        except MALFORMED as error:
            raise InputError(f"{path}: neither a spec nor a Harbor job config with 'agents'; name one") from error

    def mismatches(self, job: _Job) -> Iterator[str]:
        if self.harbor is not None:
            for key, value in self.harbor.items():
                # A config may leave the agent and the model to the command line, but adds nothing unless it says so.
                if value != job.arm[key] and (value or key in ("servers", "skills")):
                    yield f"{self.path} declares {key} {value or 'none'}, but the job has {job.arm[key] or 'none'}"
        elif (
            job.record
            and job.record.spec
            and not self.path.resolve().as_posix().endswith("/" + job.record.spec.lstrip("/"))
        ):
            # Another spec still describes the job if it declares the very skill that replaced the first one's.
            replaced = {skill.digest for skill in job.record.skills if skill.override}
            if not replaced or not replaced <= self.skill_digests():
                yield f"the job was run from {job.record.spec}, not from {self.path}"

    def skill_digests(self) -> set[str]:
        return {Skill.at(skill).digest for skill in self.skills if skill.exists()}


def _read_yaml(path: Path) -> Any:
    import yaml

    try:
        return yaml.safe_load(read_text(path))
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path}: not valid YAML: {' '.join(str(error).split())}; correct it there") from error


def _arm(config: dict[str, Any]) -> dict[str, str]:
    agents = config.get("agents") or ()
    found = {
        "agent": [agent.get("name") or agent.get("import_path") for agent in agents],
        "model": [agent.get("model_name") for agent in agents],
        "servers": [server["name"] for agent in agents for server in agent.get("mcp_servers") or ()],
        "skills": [Path(skill).name for agent in agents for skill in agent.get("skills") or ()],
    }
    return {key: ", ".join(sorted(filter(None, names))) for key, names in found.items()}


def rules_only(spec: Path, *arms: Path) -> Declaration:
    """A spec's rules for reading calls, for jobs that did not record any."""
    if not any(arm.is_dir() and read_record(Sources(arm)) is None for arm in arms):
        raise InputError("--spec: both arms already hold the rules that their calls were counted by; drop it")
    return Declaration(rules=_JobFile.read(spec).rules)


def declare(results: Path, condition: str, job_file: Path | None, snapshot: Path | None) -> tuple[Path, Declaration]:
    """The job that is meant, with what was declared of it and each way in which that is untrue."""
    described = _JobFile.read(job_file) if job_file else None
    job = _Job.read(results) if is_job(results) else _latest(results, condition, described)
    mismatches = list(described.mismatches(job)) if described else []
    if job.record and not _is(job, condition):
        mismatches.append(f"the job's condition is {job.condition.id}, not {condition}")
    overridden = job.record is not None and any(skill.override for skill in job.record.skills)
    skills = described.skill_digests() if described and overridden else set()
    role = Role.CONTROL if condition.lower().startswith(Role.CONTROL) else Role.TREATMENT
    stated = Condition(id=condition, role=role)
    if snapshot is not None and job.record:
        try:
            listed = check_snapshot(snapshot, job.record).get("skills")
            skills |= set(map(str, listed.values())) if isinstance(listed, dict) else set()
        except Refused as refusal:
            mismatches += [line.removeprefix("REFUSED").strip() for line in str(refusal).splitlines()]
    elif snapshot is not None:
        mismatches += _foreign_snapshot_mismatches(snapshot, job, stated)
    checked = [name for name, given in (("job declaration", job_file), ("runtime snapshot", snapshot)) if given]
    return job.folder, Declaration(
        condition=stated,
        rules=described.rules if described else {},
        skills=skills,
        validations=() if mismatches else tuple(f"{name} matched" for name in checked),
        mismatches=tuple(mismatches),
    )


def _foreign_snapshot_mismatches(path: Path, job: _Job, condition: Condition) -> Iterator[str]:
    stated, lock = read_snapshot(path), Sources(job.folder).optional("lock.json")
    harbor = (lock.get("harbor") or {}).get("version") if isinstance(lock, dict) else None
    for key, claim, fact in (
        ("harbor_version", stated["harbor_version"], harbor),
        ("model", stated["model"], job.arm["model"]),
        ("condition.role", stated["condition"].get("role"), condition.role.value),
    ):
        if fact and claim != fact:
            yield f"{path}: {key} is {claim!r}, but the job has {fact!r}; set it to that"


def _is(job: _Job, condition: str) -> bool:
    return condition.lower() in (job.condition.id.lower(), job.condition.role)


def _latest(root: Path, condition: str, described: _JobFile | None) -> _Job:
    if not root.is_dir():
        raise InputError(f"{root}: no such folder; name a job's folder, or the folder that holds the jobs")
    jobs = [_Job.read(folder) for folder in _job_folders(root, depth=2)]
    if not jobs:
        raise InputError(f"{root}: holds no Harbor job; name a job's folder, or the folder that holds the jobs")
    fitting = [job for job in jobs if _is(job, condition) and not (described and any(described.mismatches(job)))]
    if not fitting:
        wanted = f"condition {condition!r}" + (f" and matches {described.path}" if described else "")
        known = ", ".join(sorted({job.condition.id for job in jobs}))
        raise InputError(f"{root}: no job has {wanted}; the conditions there are {known}")
    # An ablated arm has the role of a treatment too, so a job with the very id that was asked for comes first.
    return max(fitting, key=lambda job: (job.condition.id.lower() == condition.lower(), job.started, job.folder))


def _job_folders(root: Path, depth: int) -> Iterator[Path]:
    for folder in sorted(root.glob("[!._]*/")):
        if is_job(folder):
            yield folder
        elif depth > 1:
            yield from _job_folders(folder, depth - 1)
