"""Each agent's own account of a trial, read into one form."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from liftbench.evidence.sources import MALFORMED, Sources
from liftbench.evidence.traces import atif, claude_code, codex
from liftbench.evidence.traces.trace import Trace

READERS: tuple[Callable[[Sources, str], Trace | None], ...] = (codex.read, claude_code.read, atif.read)
"""Best first: an agent's own event stream says more than the trajectory that Harbor derives from it."""


def read_trace(sources: Sources, folders: Sequence[str]) -> Trace | None:
    """The trace of a trial whose agent logged to these folders, one for each step."""
    traces = [_read_one(sources, folder) for folder in folders]
    found = [trace for trace in traces if trace is not None]
    if not found:
        return None
    whole = found[0]
    for trace in found[1:]:
        whole.extend(trace)
    whole.countable &= len(found) == len(traces)
    return whole


def _read_one(sources: Sources, folder: str) -> Trace | None:
    for reader in READERS:
        with suppress(*MALFORMED):
            if trace := reader(sources, folder):
                return trace
    return None
