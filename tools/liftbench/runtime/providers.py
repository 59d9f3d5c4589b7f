"""The places where a trial can run, as one table. Each imports its machinery only when it is used."""

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from liftbench.errors import InfrastructureError, InputError, suggestion
from liftbench.project import Sidecar
from liftbench.runtime.images import packages
from liftbench.runtime.wiring import WIRING

if TYPE_CHECKING:
    from harbor.models.trial.config import EnvironmentConfig

type Source = str | Path
"""An image's reference, or its build context."""
type Bases = Mapping[str, str]
"""Each FROM reference that is declared locked, with a shipped lock's name or a lock's path."""


class Service(Protocol):
    """A running sidecar."""

    @property
    def socket(self) -> Path:
        """A unix socket on the host that reaches the sidecar's port."""

    def alive(self) -> bool: ...

    def logs(self) -> str: ...


@dataclass(frozen=True)
class ImageFacts:
    """What a provider observed of an image. The digest is the same on every provider."""

    digest: str | None
    """Absent for an image that only a local engine has."""
    platform: str
    labels: Mapping[str, str]
    package_version: str | None


class Provider(ABC):
    name: str
    import_path: str
    isolated = True
    variables: tuple[str, ...] = ()
    """What it, or a program that it starts, reads from the environment."""

    def environment(self, locked_bases: Bases, *, gateway: bool = False, **fields: Any) -> "EnvironmentConfig":
        """Harbor's environment config; `fields` are its other fields, such as `mounts`."""
        from harbor.models.trial.config import EnvironmentConfig

        options = {"locked_bases": dict(locked_bases), "gateway": gateway}
        return EnvironmentConfig(import_path=self.import_path, kwargs=options, **fields)

    def gateway_access(self) -> AbstractAsyncContextManager[None]:
        """Held around trials that have a door, for as long as sandboxes must reach this machine."""
        return nullcontext()

    def oracle_turn(self) -> AbstractAsyncContextManager[None]:
        """Held around an Oracle run, which waits here while another has the same machinery."""
        return nullcontext()

    @abstractmethod
    def problems(self) -> list[str]:
        """What is missing on this machine, one line and one fix each."""

    @abstractmethod
    def unsupported(self, task_dir: Path) -> list[str]:
        """What the task asks for and this provider cannot give."""

    @abstractmethod
    def sweep(self, run_id: str | None = None) -> None:
        """Remove what dead runs left behind, and what the run `run_id` has."""

    @abstractmethod
    def versions(self) -> dict[str, str]:
        """The runtime's versions and choices, for receipts."""

    @abstractmethod
    def start_service(
        self, sidecar: Sidecar, source: Source, locked_bases: Bases
    ) -> AbstractAsyncContextManager[Service]:
        """Run a sidecar until the block ends. It accepts connections when the block begins."""

    @abstractmethod
    async def examine(self, source: Source, locked_bases: Bases, package: str | None) -> ImageFacts:
        """Pull or build a sidecar's image, and look at it."""


class _Embedded(Provider):
    name = "embedded"
    import_path = "liftbench.runtime.embedded:EmbeddedEnvironment"

    def problems(self) -> list[str]:
        from liftbench.runtime.embedded import problems

        return problems()

    def unsupported(self, task_dir: Path) -> list[str]:
        from liftbench.runtime.embedded import unsupported

        return unsupported(task_dir)

    def sweep(self, run_id: str | None = None) -> None:
        from liftbench.runtime.embedded import sweep

        sweep()

    def versions(self) -> dict[str, str]:
        from liftbench.runtime.embedded import versions

        return versions()

    def start_service(
        self, sidecar: Sidecar, source: Source, locked_bases: Bases
    ) -> AbstractAsyncContextManager[Service]:
        from liftbench.runtime.embedded.service import start_service

        return start_service(sidecar, source, locked_bases)

    async def examine(self, source: Source, locked_bases: Bases, package: str | None) -> ImageFacts:
        from liftbench.runtime.images.store import obtain

        image = await obtain(source, locked_bases, rebuild=WIRING.get().rebuild)
        patterns = packages.patterns(package) if package else []
        found = (
            path.name
            for layer in reversed(image.layers)
            for part in patterns
            for path in layer.glob(part)
            if path.is_dir()
        )
        return ImageFacts(image.digest, image.config.platform, image.config.labels, packages.version(found))


class _Docker(Provider):
    name = "docker"
    import_path = "liftbench.runtime.docker.environment:DockerSandbox"
    variables = ("DOCKER_HOST", "DOCKER_CONTEXT", "HARBOR_ORACLE_DOCKER_BUILD_MODE")

    def oracle_turn(self) -> AbstractAsyncContextManager[None]:
        from liftbench.runtime.docker.relay import oracle_turn

        return oracle_turn()

    def problems(self) -> list[str]:
        from liftbench.runtime.docker.engine import problems

        return problems()

    def unsupported(self, task_dir: Path) -> list[str]:
        from liftbench.runtime.docker.compose import unsupported

        return unsupported(task_dir)

    def sweep(self, run_id: str | None = None) -> None:
        from liftbench.runtime.docker.lifecycle import sweep

        sweep(run_id)

    def versions(self) -> dict[str, str]:
        from liftbench.runtime.docker.engine import builder, engine

        return {"docker": engine().version, "builder": builder()}

    def start_service(
        self, sidecar: Sidecar, source: Source, locked_bases: Bases
    ) -> AbstractAsyncContextManager[Service]:
        from liftbench.runtime.docker.service import start_service

        return start_service(sidecar, source, locked_bases)

    async def examine(self, source: Source, locked_bases: Bases, package: str | None) -> ImageFacts:
        from liftbench.runtime.docker.registry import examine

        return ImageFacts(*await examine(source, locked_bases, package))


