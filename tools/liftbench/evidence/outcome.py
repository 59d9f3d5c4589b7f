"""Decides whose result a trial is, the agent's or the infrastructure's, and what it scored."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from liftbench.errors import InputError, suggestion
from liftbench.vocabulary import Limit

type Rewards = Mapping[str, float | str]

EVIDENCE, SCOPE = "evidence_validity", "scope_accuracy"
CALIBRATION, FALSE_CERTIFICATION = "assurance_calibration", "false_certification"
STANDARD_KEYS = ("correctness", "reward", EVIDENCE, SCOPE, CALIBRATION, FALSE_CERTIFICATION)

NEVER_SUBMITTED = "wrote no submission"
INTERRUPTED = "interrupted"

AGENT_ERRORS: dict[str, Limit | None] = {
    "AgentTimeoutError": Limit.TIME,
    "MemoryLimitExceededError": Limit.MEMORY,
    "SandboxLikelyOutOfMemoryError": Limit.MEMORY,
    "BudgetExceededError": Limit.MONEY,
    "NonZeroAgentExitCodeError": None,
    "ContextWindowExceededError": None,
    "ContextLengthExceededError": None,
    "OutputTokenExceededError": None,
    "OutputLengthExceededError": None,
    "AgentSafetyRefusalError": None,
    "ContentPolicyViolationError": None,
}
"""Failures that are the agent's result once it has started, each with the cap that it stands for."""

# Since 0.26 an exception records whether it voids the reward. These are the ones that do in earlier jobs.
_VOIDS_THE_REWARD = (
    "api",
    "authentication",
    "badrequest",
    "cancelled",
    "connection",
    "environmentstart",
    "healthcheck",
    "internalserver",
    "notfound",
    "permissiondenied",
    "ratelimit",
    "reward",
    "sandbox",
    "serviceunavailable",
    "setup",
    "verifier",
)
_IMPLICIT_ARTIFACTS = "/logs/artifacts"


@dataclass(frozen=True)
class Ending:
    fault: str | None = None
    failure: str | None = None
    limit: Limit | None = None


def phases(result: dict[str, Any]) -> list[dict[str, Any]]:
    """The parts of a result that each ran the agent once: its steps, or itself."""
    return result.get("step_results") or [result]


def ending(result: dict[str, Any], rewards: Rewards, artifacts: list[dict[str, Any]], limit: Limit | None) -> Ending:
    """Classify a finished trial. `limit` is a cap that our own records show it to have reached."""
    declared = [entry for entry in artifacts if entry["source"] != _IMPLICIT_ARTIFACTS]
    lost = [entry for entry in declared if entry["status"] == "failed"]
    # Harbor records a file that was never written as it does one that it could not fetch. What tells them apart
    # is whether anything at all came out of that sandbox.
    reachable = any(entry["status"] != "failed" for entry in artifacts)
    unwritten = reachable and any(not entry.get("service") for entry in lost)
    failure = f"reached its cap on {limit}" if limit else None
    for part in [result, *(result.get("step_results") or ())]:
        if not (exception := part.get("exception_info")):
            continue
        kind = exception["exception_type"]
        started = part.get("agent_execution") or part.get("agent_result") or part.get("step_results") or rewards
        if kind == "CancelledError":
            return Ending(fault=INTERRUPTED)
        if started and kind in AGENT_ERRORS:
            failure, limit = failure or kind, limit or AGENT_ERRORS[kind]
        elif started and (limit or (rewards and not _voids_the_reward(exception))):
            failure = failure or kind
        elif kind == "RewardFileNotFoundError" and unwritten:
            failure = failure or NEVER_SUBMITTED
        else:
            message = " ".join(str(exception.get("exception_message") or "").split())
            return Ending(fault=f"{kind}: {message}" if message else kind)
    starved = result.get("verifier_environment_mode") != "shared" and not any(rewards.values())
    if lost and starved and not unwritten and not failure:
        return Ending(fault=f"the verifier lacked an artifact that could not be collected: {lost[0]['source']}")
    return Ending(failure=failure or (NEVER_SUBMITTED if unwritten and starved and rewards else None), limit=limit)


def _voids_the_reward(exception: dict[str, Any]) -> bool:
    if not (exception.get("policy") or {}).get("has_valid_reward", True):
        return True
    kind = exception["exception_type"].lower()
    return kind == "timeout" or any(word in kind for word in _VOIDS_THE_REWARD)


def checked_rewards(recorded: dict[str, Any], written: Any) -> dict[str, float | str]:
    """Harbor's record of the rewards. It turns `true` into 1 and NaN into null, which the verifier's file shows."""
    rewards: dict[str, float | str] = {}
    for key, value in recorded.items():
        original = written.get(key, value) if isinstance(written, dict) else value
        if isinstance(original, bool) or (value is None and not _is_fraction(original)):
            value = original
        if _is_fraction(value):
            rewards[key] = float(value)
        else:
            rewards[key] = str(value) if isinstance(value, float) else json.dumps(value)[:40]
    return rewards


def _is_fraction(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value <= 1


def default_metric(keys: Collection[str]) -> str | None:
    """`correctness`, else `reward`, else the only key."""
    for key in ("correctness", "reward"):
        if key in keys:
            return key
    return next(iter(keys)) if len(keys) == 1 else None


def named_metric(name: str, keys: Collection[str]) -> str:
    """A key that the user named, which some trial must have unless none has any."""
    if keys and name not in keys:
        known = suggestion(name, keys) or f"; choose from {', '.join(sorted(keys))}"
        raise InputError(f"--metric {name}: no trial has that reward key{known}")
    return name


def score(rewards: Rewards, fault: str | None, failure: str | None, key: str | None) -> tuple[float | None, str | None]:
    """A trial's score under one reward key, or else why it has none."""
    if fault is not None:
        return None, fault
    if not rewards:
        return (0.0, None) if failure else (None, "the verifier gave no reward")
    value = rewards.get(key) if key else None
    if isinstance(value, float):
        return value, None
    if value is not None:
        return None, f"the reward {key!r} is {value}, not a number from 0 to 1"
    return None, f"no reward {key!r}" if key else "several reward keys; name one with --metric"
