"""An MCP server as a spec declares it."""

from typing import Any, Literal

from pydantic import Field

from liftbench.files import Model
from liftbench.project import Sidecar
from liftbench.records import RoutingRules


class Probe(Model):
    """The one real call that the preflight makes."""

    tool: str
    arguments: dict[str, Any] = {}


class Server(Model):
    name: str
    transport: Literal["streamable-http", "sse", "stdio"] = "streamable-http"
    url: str | None = None
    headers: dict[str, str] = Field(default={}, description="Values may hold ${VARIABLE}; only the gateway fills them.")
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    sidecar: Sidecar | None = Field(None, description="What serves `url`, when its host names a project's sidecar.")
    rules: RoutingRules = Field(default_factory=RoutingRules)
    probe: Probe | None = None
    tools: tuple[str, ...] | None = Field(None, description="The catalogue that the server must list.")

    @property
    def kind(self) -> Literal["sidecar", "stdio", "remote"]:
        return "stdio" if self.transport == "stdio" else "sidecar" if self.sidecar else "remote"
