"""Turns Ctrl-C and SIGTERM into a teardown that ends within a bound."""

import asyncio
import os
import signal
import threading
from collections.abc import Coroutine
from typing import Any

from liftbench.errors import Interrupted

TEARDOWN_SECONDS = 20
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run_interruptibly[T](work: Coroutine[Any, Any, T]) -> T:
    """Run to the end, or raise Interrupted. What a stuck teardown leaves is swept at the next start."""

    async def guarded() -> T:
        loop, task = asyncio.get_running_loop(), asyncio.ensure_future(work)
        received: list[signal.Signals] = []

        def insist() -> None:
            if task.cancel():
                loop.call_later(TEARDOWN_SECONDS, insist)

        def stop(number: signal.Signals) -> None:
            # Make passes on the signal that the terminal has already sent, so a second one is no reason to hurry.
            if not received:
                insist()
                last_resort = threading.Timer(6 * TEARDOWN_SECONDS, os._exit, [Interrupted.exit_code])
                last_resort.daemon = True
                last_resort.start()
            received.append(number)

        for number in _SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:
                loop.add_signal_handler(number, stop, number)
        try:
            return await task
        except BaseException:
            if received:
                raise Interrupted(f"interrupted by {received[0].name}") from None
            raise

    return asyncio.run(guarded())
