"""Writes one trial's exchanges, and shows each to the run's observer."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from liftbench.records.exchanges import Exchange, Header

type Observer = Callable[[Exchange], bool]
"""Sees each exchange before the agent does. Returning true ends the trial's access to the model."""
type Gate = Callable[[dict[str, Any]], bool]
"""Sees each request to the model before it is forwarded. Returning true ends that access, this request included."""

MAX_RECORD_BYTES = 32 * 2**20


class Recorder:
    def __init__(self, path: Path, header: Header, observer: Observer | None, gate: Gate | None = None) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path = path
        self._observer = observer
        self._gate = gate
        self._opened = time.monotonic()
        self._size = path.write_bytes(header.model_dump_json().encode() + b"\n")
        self.stopped = False
        self.fault: str | None = None

    @property
    def room(self) -> int:
        """How many characters of an argument or result to keep. An agent in a loop must not fill the disk."""
        return 16_384 if self._size < MAX_RECORD_BYTES else 512

    def now(self) -> float:
        return round(time.monotonic() - self._opened, 4)

    def asked(self, request: dict[str, Any]) -> None:
        if self._gate and self._gate(request):
            self.stopped = True

    def add(self, exchange: Exchange) -> None:
        exchange = exchange.model_copy(update={"seconds": round(self.now() - exchange.at, 4)})
        try:
            with self._path.open("ab") as file:
                self._size += file.write(exchange.model_dump_json(exclude_none=True).encode() + b"\n")
        except OSError as error:
            self.fault = f"the gateway could not write its record: {error.strerror}"
        if self._observer and self._observer(exchange):
            self.stopped = True
