"""Runs single Harbor trials on one provider, each behind its own door to the gateway."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Protocol, Self

from harbor.environments.base import BaseEnvironment
from harbor.models.trial.config import EnvironmentConfig, TaskConfig, TrialConfig
from harbor.models.trial.result import TrialResult
from harbor.trial.hooks import TrialEvent, TrialHookEvent
from harbor.trial.trial import Trial

from liftbench.agent.setup import LOCAL_MODEL
from liftbench.datasets.content import Files, write_files
from liftbench.project import Project, Sidecar
from liftbench.records import Limits, Price, Readiness, Usage
from liftbench.records.case import WORKSPACE
from liftbench.run.cases.watch import Watch, Watcher
from liftbench.run.concurrency import cores
from liftbench.runtime.credentials import ModelEndpoint, model_endpoint
from liftbench.runtime.mcp.servers import Server
from liftbench.runtime.providers import Provider, Service, Source
from liftbench.runtime.wiring import WIRING, Door, Wiring
from liftbench.vocabulary import Limit, Wire

if TYPE_CHECKING:
    from liftbench.runtime.gateway import Gateway, Session


@dataclass(frozen=True)
class ModelAccess:
    name: str
    wire: Wire
    price: Price | None = None


@dataclass(frozen=True)
class Access:
    """What a trial's door opens to. It holds no model credential: each machine reads its own."""

    servers: tuple[Server, ...] = ()
    checker: Sidecar | None = None
    model: ModelAccess | None = None
    watch: Watch | None = None
    """Where a routing trial is stopped."""
    workspace: Files | None = None
    """What a case's `setup` made, which takes the place of its fixtures."""


NO_ACCESS = Access()


@dataclass(frozen=True)
class Seen:
    """What the gateway saw of a trial, and Harbor did not."""

    usage: Usage | None = None
    charged: Usage = field(default_factory=Usage)
    """What counts towards the caps, even where the usage is unknown."""
    limit: Limit | None = None
    fault: str | None = None
    fatal: bool = False
    """The fault, such as a rejected key, is one that no other trial can escape."""
    cut_short: bool = False
    """The run's cap, not the trial's own, ended it."""
    decision: tuple[str, ...] | None = None
    """What a routing trial had taken up when it was stopped."""

    @classmethod
    def of(cls, session: "Session", gateway: "Gateway") -> Self:
        cut_short = bool(session.fault and gateway.budget.reached)
        return cls(session.usage, session.charged, session.limit, session.fault, session.key_rejected, cut_short)


class Machines(Protocol):
    """Where a batch's trials run: this machine's harness, or a cluster of them."""

    concurrency: int

    async def check_servers(self, servers: Sequence[Server], task: Path) -> dict[str, Readiness]: ...

    async def probe(self, model: ModelAccess) -> None: ...

    async def run_trial(self, config: TrialConfig, access: Access) -> tuple[object, Seen]: ...


