"""A real run, whole: whatever stops it, it leaves a transcript, a summary and a report of what finished."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from liftbench.compare.gates import failed_gates
from liftbench.errors import CheckFailed, InfrastructureError, Interrupted, LiftbenchError, Refused, as_failure
from liftbench.records import TRANSCRIPT
from liftbench.run.batch.conclusion import Finding, conclude, describe, export_jsonl
from liftbench.run.batch.experiment import Execution, Experiments
from liftbench.run.batch.folder import Batch
from liftbench.run.batch.interrupts import run_interruptibly
from liftbench.run.batch.transcript import Transcript
from liftbench.run.planning.preview import preview, render
from liftbench.run.planning.study import NOISE
from liftbench.vocabulary import Verdict

if TYPE_CHECKING:
    from liftbench.history.client import Uploader


@dataclass(frozen=True)
class Afterwards:
    """What is asked of a batch once it has ended."""

    fail_under: float | None = None
    require_lift: float | None = None
    jsonl: Path | None = None
    uploader: "Uploader | None" = None


def execute(batch: Batch, execution: Execution, afterwards: Afterwards, show: Callable[[str], None]) -> int:
    """Run the batch and return the exit code. Misuse raises instead, before anything is written."""
    experiments = Experiments(batch, execution)
    experiments.refuse_misuse()
    with batch.held():
        transcript = Transcript(batch.folder / TRANSCRIPT, batch.plan.project.results_dir, show)
        failures: list[LiftbenchError] = []

        def attempt(step: Callable[[], object]) -> None:
            try:
                step()
            except (Exception, KeyboardInterrupt) as error:
                failures.append(failure := as_failure(error))
                transcript.say(f"{'run stopped' if isinstance(failure, Interrupted) else 'run failed'}  {failure}")
                if not isinstance(error, LiftbenchError | KeyboardInterrupt):
                    transcript.record("".join(traceback.format_exception(error)))

        transcript.say(f"{render(preview(batch.plan))}\n\nrun start  {batch.id}")
        batch.begin(experiments.facts.git)
        attempt(lambda: run_interruptibly(experiments.run(transcript)))
        if reached := experiments.allowance.reached:
            transcript.say(f"run stopped  at {reached}")
        reason = str(failures[0]) if failures else reached and f"it reached {reached}"
        attempt(lambda: experiments.close_jobs(reason))
        findings: list[Finding] = []
        attempt(lambda: findings.extend(conclude(batch)))
        for line in describe(batch, findings) if experiments.finished else ():
            transcript.say(line)

        failures += _shortfalls(experiments, findings, transcript.say)
        failed = any(not isinstance(failure, Interrupted) for failure in failures)
        status = "failed" if failed else "stopped" if reason else "done"
        summaries = tuple(finding.experiment for finding in findings) or batch.summary.experiments
        attempt(lambda: batch.end(status, str(failures[0]) if failures else reason, summaries))
        unrun = "; --resume runs what is missing" * bool(status != "done" and experiments.finished)
        transcript.say(
            f"run done  {batch.id} {status}, {len(experiments.finished)} of {batch.plan.trials} trials{unrun}"
        )
        failures += _gate(afterwards, findings, failures, transcript.say)
        if jsonl := afterwards.jsonl:
            attempt(lambda: export_jsonl(jsonl, batch.summary))
        if uploader := afterwards.uploader:
            attempt(lambda: transcript.say(f"uploaded  {uploader.upload(batch.folder)}"))
        transcript.say(str(transcript.path))
    return max((failure.exit_code for failure in failures), default=0)


def _shortfalls(experiments: Experiments, findings: list[Finding], say: Callable[[str], None]) -> list[LiftbenchError]:
    found: list[LiftbenchError] = []
    if crashed := sum(attempt.score is None for attempt in experiments.finished.values()):
        found.append(InfrastructureError(f"{crashed} trial{'s' * (crashed > 1)} ended with no result"))
        say(f"run failed  {found[0]}")
    for finding in findings:
        if finding.experiment.error:
            found.append(InfrastructureError(finding.experiment.error))
        elif finding.experiment.verdict is Verdict.REFUSED:
            found.append(Refused(f"the comparison of {finding.experiment.id} was refused"))
    return found


def _gate(
    afterwards: Afterwards, findings: list[Finding], failures: list[LiftbenchError], say: Callable[[str], None]
) -> list[LiftbenchError]:
    """PASS or FAIL, once, for the whole run, and only where a gate was asked for."""
    if afterwards.fail_under is None and afterwards.require_lift is None:
        return []
    lines = ["the run did not end cleanly"] if failures else []
    for finding in findings:
        if finding.experiment.arm != NOISE and not finding.triggers:
            comparison = finding.comparison
            failed = failed_gates(comparison, afterwards.fail_under, afterwards.require_lift) if comparison else None
            lines += [f"{finding.experiment.id}: {line}" for line in (["not compared"] if failed is None else failed)]
    say(f"FAIL  {'; '.join(lines)}" if lines else "PASS")
    return [CheckFailed("a gate failed")] if lines else []
