"""What the shipped skill says is true of the real server, and gives no task away."""

import json
import re

import pytest
from tests.conftest import ROOT
from tests.support.jacobian import blocking_jacobian

from liftbench.agent.builtin.skills import DIALOGUE_FILE, parse_skill

FOLDER = ROOT / ".agents/skills/jacobian-math"
SKILL = parse_skill(str(FOLDER), (FOLDER / "SKILL.md").read_text(), (FOLDER / DIALOGUE_FILE).read_text())
RUN = "mcp__jacobian__math_run"
EXAMPLES = SKILL.examples([RUN, "shell"])


@pytest.fixture(scope="module")
def call():
    with blocking_jacobian() as call:
        yield call


def test_every_operation_that_it_names_exists(call):
    named = set(re.findall(r"`([a-z]+(?:\.[a-z_]+)+)`", SKILL.body)) - {"math.find", "math.run"}
    kinds = {name: call("math.find", {"operation_id": name}).structured_content["kind"] for name in named}
    assert set(kinds.values()) == {"operation"}, kinds


def test_every_worked_call_succeeds_with_the_result_shown(call):
    steps = [step for example in EXAMPLES for step in example.steps if step.tool == RUN]
    assert steps
    for step in steps:
        result = call("math.run", step.arguments)
        assert not result.is_error, step
        assert json.loads(step.result)["output"] == result.structured_content["output"]


def test_it_holds_no_starter_tasks_question_or_answer():
    words = set(re.findall(r"\w+", SKILL.body + SKILL.dialogue))
    tasks = [path.parent for path in (ROOT / "tasks/starter").glob("*/instruction.md")]
    assert len(tasks) >= 12
    for task in tasks:
        question = (task / "instruction.md").read_text().strip()
        assert question not in SKILL.dialogue
        assert not words & {(task / "tests/expected.txt").read_text().strip(), *re.findall(r"\d{3,}", question)}
