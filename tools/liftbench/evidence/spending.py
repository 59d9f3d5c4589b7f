"""What a trial spent: tokens, the agent's time, and money."""

import math
from contextlib import suppress
from datetime import datetime
from typing import Any

from liftbench.evidence.sources import MALFORMED
from liftbench.records import Usage


def spending(phases: list[dict[str, Any]], metered: Usage | None) -> tuple[int | None, float | None, float | None]:
    """Tokens, seconds and dollars. What the gateway metered beats what the agent told Harbor."""
    contexts = [phase.get("agent_result") or {} for phase in phases]
    if metered is not None:
        tokens, usd = _total([metered.input_tokens, metered.output_tokens]), _total([metered.usd])
    else:
        tokens = _total([context.get(key) for context in contexts for key in ("n_input_tokens", "n_output_tokens")])
        usd = _total([context.get("cost_usd") for context in contexts]) if all(map(_cost_is_whole, contexts)) else None
    seconds = _total([_seconds(phase.get("agent_execution")) for phase in phases])
    return None if tokens is None else int(tokens), seconds, usd


def _cost_is_whole(context: dict[str, Any]) -> bool:
    """Harbor prices only the turns in `model_usage`, which for Codex leaves out some that only a treatment has."""
    if not (models := context.get("model_usage")):
        return True
    priced = _total([usage.get("n_input_tokens") for usage in models.values()])
    return (priced or 0) >= (_total([context.get("n_input_tokens")]) or 0)


def _total(values: list[Any]) -> float | None:
    known = [value for value in values if type(value) in (int, float) and 0 <= value < 1e15]
    return round(math.fsum(known), 9) if known else None


def _seconds(timing: Any) -> float | None:
    with suppress(*MALFORMED):
        return (
            datetime.fromisoformat(timing["finished_at"]) - datetime.fromisoformat(timing["started_at"])
        ).total_seconds()
    return None
