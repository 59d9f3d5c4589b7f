"""Ending a command on the host together with all that it started."""

import os
import signal
from contextlib import suppress


def kill_group(leader: int) -> None:
    """Kill the process group that `leader` was started as, if any of it is left."""
    with suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)
