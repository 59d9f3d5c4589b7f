"""Running sidecars: a stateless one is started once and shared, and any other is fresh for each trial."""

import asyncio
import contextvars
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from aiohttp import ClientSession

from liftbench.project import Sidecar
from liftbench.runtime.gateway.bodies import redact
from liftbench.runtime.gateway.upstream import socket_client
from liftbench.runtime.sandbox.provider import Service

type StartService = Callable[[str, Sidecar], AbstractAsyncContextManager[Service]]
"""Runs the sidecar of that name, which accepts connections when the block begins."""


class Instance:
    """One life of a sidecar. A task of its own holds it, so that it can outlast the trial that started it."""

    def __init__(self, name: str, sidecar: Sidecar, service: Service, http: ClientSession, stop: asyncio.Event) -> None:
        self.name = name
        self.http = http
        self._sidecar = sidecar
        self._service = service
        self._stop = stop
        self._fault: str | None = None

    @property
    def fault(self) -> str | None:
        """Why trials can no longer rely on this instance."""
        if self._fault is None and not self._stop.is_set() and not self._service.alive():
            logs = redact(self._service.logs().encode(errors="replace"), self._sidecar.env.values()).decode()
            last_words = " ".join(logs.split())[-200:]
            self.retire(f"died: {last_words}" if last_words else "died")
        return self._fault

    def retire(self, what_happened: str) -> None:
        self._fault = self._fault or f"the sidecar {self.name!r} {what_happened}"
        self.stop()

    def stop(self) -> None:
        self._stop.set()


class Sidecars:
    def __init__(self, start: StartService) -> None:
        self._start = start
        # A shared sidecar must not inherit the wiring of whichever trial first needed it.
        self._context = contextvars.copy_context()
        self._shared: dict[str, asyncio.Future[Instance]] = {}
        self._holders: dict[asyncio.Task[None], asyncio.Future[Instance]] = {}

    @asynccontextmanager
    async def use(self, name: str, sidecar: Sidecar) -> AsyncIterator[Instance]:
        if sidecar.stateless:
            key = f"{name} {sidecar.model_dump_json()}"
            started = self._shared.get(key)
            if started is None or (started.done() and (started.exception() or started.result().fault)):
                _, started = self._launch(name, sidecar)
                self._shared[key] = started
            yield await asyncio.shield(started)
            return
        holder, started = self._launch(name, sidecar)
        try:
            yield await asyncio.shield(started)
        finally:
            await self._end(holder, started)

    async def close(self) -> None:
        await asyncio.gather(*(self._end(holder, started) for holder, started in self._holders.items()))

    def _launch(self, name: str, sidecar: Sidecar) -> tuple[asyncio.Task[None], asyncio.Future[Instance]]:
        started: asyncio.Future[Instance] = asyncio.Future()
        holder = asyncio.create_task(self._hold(name, sidecar, started), context=self._context.copy())
        self._holders[holder] = started
        holder.add_done_callback(self._holders.pop)
        return holder, started

    async def _hold(self, name: str, sidecar: Sidecar, started: asyncio.Future[Instance]) -> None:
        stop = asyncio.Event()
        try:
            async with self._start(name, sidecar) as service, socket_client(service.socket) as http:
                started.set_result(Instance(name, sidecar, service, http, stop))
                await stop.wait()
        except Exception as error:
            if started.done():
                raise
            started.set_exception(error)

    @staticmethod
    async def _end(holder: asyncio.Task[None], started: asyncio.Future[Instance]) -> None:
        if not started.done():
            started.cancel()
            holder.cancel()
        elif not started.cancelled() and not started.exception():
            started.result().stop()
        await asyncio.wait([holder])
