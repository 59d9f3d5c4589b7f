"""From a git diff to the least that must run, with the reason for each file."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import tomli

from liftbench.datasets.content import LITTER
from liftbench.datasets.discover import CONFIG_FOLDERS, SKILL_FOLDERS, datasets
from liftbench.datasets.task import CONFIG, MANIFEST, TEMPLATE, Dataset, Task, is_input, is_readme, reaches_further
from liftbench.errors import InputError
from liftbench.files import Model
from liftbench.project import SETTINGS_FILE, Project
from liftbench.words import counted

type Target = Literal["harbor-execution-check", "harbor-check", "harbor-oracle-task", "harbor-oracle"]
_SHOWN_REASONS = 5


class Need(NamedTuple):
    reason: str
    target: Target | None = None
    dataset: str | None = None
    task: str | None = None


class Change(Model):
    path: str
    reason: str


class Step(Model):
    target: Target
    """The Make target that does the same as `command`."""
    dataset: str | None
    tasks: tuple[str, ...]
    command: str
    changes: tuple[Change, ...]


class ChangePlan(Model):
    schema_version: Literal[1] = 1
    base: str
    steps: tuple[Step, ...]
    needs_nothing: tuple[Change, ...]
    matrix: dict[str, list[dict[str, str]]]
    """For `strategy.matrix` in GitHub Actions."""

    def render(self) -> str:
        changed = {change.path for step in self.steps for change in step.changes} | {c.path for c in self.needs_nothing}
        run = counted(len(self.steps), "step") if self.steps else "nothing"
        lines = [f"{counted(len(changed), 'file')} changed since {self.base[:12]}: {run} to run"]
        groups = [(f"{step.target}: {step.command}", step.changes) for step in self.steps]
        for title, changes in [*groups, ("needs nothing", self.needs_nothing)]:
            shown = [f"  {change.path}: {change.reason}" for change in changes[:_SHOWN_REASONS]]
            more = [f"  and {len(changes) - len(shown)} more"] * (len(changes) > len(shown))
            lines += ["", title, *shown, *more] if changes else []
        return "\n".join(lines)


def plan_changes(project: Project, ref: str, base_locks: Mapping[str, Path]) -> ChangePlan:
    """`base_locks` holds the lock file of each reference that the project declares as a locked base."""
    base = _fork_point(project, ref)
    rules = _Rules(project, base, base_locks)
    needs = [(path, need) for path in _changed_paths(project, base) for need in rules.needs(path)]
    whole = {need.dataset for _, need in needs if need.target == "harbor-oracle"}
    checks_all = any(need.target == "harbor-check" for _, need in needs)
    groups: dict[tuple[Target, str], list[tuple[str, Need]]] = {}
    for path, need in needs:
        if need.target is not None:
            wider: Target | None = (
                "harbor-oracle"
                if need.dataset in whole
                else "harbor-check"
                if checks_all and not need.dataset
                else None
            )
            groups.setdefault((wider or need.target, need.dataset or ""), []).append((path, need))
    ordered = sorted(groups, key=lambda key: (key[1], key[0]))
    steps = tuple(_step(target, dataset or None, groups[target, dataset]) for target, dataset in ordered)
    jobs = [{"name": f"{step.target} {step.dataset or ''}".strip(), "command": step.command} for step in steps]
    idle = tuple(Change(path=path, reason=need.reason) for path, need in needs if need.target is None)
    return ChangePlan(base=base, steps=steps, needs_nothing=idle, matrix={"include": jobs})


def _step(target: Target, dataset: str | None, needs: list[tuple[str, Need]]) -> Step:
    tasks = sorted({need.task for _, need in needs if need.task}) if target == "harbor-oracle-task" else []
    words = ["oracle", f"--dataset={dataset}"] if dataset else ["check"]
    words += [f"--tasks={','.join(tasks)}"] if tasks else ["--execution-only"] * (target == "harbor-execution-check")
    changes = tuple(Change(path=path, reason=why) for path, why in dict.fromkeys((p, n.reason) for p, n in needs))
    return Step(
        target=target, dataset=dataset, tasks=tuple(tasks), command=shlex.join(["liftbench", *words]), changes=changes
    )


def _fork_point(project: Project, ref: str) -> str:
    """Where this branch left `ref`, so that what others have since added to `ref` is not ours to prove."""
    commit = project.git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    if commit is None:
        shallow = project.git("rev-parse", "--is-shallow-repository")
        if shallow is None:
            raise InputError(
                f"{project.root}: not in a git repository, so it has no diff; run liftbench oracle --unproved"
            )
        fix = (
            "this clone is shallow, so fetch it first" if shallow.strip() == "true" else "name a branch, tag or commit"
        )
        raise InputError(f"git knows no commit {ref!r}; {fix}")
    # A shallow clone may lack the fork point. The ref itself then gives more changes, never fewer.
    return (project.git("merge-base", commit.strip(), "HEAD") or commit).strip()


def _changed_paths(project: Project, base: str) -> list[str]:
    """A rename counts as both of its names, and uncommitted and untracked files count too."""
    tracked = project.git("diff", "--name-only", "--no-renames", "--relative", "-z", base, "--")
    untracked = project.git("ls-files", "--others", "--exclude-standard", "-z")
    if tracked is None or untracked is None:
        raise InputError(f"git cannot compare {project.root} with {base}; see git status")
    return sorted(set((tracked + untracked).split("\0")) - {""})


@dataclass
class _Rules:
    project: Project
    base: str
    base_locks: Mapping[str, Path]
    _tasks: dict[Dataset, dict[str, Task]] = field(default_factory=dict)

    @cached_property
    def datasets(self) -> list[Dataset]:
        """The deepest first, so that a file belongs to the nearest."""
        return sorted(datasets(self.project), key=lambda dataset: -len(dataset.path.parts))

    def needs(self, name: str) -> list[Need]:
        path = self.project.root / name
        if any(LITTER.fullmatch(part) for part in name.split("/")):
            return [Need("editor litter")]
        if name == SETTINGS_FILE:
            return [Need("the project's settings", "harbor-execution-check"), *self.users_of(self.moved_bases())]
        if bases := {reference for reference, lock in self.base_locks.items() if lock == path}:
            return list(self.users_of(bases)) or [Need("the lock of a base that no task uses")]
        if path.is_relative_to(self.project.tasks_dir.resolve()):
            dataset = next((each for each in self.datasets if path.is_relative_to(each.path)), None)
            return self.in_dataset(dataset, path) if dataset else [self.beside_tasks(path)]
        if path.is_relative_to(self.project.snapshots_dir):
            return [Need("a lock", "harbor-check")]
        if name.startswith(tuple(f"{folder}/" for folder in SKILL_FOLDERS)):
            return [Need("a skill", "harbor-check")]
        if not is_readme(path.name) and (
            name.startswith(tuple(f"{f}/" for f in CONFIG_FOLDERS)) or name.endswith("mcp.json")
        ):
            return [Need("how jobs run, not what a task is", "harbor-execution-check")]
        return [Need("no task, spec or config")]

    def beside_tasks(self, path: Path) -> Need:
        if path.exists() or is_readme(path.name):
            return Need("part of no task")
        return Need("removed with its task, which a spec or lock may still name", "harbor-check")

    def in_dataset(self, dataset: Dataset, path: Path) -> list[Need]:
        first, *rest = path.relative_to(dataset.path).parts
        if dataset not in self._tasks:
            self._tasks[dataset] = {task.path.name: task for task in dataset.tasks}
        task = self._tasks[dataset].get(first)
        if is_readme(rest[0] if rest and (task or first == TEMPLATE) else first):
            return [Need("a README changes no result")]
        if first == TEMPLATE and task is None:
            return [Need("the template of every task in the dataset", "harbor-oracle", dataset.name)]
        if task is not None and task.compiled:
            return [Need("a file of cases", "harbor-check")]
        if task is not None:
            if rest and not (is_input(rest[0]) or dataset.template or reaches_further(task.written)):
                return [Need("beside the task, not part of it")]
            return [
                Need(
                    _ROLES.get(rest[0] if rest else "", "an input of the task"),
                    "harbor-oracle-task",
                    dataset.name,
                    task.name,
                )
            ]
        build = dataset.checker and dataset.checker.build
        if first == MANIFEST or (build and path.is_relative_to(build.resolve())):
            reason = "the dataset's manifest" if first == MANIFEST else "the dataset's checker"
            users = [Need(reason, "harbor-oracle-task", dataset.name, t.name) for t in dataset.tasks if t.needs_checker]
            return [Need(reason, "harbor-check"), *users]
        if any(task.compiled for task in dataset.tasks):
            return [Need("beside cases, which may use it", "harbor-check")]
        return [self.beside_tasks(path)]

    def moved_bases(self) -> set[str]:
        try:
            then = tomli.loads(
                (self.project.git("show", f"{self.base}:./{SETTINGS_FILE}") or "").removeprefix("\ufeff")
            )
        except tomli.TOMLDecodeError:
            then = {}
        return {reference for reference, _ in then.get("bases", {}).items() ^ self.project.settings.bases.items()}

    def users_of(self, references: set[str]) -> Iterator[Need]:
        for reference in sorted(references):
            for dataset in self.datasets:
                if any(task.uses_image(reference) for task in dataset.tasks):
                    yield Need(f"the locked base for {reference}", "harbor-oracle", dataset.name)


_ROLES = {
    "environment": "the task's environment",
    "tests": "the task's verifier",
    "solution": "the task's solution",
    "wrong": "a wrong answer to the task",
    "instruction.md": "the task's instruction",
    CONFIG: "the task's settings",
}