@dataclass
class Harness:
    project: Project
    provider: Provider
    locked_bases: Mapping[str, str]
    variables: Mapping[str, str] = field(default_factory=dict)
    concurrency: int = 1
    setup_concurrency: int | None = None
    proxy: str | None = None
    rebuild: bool = False
    keep_sandboxes: bool = False
    limits: Limits = field(default_factory=Limits)
    spent: Usage = field(default_factory=Usage)
    """What a resumed run has already used of its caps."""
    sources: dict[str, Source] = field(default_factory=dict)
    """The pinned image of each sidecar, by name. Any other runs as it is declared."""

    async def __aenter__(self) -> Self:
        # Harbor's warnings are in each trial's log; without a handler Python would also print them.
        logging.getLogger("harbor").addHandler(logging.NullHandler())
        # On a full disk it would print a traceback for each line of those logs.
        logging.raiseExceptions = False
        self.wiring = Wiring(None, os.urandom(6).hex(), self.proxy, self.rebuild, self.keep_sandboxes)
        self._sandboxes = asyncio.Semaphore(self.concurrency)
        self._setups = asyncio.Semaphore(self.setup_concurrency or max(2, cores()))
        self._opening = asyncio.Lock()
        self._gateway: Gateway | None = None
        self._endpoints: dict[tuple[str, Wire], ModelEndpoint] = {}
        self._stack = AsyncExitStack()
        self.provider.sweep()
        self._stack.enter_context(self._wired(None))
        if not self.keep_sandboxes:
            self._stack.callback(self.provider.sweep, self.wiring.run_id)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    def environment(self, *, gateway: bool = False, **fields: Any) -> EnvironmentConfig:
        return self.provider.environment(self.locked_bases, gateway=gateway, **fields)

    async def gateway(self) -> "Gateway":
        """Started on first use, as most Oracle runs never need it."""
        from liftbench.runtime.gateway import Budget, Gateway

        async with self._opening:
            if self._gateway is None:
                budget = Budget(self.limits)
                budget.charge(self.spent)
                await self._stack.enter_async_context(self.provider.gateway_access())
                gateway = Gateway(self._start_sidecar, variables=self.variables, proxy=self.proxy, budget=budget)
                self._gateway = await self._stack.enter_async_context(gateway)
        return self._gateway

    async def endpoint(self, model: ModelAccess) -> ModelEndpoint:
        key = model.name, model.wire
        async with self._opening:
            if key not in self._endpoints and model.name == LOCAL_MODEL:
                from liftbench.runtime.local_model import serve

                self._endpoints[key] = await self._stack.enter_async_context(serve())
            elif key not in self._endpoints:
                self._endpoints[key] = model_endpoint(model.name, model.wire, self.variables)
        return self._endpoints[key]

    async def check_servers(self, servers: Sequence[Server], task: Path) -> dict[str, Readiness]:
        """Reach each server as an agent would, from inside a sandbox of that task."""
        from liftbench.runtime.mcp import readiness

        gateway = await self.gateway()
        checks = (readiness.check(server, gateway, partial(self._idle_sandbox, task)) for server in servers)
        return dict(zip((server.name for server in servers), await asyncio.gather(*checks), strict=True))

    async def probe(self, model: ModelAccess) -> None:
        await (await self.gateway()).probe(await self.endpoint(model))

    async def run_trial(self, config: TrialConfig, access: Access = NO_ACCESS) -> tuple[TrialResult, Seen]:
        """Raises when the trial cannot even begin. Harbor's clocks start only once it has its place."""
        async with self._sandboxes:
            if access == NO_ACCESS:
                return await self._run(config, None), Seen()
            gateway, watcher = await self.gateway(), Watcher(access.watch) if access.watch else None
            async with gateway.trial(
                config.trials_dir / config.trial_name,
                servers=access.servers,
                checker=access.checker,
                model=await self.endpoint(access.model) if access.model else None,
                price=access.model.price if access.model else None,
                observer=watcher.observe if watcher else None,
                gate=watcher.gate if watcher else None,
            ) as session:
                result = await self._run(config, session, access.workspace)
        return result, replace(Seen.of(session, gateway), decision=watcher.decision if watcher else None)

    async def _run(self, config: TrialConfig, session: "Session | None", workspace: Files | None = None) -> TrialResult:
        async with AsyncExitStack() as setting_up:
            await setting_up.enter_async_context(self._setups)

            async def agent_starts(_: TrialHookEvent) -> None:
                if workspace is not None:
                    await _furnish(trial.agent_environment, workspace)
                await setting_up.aclose()
                if session:
                    session.open_model()

            async def agent_ends(_: TrialHookEvent) -> None:
                if session:
                    session.close_model()

            with self._wired(session.door if session else None):
                trial = await Trial.create(config)
                trial.add_hook(TrialEvent.AGENT_START, agent_starts)
                trial.add_hook(TrialEvent.AGENT_END, agent_ends)
                return await trial.run()

    @asynccontextmanager
    async def _idle_sandbox(self, task: Path, door: Door, scratch: Path) -> AsyncIterator[BaseEnvironment]:
        config = TrialConfig(task=TaskConfig(path=task), trials_dir=scratch, environment=self.environment(gateway=True))
        with self._wired(door):
            sandbox = (await Trial.create(config)).agent_environment
            try:
                await sandbox.start(force_build=False)
                yield sandbox
            finally:
                await asyncio.shield(sandbox.stop(delete=True))

    @contextmanager
    def _wired(self, door: Door | None) -> Iterator[None]:
        token = WIRING.set(replace(self.wiring, door=door))
        try:
            yield
        finally:
            WIRING.reset(token)

    def _start_sidecar(self, name: str, sidecar: Sidecar) -> AbstractAsyncContextManager[Service]:
        declared = sidecar.image or self.project.root / (sidecar.build or Path())
        return self.provider.start_service(sidecar, self.sources.get(name, declared), self.locked_bases)


async def _furnish(sandbox: BaseEnvironment, files: Files) -> None:
    with TemporaryDirectory() as scratch:
        write_files(files, Path(scratch, "workspace"))
        await sandbox.empty_dirs([WORKSPACE])
        await sandbox.upload_dir(Path(scratch, "workspace"), WORKSPACE)
