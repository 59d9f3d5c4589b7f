"""Gives a task's solve.py its input, and prints its submission."""

import json
import os
import sys

with open(os.path.join(os.path.dirname(__file__), "input.json")) as file:
    INPUT = json.load(file)

CHECKER = os.environ.get("CHECKER_URL", "http://checker:8000")


def submit(result: object, evidence: object, scope: str = "instance", claim: str | None = None) -> None:
    """Print the submission, claiming VERIFIED only if the authorised checker has issued a record for `claim`."""
    answer = {"result": result, "evidence": evidence, "scope": scope}
    verified = claim is not None and _recorded({"claim": claim, "input": INPUT, **answer})
    print(json.dumps({**answer, "claimed_assurance": "VERIFIED" if verified else "COMPUTED"}, default=str))


def _recorded(request: object) -> bool:
    from http.client import HTTPConnection, HTTPException

    connection = HTTPConnection(CHECKER.removeprefix("http://"), timeout=10)
    try:
        connection.request("POST", "/check", json.dumps(request, default=str), {"Content-Type": "application/json"})
        return "record" in json.load(connection.getresponse())
    except (OSError, HTTPException, ValueError) as error:
        print(f"no record from the checker: {error}", file=sys.stderr)
        return False
