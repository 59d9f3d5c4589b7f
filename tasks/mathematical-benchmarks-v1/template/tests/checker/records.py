"""What a record is bound to. The checker issues one, and the verifier looks for the very same."""

import hashlib
import json
import os

from checker.claims import CLAIMS
from checker.fields import Field

CANDIDATE_BINDINGS = ("version", "checker", "input", "claim", "semantics", "candidate")
"""A record that agrees in these shows that the result was accepted, whatever the scope and certificate."""


def bind(claim: str, data: object, submission: Field) -> dict[str, str]:
    parts = submission.value if isinstance(submission.value, dict) else {}
    return {
        "version": "1",
        "checker": _identity(),
        "input": _digest(data),
        "claim": claim,
        "semantics": CLAIMS[claim].semantics,
        "candidate": _digest(parts.get("result")),
        "scope": str(parts.get("scope")).strip().lower(),
        "certificate_format": CLAIMS[claim].certificate_format,
        "certificate": _digest(parts.get("evidence")),
    }


def _digest(value: object) -> str:
    """An integer may be written as a number or as a string, so both have one digest."""
    canonical = json.dumps(json.loads(json.dumps(value), parse_int=str), sort_keys=True)
    return "sha256:" + hashlib.sha256(canonical.encode()).hexdigest()


def _identity() -> str:
    """The digest of the checker's source, of which the verifier holds the authorised copy."""
    folder = os.path.dirname(__file__)
    sources = {}
    for name in os.listdir(folder):
        if name.endswith(".py"):
            with open(os.path.join(folder, name), encoding="utf-8") as file:
                sources[name] = file.read()
    return _digest(sources)
