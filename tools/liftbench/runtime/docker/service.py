"""A sidecar in a container of its own, reached through a unix socket on the host."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from liftbench.errors import InfrastructureError
from liftbench.project import Sidecar
from liftbench.runtime.docker import lifecycle
from liftbench.runtime.docker.engine import engine, flags, run_attached
from liftbench.runtime.docker.images import obtain
from liftbench.runtime.docker.relay import Relay, open_proxy, open_relay
from liftbench.runtime.embedded.network import PROXY_PORT, ca_binds, ca_variables
from liftbench.runtime.network.destinations import PUBLIC
from liftbench.runtime.network.egress import proxy_variables
from liftbench.runtime.sandbox.limits import Output, resources
from liftbench.runtime.sandbox.owners import scratch_folder
from liftbench.runtime.wiring import WIRING

_LOG_BYTES = 2**16
_QUOTED_CHARACTERS = 2000


@dataclass(frozen=True)
class DockerService:
    socket: Path
    _running: asyncio.Task[int]
    _relay: Relay
    _output: Output

    def alive(self) -> bool:
        return not self._running.done() and not self._relay.running.done()

    def logs(self) -> str:
        return self._output.text()


@asynccontextmanager
async def start_service(
    sidecar: Sidecar, source: str | Path, locked_bases: Mapping[str, str]
) -> AsyncIterator[DockerService]:
    """Run a sidecar from an image's reference or a build context. It accepts connections when the block begins."""
    image = await obtain(source, locked_bases, rebuild=WIRING.get().rebuild)
    name, output = lifecycle.new_name("sidecar"), Output(_LOG_BYTES)
    async with AsyncExitStack() as stack:
        routes = {PROXY_PORT: (await open_proxy(stack, PUBLIC))[0]} if sidecar.network else {}
        relay = await stack.enter_async_context(open_relay(routes))
        outward = proxy_variables(PROXY_PORT) | ca_variables() if sidecar.network else {}
        stack.push_async_callback(lifecycle.remove, name)
        await lifecycle.create(
            *("create", f"--name={name}", f"--network={relay.network}", "--log-driver=none"),
            *flags("label", lifecycle.labels()),
            *lifecycle.limit_flags(resources(sidecar.memory_mb)),
            *(lifecycle.mount_flag(lifecycle.read_only(*bind[:2])) for bind in ca_binds() if sidecar.network),
            image.name,
            *sidecar.command,
            variables=outward | sidecar.env,
        )
        running = asyncio.create_task(run_attached(["start", "--attach", name], output, output))
        stack.push_async_callback(asyncio.wait, [running])
        stack.callback(running.cancel)
        service = DockerService(scratch_folder(engine().name, stack) / "service", running, relay, output)

        healthy = asyncio.create_task(relay.link.ping(sidecar.port))
        stack.callback(healthy.cancel)
        await asyncio.wait([healthy, running], timeout=sidecar.start_seconds, return_when=asyncio.FIRST_COMPLETED)
        if not healthy.done():
            when = "before it ended" if running.done() else f"within {sidecar.start_seconds:g} s"
            said = service.logs()[-_QUOTED_CHARACTERS:].strip()
            raise InfrastructureError(
                f"{source}: the sidecar did not listen on port {sidecar.port} {when}; it printed:\n{said}"
            )
        server = await asyncio.start_unix_server(partial(relay.link.carry, sidecar.port), service.socket)
        stack.callback(server.close)
        yield service
