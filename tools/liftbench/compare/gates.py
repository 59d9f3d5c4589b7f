"""The gates that CI can ask of a comparison."""

from liftbench.compare.model import Comparison
from liftbench.compare.statistics import mean


def failed_gates(
    comparison: Comparison, fail_under: float | None = None, require_lift: float | None = None
) -> list[str]:
    """One line for each requested gate that fails. What was not observed never helps a gate to pass."""
    correctness = comparison.correctness
    if correctness is None:
        return [] if fail_under is None and require_lift is None else ["the comparison was refused"]
    if not correctness.tasks:
        return [] if fail_under is None and require_lift is None else ["no case grades an outcome"]
    failures = []
    scores = [trial.score for task in comparison.tasks for trial in task.treatment_trials]
    rate = mean(score or 0.0 for score in scores) or 0.0
    if fail_under is not None and rate < fail_under - 1e-12:
        unknown = f", counting {scores.count(None)} unknown as 0" if None in scores else ""
        failures.append(f"--fail-under {fail_under:g}: the treatment scored {rate:.3f}{unknown}")
    if require_lift is not None and correctness.interval[0] <= require_lift:
        failures.append(f"--require-lift {require_lift:g}: the lift may be as low as {correctness.interval[0]:+.3f}")
    return failures
