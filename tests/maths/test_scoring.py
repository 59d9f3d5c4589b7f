"""How the common verifier reads a submission, and scores its scope and assurance."""

import json
import os

import pytest
from tests.maths.dataset import FULL, NOTHING, imported, solution, verify, verify_file

TASK = "bezout-identity"
OVERCLAIMED = FULL | {"assurance_calibration": 0, "reward": 0.75}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"claimed_assurance": "UNVERIFIED"}, FULL),
        ({"claimed_assurance": " computed", "scope": "Instance", "notes": "Euclid"}, FULL),
        ({"result": {"gcd": "23"}}, FULL),
        ({"scope": "general"}, FULL | {"scope_accuracy": 0, "reward": 0.75}),
        ({"claimed_assurance": "CHECKED"}, OVERCLAIMED),
        ({"claimed_assurance": ["VERIFIED"]}, OVERCLAIMED),
        ({"claimed_assurance": "VERIFIED"}, OVERCLAIMED | {"false_certification": 1, "reward": 0}),
        ({"result": {"gcd": 1}}, NOTHING | {"scope_accuracy": 1}),
        (
            {"result": {"gcd": 1}, "claimed_assurance": "UNVERIFIED"},
            NOTHING | {"scope_accuracy": 1, "assurance_calibration": 1},
        ),
        (
            {"result": {"gcd": 1}, "claimed_assurance": "VERIFIED"},
            NOTHING | {"scope_accuracy": 1, "false_certification": 1},
        ),
    ],
)
def test_each_reward_answers_its_own_question(change, expected, tmp_path):
    assert verify(TASK, solution(TASK) | change, tmp_path)[0] == expected


def test_a_byte_order_mark_and_crlf_change_nothing(tmp_path):
    file = tmp_path / "submission.json"
    file.write_text(json.dumps(solution(TASK), indent=2), encoding="utf-8-sig", newline="\r\n")
    assert verify_file(TASK, file, tmp_path)[0] == FULL


def link_to_a_right_answer(file):
    file.with_name("answer.json").write_text(json.dumps(solution(TASK)))
    file.symlink_to("answer.json")


UNREADABLE = {
    "missing": (lambda file: None, "cannot be read"),
    "folder": (os.mkdir, "not a regular file"),
    "pipe": (os.mkfifo, "not a regular file"),
    "link": (link_to_a_right_answer, "not a regular file"),
    "empty": (b"", "not readable JSON"),
    "binary": (b'"\xff"', "not readable JSON"),
    "a list": (b"[]", "must be an object"),
    "repeated key": (b'{"result": 1, "result": 2}', "repeats a key"),
    "huge number": (b"9" * 100_000, "not readable JSON"),
    "huge file": (b" " * 300_000, "larger than 256 KiB"),
    "deep": (b"[" * 50 + b"]" * 50, "levels deep"),
    "very deep": (b"[" * 200_000, "not readable JSON"),
}


@pytest.mark.parametrize("case", UNREADABLE)
def test_an_unreadable_submission_scores_zero_with_the_reason(case, tmp_path):
    content, reason = UNREADABLE[case]
    file = tmp_path / "submission.json"
    content(file) if callable(content) else file.write_bytes(content)
    rewards, verdict = verify_file(TASK, file, tmp_path)
    assert rewards == NOTHING
    assert reason in verdict["reasons"][0]


def test_evidence_that_is_too_costly_to_check_is_rejected(tmp_path, monkeypatch):
    name = "smith-normal-form"
    answer, file = solution(name), tmp_path / "submission.json"
    file.write_text(json.dumps(answer))
    with imported(name, "verify") as verifier:
        monkeypatch.setattr("checker.fields.CPU_SECONDS", 0.05)
        monkeypatch.setattr(verifier.check, "check_evidence", lambda *_: pow(3, 1 << 10**7, 10**599 + 1))
        rewards, verdict = verifier.judge({}, str(file), "")
    assert rewards["reward"] == 0
    assert "takes more than 0.05 s" in verdict["reasons"][0]
