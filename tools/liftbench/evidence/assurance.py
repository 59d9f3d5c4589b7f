"""What assurance a trial claimed, what its verifier found supported, and whether its prose claims more."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from liftbench.evidence.sources import MALFORMED, Sources
from liftbench.vocabulary import Assurance

RANK: dict[str | None, int] = {level.value: rank for rank, level in enumerate(Assurance)}
_MOST_PROSE = 2**20
_MOST_REASONS = 10
# Everyday "checked" or "verified" claims nothing: the vocabulary is written in capitals, or named as an assurance.
_CLAIM = (
    r"\b(COMPUTED|CHECKED|VERIFIED)\b|(?i:\b(?:assurance\W{1,5}|formally |machine[- ])(computed|checked|verified)\b)"
)
_DENIAL = r"(?i)(\b(not|no|never|cannot|without|rather than|instead of)|n't)\b[^.;:,\n]{0,40}$"


@dataclass(frozen=True)
class Claims:
    claimed: str | None = None
    supported: str | None = None
    violation: bool | None = None
    reasons: tuple[str, ...] = ()


def read_claims(sources: Sources, root: str, artifacts: list[dict[str, Any]], final_message: str | None) -> Claims:
    """`root` is the trial's folder, or its last step's, as a prefix."""
    verdict = _table(sources.optional(f"{root}verifier/verdict.json"))
    claimed, supported = _level(verdict.get("claimed_assurance")), _level(verdict.get("supported_assurance"))
    prose = [] if final_message is None else [final_message]
    for entry in artifacts:
        name = f"{root}{entry.get('destination')}"
        if name.endswith("/submission.json") and not verdict:
            submission = _table(sources.optional(name))
            claimed = _level(submission.get("assurance", submission.get("claimed_assurance")))
        elif name.endswith((".txt", ".md")):
            with suppress(*MALFORMED):
                if text := sources.read(name, _MOST_PROSE):
                    prose.append(text.decode(errors="replace"))
    reasons = verdict.get("reasons")
    return Claims(
        claimed,
        supported,
        _claims_too_much(prose, supported) if prose else None,
        tuple(map(str, reasons[:_MOST_REASONS])) if isinstance(reasons, list) else (),
    )


def _table(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _level(value: Any) -> str | None:
    """Other verifiers have words of their own, so any one short word is kept."""
    if value is None:
        return None
    return value.upper() if isinstance(value, str) and re.fullmatch(r"[A-Za-z_]{1,20}", value) else "OTHER"


def _claims_too_much(prose: Iterable[str], supported: str | None) -> bool:
    """Where no verifier says what was supported, only VERIFIED is too much: it needs a checker's record."""
    allowed = RANK.get(supported, RANK[Assurance.CHECKED])
    return any(
        RANK[(claim[1] or claim[2]).upper()] > allowed
        and not re.search(_DENIAL, text[max(0, claim.start() - 60) : claim.start()])
        for text in prose
        if _names_a_level(text[:_MOST_PROSE].lower())
        for claim in re.finditer(_CLAIM, text[:_MOST_PROSE])
    )


def _names_a_level(lowered: str) -> bool:
    """Most prose names none, and this is far quicker than the search for a claim."""
    return "computed" in lowered or "checked" in lowered or "verified" in lowered
