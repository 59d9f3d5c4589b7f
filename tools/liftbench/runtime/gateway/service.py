"""A run's gateway: what its trials share, and the opening of each trial's door."""

import asyncio
import shutil
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import count
from pathlib import Path
from typing import Self

from aiohttp import web
from yarl import URL

from liftbench.project import Sidecar
from liftbench.records import GATEWAY_RECORD, Price
from liftbench.records.exchanges import Header
from liftbench.runtime.credentials import ModelEndpoint
from liftbench.runtime.gateway.budget import Budget, Meter
from liftbench.runtime.gateway.checker import CheckerRoute
from liftbench.runtime.gateway.mcp import McpRoute, launch_script
from liftbench.runtime.gateway.model import ModelRoute
from liftbench.runtime.gateway.provider import PROBE_SECONDS, ModelProvider
from liftbench.runtime.gateway.recorder import Gate, Observer, Recorder
from liftbench.runtime.gateway.session import Session
from liftbench.runtime.gateway.sidecars import Sidecars, StartService
from liftbench.runtime.gateway.upstream import Upstreams, host_url
from liftbench.runtime.mcp.servers import Server
from liftbench.runtime.sandbox.owners import remove_abandoned_scratch, scratch_folder
from liftbench.runtime.wiring import CHECKER_HOST

CHECKER_URL = f"http://{CHECKER_HOST}:8000"


class Gateway:
    def __init__(
        self,
        start: StartService,
        *,
        variables: Mapping[str, str] | None = None,
        proxy: str | None = None,
        budget: Budget | None = None,
    ) -> None:
        self.budget = budget or Budget()
        self.variables = {} if variables is None else variables
        self._start = start
        self._proxy = proxy
        self._providers: dict[ModelEndpoint, ModelProvider] = {}
        self._numbers = count()
        self._stack = AsyncExitStack()

    async def __aenter__(self) -> Self:
        self._upstreams = Upstreams(self._proxy)
        self._stack.push_async_callback(self._upstreams.close)
        remove_abandoned_scratch()
        self._doors = scratch_folder(self._stack)
        self._sidecars = Sidecars(self._start)
        self._stack.push_async_callback(self._sidecars.close)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def probe(self, model: ModelEndpoint, seconds: float = PROBE_SECONDS) -> None:
        """Ask the model for one token, as a trial would reach it. Raises with the cause and the fix."""
        await self._provider(model).probe(seconds)

    @asynccontextmanager
    async def trial(
        self,
        trial_dir: Path,
        *,
        servers: Sequence[Server] = (),
        checker: Sidecar | None = None,
        model: ModelEndpoint | None = None,
        price: Price | None = None,
        observer: Observer | None = None,
        gate: Gate | None = None,
    ) -> AsyncIterator[Session]:
        """Open a door to exactly these things, with their sidecars running."""
        recorded = tuple(server.name for server in servers if server.kind != "stdio")
        header = Header(servers=recorded, checker=checker is not None, model=model.model if model else None)
        record = trial_dir.absolute() / GATEWAY_RECORD
        folder = self._doors / str(next(self._numbers))
        session = Session(folder / "door.sock", record.parent, Recorder(record, header, observer, gate))
        async with AsyncExitStack() as stack:
            if model:
                session.add_model(ModelRoute(self._provider(model), Meter(self.budget, price), session.recorder))
            openings = [self._add_server(session, server, stack) for server in servers]
            openings += [self._add_checker(session, checker, stack)] if checker else []
            for outcome in await asyncio.gather(*openings, return_exceptions=True):
                if outcome:
                    raise outcome
            folder.mkdir()
            folder.chmod(0o755)
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            async with session.serving():
                yield session

    def _provider(self, model: ModelEndpoint) -> ModelProvider:
        if model not in self._providers:
            self._providers[model] = ModelProvider(model, self._upstreams)
        return self._providers[model]

    async def _add_server(self, session: Session, declared: Server, stack: AsyncExitStack) -> None:
        if (address := declared.address) is None:
            return
        server = declared.filled(self.variables)
        if server.kind == "stdio":

            async def launch(_: web.BaseRequest) -> web.Response:
                return web.Response(text=launch_script(server))

            session.add(address, launch)
            return
        url, http, instance = host_url(server.url or ""), self._upstreams.direct, None
        if server.sidecar:
            instance = await stack.enter_async_context(self._sidecars.use(url.host or "", server.sidecar))
            url, http = _inside(server.sidecar).join(url.relative()), instance.http
        route = McpRoute(server, url, http, declared.secrets(self.variables), session.recorder)
        session.add(address, route, instance)

    async def _add_checker(self, session: Session, checker: Sidecar, stack: AsyncExitStack) -> None:
        instance = await stack.enter_async_context(self._sidecars.use(CHECKER_HOST, checker))
        session.add(CHECKER_URL, CheckerRoute(_inside(checker), instance.http, session.recorder), instance)


def _inside(sidecar: Sidecar) -> URL:
    """A sidecar's address to itself: one that guards against DNS rebinding refuses every other host."""
    return URL(f"http://127.0.0.1:{sidecar.port}")
