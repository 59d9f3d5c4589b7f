"""The scheduler's slots as real trials in job folders, where a trial is finished once it has its record."""

import os
import shutil
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from liftbench.agent.setup import wire
from liftbench.errors import InfrastructureError
from liftbench.evidence.trial import read_trial
from liftbench.files import write_model
from liftbench.project import cache_dir
from liftbench.records import FAILED_ATTEMPTS, GATEWAY_RECORD, TRIAL_RECORD, TrialRecord, Usage
from liftbench.records.exchanges import ModelExchange, read_exchanges
from liftbench.records.grading import GRADING_RECORD, NOT_GRADED
from liftbench.run.batch.schedule import Attempt, Slot
from liftbench.run.cases.grader import read_grading
from liftbench.run.cases.trials import CaseTrials
from liftbench.run.harness import Access, Machines, ModelAccess, Seen
from liftbench.run.jobs import JobFolder
from liftbench.run.planning.plan import Plan
from liftbench.run.planning.study import Study

UNFINISHED = ".unfinished"
UNPAIRED = ".unpaired"
LEAST_FREE_BYTES = 32 * 2**20


def model_access(study: Study) -> ModelAccess | None:
    spoken = wire(study.agent.name, study.agent.model)
    return ModelAccess(study.agent.model, spoken, study.price) if spoken else None


@dataclass
class JobTrials:
    plan: Plan
    jobs: Mapping[tuple[str, str], JobFolder]
    """By study and arm."""
    machines: Machines
    cases: CaseTrials
    _ended: dict[Slot, tuple[Seen, float]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._models = {study.id: model_access(study) for study in self.plan.studies}
        self._studies = {study.id: study for study in self.plan.studies}
        self._arms = {(study.id, arm.id): arm for study, arm in self.plan.jobs}
        self._cases = {(study.id, task.name): task.compiled for study in self.plan.studies for task in study.tasks}
        self._checkers = {
            (study.id, task.name): study.dataset.checker
            for study in self.plan.studies
            for task in study.tasks
            if task.needs_checker
        }

    def path(self, slot: Slot) -> Path:
        return self.jobs[slot.study, slot.arm].trial_path(slot.task, slot.repetition)

    async def run(self, slot: Slot, attempt: int) -> None:
        folder, started = self.path(slot), time.monotonic()
        arm, case = self._arms[slot.study, slot.arm], self._cases[slot.study, slot.task]
        if case and folder.exists() and _lacks_only_its_grade(folder):
            # The agent's work is paid for and whole, so only its grade is tried again.
            self._ended[slot] = Seen(), 0.0
            return
        if folder.exists():
            _set_aside(folder, FAILED_ATTEMPTS)
        _need_room(folder.parent)
        config = self.jobs[slot.study, slot.arm].trial_config(slot.task, slot.repetition)
        access = Access(arm.servers, self._checkers.get((slot.study, slot.task)), self._models[slot.study])
        try:
            if case:
                seen = await self.cases.run(case, arm, config, access)
            else:
                _, seen = await self.machines.run_trial(config, access)
        except Exception as error:
            seen = Seen(fault=f"it could not run: {str(error) or repr(error)}")
        # On a full disk a lost submission looks like one that was never written, so such a trial is left unfinished.
        _need_room(folder.parent)
        record = TrialRecord(
            task=slot.task,
            repetition=slot.repetition,
            attempt=attempt,
            fault=seen.fault,
            limit=seen.limit,
            usage=seen.usage,
            case=case is not None,
            decision=seen.decision,
        )
        write_model(folder / TRIAL_RECORD, record)
        _stop_if_fatal(seen)
        self._ended[slot] = seen, time.monotonic() - started

    async def score(self, slot: Slot) -> Attempt:
        seen, seconds = self._ended.pop(slot)
        judged = Seen()
        if case := self._cases[slot.study, slot.task]:
            judged = await self.cases.grade(case, self.path(slot), self._studies[slot.study].agent.model)
            _stop_if_fatal(judged)
        trial = read_trial(self.path(slot), self.plan.spec.run.metric)
        charged, cut_short = seen.charged + judged.charged, seen.cut_short or judged.cut_short
        return Attempt(trial.score, trial.cause, trial.fault is not None, seconds, charged, cut_short)

    def earlier(self) -> dict[Slot, Attempt]:
        """The results that the folders already hold. What has none is kept aside, to be run again."""
        for job in self.jobs.values():
            for parked in job.path.glob(f"{UNPAIRED}/*"):
                parked.rename(job.path / parked.name)
        found = {}
        for slot in self._slots():
            if (folder := self.path(slot)).exists():
                if not (folder / TRIAL_RECORD).exists():
                    _set_aside(folder, UNFINISHED)
                elif (trial := read_trial(folder, self.plan.spec.run.metric)).fault is None:
                    found[slot] = Attempt(trial.score, trial.cause)
        return found

    def balance(self, finished: dict[Slot, Attempt]) -> None:
        """Take a trial that the run's cap cut short out of its job, and park its partners until a resume."""
        blocks = defaultdict[tuple[str, str, int], list[Slot]](list)
        for slot in finished:
            blocks[slot.study, slot.task, slot.repetition].append(slot)
        for block in blocks.values():
            if any(finished[slot].cut_short for slot in block):
                for slot in block:
                    folder = self.path(slot)
                    if finished.pop(slot).cut_short and not _lacks_only_its_grade(folder):
                        _set_aside(folder, UNFINISHED)
                    else:
                        (folder.parent / UNPAIRED).mkdir(exist_ok=True)
                        folder.rename(folder.parent / UNPAIRED / folder.name)

    def _slots(self) -> Iterator[Slot]:
        for study, arm in self.plan.jobs:
            for task in study.tasks_in(arm):
                yield from (Slot(study.id, arm.id, task.name, n + 1) for n in range(study.repetitions))


def earlier_spending(job: Path) -> Iterator[Usage]:
    """What each attempt in a job's folder used, finished or not, and what its judge did."""
    for record in (*job.glob(f"*/{GATEWAY_RECORD}"), *job.glob(f".*/*/{GATEWAY_RECORD}")):
        exchanges = read_exchanges(record)[1] if record.stat().st_size else []
        replies = (each.usage or each.estimate for each in exchanges if isinstance(each, ModelExchange))
        yield sum(filter(None, replies), Usage())
    for record in (*job.glob(f"*/{GRADING_RECORD}"), *job.glob(f".*/*/{GRADING_RECORD}")):
        if grading := read_grading(record.parents[1]):
            yield grading.spent


def _lacks_only_its_grade(trial: Path) -> bool:
    return (read_trial(trial).fault or "").startswith(NOT_GRADED)


def _stop_if_fatal(seen: Seen) -> None:
    if seen.fatal:
        raise InfrastructureError(f"{seen.fault}; the run stopped, and --resume continues it")


def _set_aside(trial: Path, place: str) -> None:
    (trial.parent / place).mkdir(exist_ok=True)
    trial.rename(trial.parent / place / f"{trial.name}.{os.urandom(4).hex()}")


def _need_room(results: Path) -> None:
    for folder in (results, cache_dir()):
        if shutil.disk_usage(folder).free < LEAST_FREE_BYTES:
            raise InfrastructureError(f"{folder}: its disk is full; free some space, then add --resume")
