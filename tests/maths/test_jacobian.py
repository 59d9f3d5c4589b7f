"""The verifiers accept what the real Jacobian server computes."""

import pytest
from tests.maths.dataset import FULL, task_input, verify
from tests.maths.jacobian_answers import ANSWERS
from tests.support.jacobian import blocking_jacobian


@pytest.fixture(scope="module")
def run():
    with blocking_jacobian() as call:

        def output(operation, **payload):
            reply = call("math.run", {"operation_id": operation, "payload": payload})
            assert not reply.is_error, reply.content
            return reply.structured_content["output"]

        yield output


@pytest.mark.parametrize("name", ANSWERS)
def test_jacobians_answer_earns_full_reward(name, run, tmp_path):
    result, evidence = ANSWERS[name](run, task_input(name))
    submission = {"result": result, "evidence": evidence, "scope": "instance", "claimed_assurance": "COMPUTED"}
    rewards, verdict = verify(name, submission, tmp_path)
    assert rewards == FULL, verdict
