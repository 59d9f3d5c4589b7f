"""How a trial of a case was graded: the file in its folder from which evidence takes its score."""

from typing import Literal

from pydantic import Field

from liftbench.files import Model
from liftbench.records import Usage
from liftbench.vocabulary import Trigger

GRADING_RECORD = "liftbench/grading.json"
NOT_GRADED = "not graded"
"""How the cause begins when the agent's work is whole, and only its grade is missing."""
NO_JUDGE = "none"


class Check(Model):
    """What a program found."""

    name: str
    passed: bool
    reason: str = ""


class Ruling(Model):
    criterion: str
    met: bool
    reason: str


class ModelGrade(Model):
    """A model's opinion, never a person's or a program's."""

    points: float = Field(ge=0, le=100)
    passed: bool
    rulings: tuple[Ruling, ...]


class Marks(Model):
    """One aspect of a trial. The judge's grade decides where there is one."""

    checks: tuple[Check, ...] = ()
    grade: ModelGrade | None = None
    passed: bool | None = None

    @property
    def checks_passed(self) -> bool | None:
        return all(check.passed for check in self.checks) if self.checks else None


class CaseResult(Model):
    trigger: Trigger | None = None
    took_up: tuple[str, ...] = Field((), description="The skills and servers that a routing trial chose.")
    outcome: Marks = Field(default_factory=Marks)
    process: Marks = Field(default_factory=Marks)
    read_answer_key: bool = False


class Grading(Model):
    schema_version: Literal[1] = 1
    result: CaseResult = Field(default_factory=CaseResult)
    passed: bool | None = None
    unknown: str | None = Field(None, description="Why it neither passed nor failed.")
    judge: str | None = Field(None, description="The model and its instructions; absent for a case with no rubric.")
    spent: Usage = Field(default_factory=Usage, description="By every judge that has graded this trial.")
