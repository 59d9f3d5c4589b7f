"""A sidecar in a sandbox of its own, reached through a unix socket on the host."""

import asyncio
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from liftbench.errors import InfrastructureError, InputError
from liftbench.project import Sidecar
from liftbench.runtime.embedded.network import PLACE, Network, ca_binds
from liftbench.runtime.embedded.sandbox import Sandbox
from liftbench.runtime.images.store import obtain
from liftbench.runtime.network.destinations import CLOSED, PUBLIC
from liftbench.runtime.network.relay import connected, relay
from liftbench.runtime.sandbox.limits import Output, resources
from liftbench.runtime.sandbox.owners import scratch_folder
from liftbench.runtime.wiring import WIRING

_LOG_BYTES = 2**16
_POLL_SECONDS = 0.02
_QUOTED_CHARACTERS = 2000


@dataclass(frozen=True)
class EmbeddedService:
    socket: Path
    _running: asyncio.Task[None]
    _output: Output

    def alive(self) -> bool:
        return not self._running.done()

    def logs(self) -> str:
        return self._output.text()


@asynccontextmanager
async def start_service(
    sidecar: Sidecar, source: str | Path, locked_bases: Mapping[str, str]
) -> AsyncIterator[EmbeddedService]:
    """Run a sidecar from an image's reference or a build context. It accepts connections when the block begins."""
    wiring = WIRING.get()
    image = await obtain(source, locked_bases, rebuild=wiring.rebuild)
    config, output = image.config, Output(_LOG_BYTES)
    argv = [*config.entrypoint, *(sidecar.command or config.command)]
    if not argv:
        raise InputError(f"{source}: names no command; give the image a CMD, or the sidecar a 'command'")
    async with AsyncExitStack() as stack:
        binds = ca_binds() if sidecar.network else []
        sandbox = await Sandbox.start(image.layers, resources(sidecar.memory_mb), binds=binds)
        stack.push_async_callback(sandbox.stop)
        network = Network(sandbox, stack, wiring.proxy)
        await network.set_policy(PUBLIC if sidecar.network else CLOSED)

        async def run() -> None:
            env = config.env | network.variables | sidecar.env
            try:
                ending = (
                    f"exit code {await sandbox.run(argv, output, output, cwd=config.cwd, env=env, user=config.user)}"
                )
            except InfrastructureError as error:
                ending = str(error)
            output.add(f"\n[{ending}]\n".encode())

        service = EmbeddedService(scratch_folder(PLACE, stack) / "service", asyncio.create_task(run()), output)
        stack.push_async_callback(asyncio.wait, [service._running])
        stack.callback(service._running.cancel)
        if problem := await _wait_until_listening(sandbox, service, sidecar):
            raise InfrastructureError(
                f"{source}: {problem}; it printed:\n{service.logs()[-_QUOTED_CHARACTERS:].strip()}"
            )
        async with relay(socket.socket(socket.AF_UNIX), str(service.socket), partial(_dial, sandbox, sidecar.port)):
            yield service


async def _wait_until_listening(sandbox: Sandbox, service: EmbeddedService, sidecar: Sidecar) -> str | None:
    with suppress(TimeoutError):
        async with asyncio.timeout(sidecar.start_seconds):
            pause = _POLL_SECONDS
            while service.alive():
                with suppress(ConnectionError), await _dial(sandbox, sidecar.port):
                    return None
                await asyncio.sleep(pause)
                pause = min(pause * 1.2, 5 * _POLL_SECONDS)
            return f"the sidecar ended before it listened on port {sidecar.port}"
    return f"the sidecar did not listen on port {sidecar.port} within {sidecar.start_seconds:g} s"


async def _dial(sandbox: Sandbox, port: int) -> socket.socket:
    return await connected(await sandbox.new_socket(), ("127.0.0.1", port))
