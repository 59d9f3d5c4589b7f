"""The tasks of a comparison, as every format lists them."""

from collections.abc import Iterable
from statistics import fmean

from liftbench.compare.model import Comparison, TaskRow
from liftbench.evidence.model import Trial
from liftbench.vocabulary import Role


def change_of(control: float | None, treatment: float | None) -> float | None:
    """Rounded, so that equal means which were summed in different orders count as unchanged."""
    return None if control is None or treatment is None else round(treatment - control, 9) + 0.0


def by_gain(comparison: Comparison) -> list[TaskRow]:
    """The tasks that may be shown, the largest gain first and the unknown last."""

    def place(task: TaskRow) -> tuple[bool, float, str]:
        change = change_of(task.control, task.treatment)
        return change is None, -(change or 0), task.name

    return [] if comparison.held_out else sorted(comparison.tasks, key=place)


def arms_of(task: TaskRow) -> tuple[tuple[Role, float | None, tuple[Trial, ...]], ...]:
    return (Role.CONTROL, task.control, task.control_trials), (Role.TREATMENT, task.treatment, task.treatment_trials)


def mean_of(trials: Iterable[Trial], measure: str) -> float | None:
    values = [value for trial in trials if (value := getattr(trial, measure)) is not None]
    return fmean(values) if values else None
