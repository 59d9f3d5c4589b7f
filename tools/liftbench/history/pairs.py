"""Comparisons out of the store: a run's own, and any arm of one run against any arm of another."""

from sqlite3 import Connection

from liftbench.compare.comparison import compare
from liftbench.compare.model import Comparison
from liftbench.errors import InputError, suggestion
from liftbench.evidence.model import Evidence
from liftbench.history import queries
from liftbench.history.bundle import read_artifact
from liftbench.history.model import COMPARISON, EVIDENCE_SUFFIX, Pair
from liftbench.vocabulary import Role


def stored_comparison(database: Connection, run_id: str) -> Comparison:
    return read_artifact(Comparison, queries.artifact(database, run_id, COMPARISON), COMPARISON)


def compare_pair(database: Connection, pair: Pair) -> Comparison:
    return compare(
        _evidence(database, pair.control, pair.control_arm),
        _evidence(database, pair.treatment, pair.treatment_arm),
        vary=tuple(pair.vary.replace(",", " ").split()),
        common_tasks=pair.common_tasks,
    )


def _evidence(database: Connection, run_id: str, arm: str) -> Evidence:
    if queries.run(database, run_id).held_out:
        raise InputError(f"run {run_id} is held out, so its evidence is not here; compare its jobs where they ran")
    names = [artifact.name for artifact in queries.artifacts(database, run_id)]
    arms = [role.value for role in Role if role + EVIDENCE_SUFFIX in names]
    if not arms:
        raise InputError(f"run {run_id} has no evidence, as it failed or is unfinished; choose another run")
    if arm and arm not in arms:
        raise InputError(f"run {run_id} has no arm {arm!r}{suggestion(arm, arms) or f'; choose {arms[-1]}'}")
    name = (arm or arms[-1]) + EVIDENCE_SUFFIX
    return read_artifact(Evidence, queries.artifact(database, run_id, name), name)