class _Host(_Embedded):
    """Only the agent is on the host: images, sidecars and a separate verifier are the embedded sandbox's."""

    name = "host"
    import_path = "liftbench.runtime.host.environment:HostEnvironment"
    isolated = False

    def problems(self) -> list[str]:
        return [
            f"host mode maps a task's paths as the embedded sandbox does, and {line}" for line in super().problems()
        ]

    def sweep(self, run_id: str | None = None) -> None:
        from liftbench.runtime.host.leftovers import sweep

        super().sweep(run_id)
        sweep()


class _Remote(Provider):
    """One of Harbor's own providers. Sidecars and the gateway stay on this machine."""

    import_path = "liftbench.runtime.remote.environment:RemoteSandbox"

    def __init__(self, name: str, *credentials: str) -> None:
        self.name = name
        self.variables = (*credentials, *(f"LIFTBENCH_TUNNEL_{part}" for part in ("COMMAND", "URL", "PORT")))

    def environment(self, locked_bases: Bases, *, gateway: bool = False, **fields: Any) -> "EnvironmentConfig":
        config = super().environment({}, gateway=gateway, **fields)
        return config.model_copy(update={"kwargs": config.kwargs | {"provider": self.name}})

    def gateway_access(self) -> AbstractAsyncContextManager[None]:
        from liftbench.runtime.remote.tunnel import open_tunnel

        return open_tunnel()

    def oracle_turn(self) -> AbstractAsyncContextManager[None]:
        """There is no queue, but without this every trial would fail on its own for want of credentials."""
        if problems := self.problems():
            raise InfrastructureError("\n".join(problems))
        return nullcontext()

    def problems(self) -> list[str]:
        from liftbench.runtime.remote.preflight import problems

        return problems(self.name)

    def unsupported(self, task_dir: Path) -> list[str]:
        from liftbench.runtime.remote.preflight import unsupported

        return unsupported(self.name, task_dir)

    def sweep(self, run_id: str | None = None) -> None:
        if not default_provider().problems():
            default_provider().sweep(run_id)

    def versions(self) -> dict[str, str]:
        from importlib.metadata import distributions

        return {found.name: found.version for found in distributions(name=self.name)}

    def start_service(
        self, sidecar: Sidecar, source: Source, locked_bases: Bases
    ) -> AbstractAsyncContextManager[Service]:
        return default_provider().start_service(sidecar, source, locked_bases)

    async def examine(self, source: Source, locked_bases: Bases, package: str | None) -> ImageFacts:
        return await default_provider().examine(source, locked_bases, package)


class _NoSandbox(Provider):
    """For trials that are one model call. No user chooses it."""

    name = "none"
    import_path = "liftbench.runtime.sandbox.no_sandbox:NoSandbox"

    def environment(self, locked_bases: Bases, *, gateway: bool = False, **fields: Any) -> "EnvironmentConfig":
        return super().environment({}).model_copy(update={"kwargs": {}})

    def problems(self) -> list[str]:
        return []

    def unsupported(self, task_dir: Path) -> list[str]:
        return []

    def sweep(self, run_id: str | None = None) -> None:
        pass

    def versions(self) -> dict[str, str]:
        return {}

    def start_service(
        self, sidecar: Sidecar, source: Source, locked_bases: Bases
    ) -> AbstractAsyncContextManager[Service]:
        raise InputError("a sidecar needs a sandbox; select a case that has one")

    async def examine(self, source: Source, locked_bases: Bases, package: str | None) -> ImageFacts:
        raise InputError("a sidecar needs a sandbox; select a case that has one")


NO_SANDBOX = _NoSandbox()
PROVIDERS: dict[str, Provider] = {
    provider.name: provider
    for provider in (
        _Embedded(),
        _Docker(),
        _Host(),
        _Remote("modal", "MODAL_TOKEN_ID", "MODAL_TOKEN_SECRET"),
        _Remote("daytona", "DAYTONA_API_KEY", "DAYTONA_JWT_TOKEN", "DAYTONA_ORGANIZATION_ID"),
    )
}


def default_provider() -> Provider:
    return PROVIDERS["embedded" if sys.platform == "linux" else "docker"]


def find_provider(name: str | None, variables: Mapping[str, str]) -> Provider:
    """The provider that a user named, or the default, with the variables that it reads exported from their layers."""
    provider = default_provider() if name is None else PROVIDERS.get(name.strip().casefold())
    if provider is None:
        fix = suggestion(str(name), PROVIDERS) or f"; choose from {', '.join(PROVIDERS)}"
        raise InputError(f"no provider {name!r}{fix}")
    os.environ.update({key: value for key in provider.variables if (value := variables.get(key))})
    return provider
