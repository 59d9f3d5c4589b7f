"""A sandbox's ways out, each a port on its own loopback: the gateway's door, and a proxy to the hosts it may reach."""

import os
import ssl
from collections.abc import Iterable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from liftbench.runtime.embedded.keeper.messages import Bind
from liftbench.runtime.embedded.sandbox import Sandbox
from liftbench.runtime.network.destinations import CLOSED, Policy
from liftbench.runtime.network.relay import dial_unix, relay
from liftbench.runtime.sandbox.owners import scratch_folder

if TYPE_CHECKING:
    from liftbench.runtime.network.egress import Egress

PROXY_PORT = 8791
PLACE = "embedded"
CA_BUNDLE = "/run/liftbench/ca-bundle.pem"
_CA_VARIABLES = (
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
)


def ca_binds() -> list[Bind]:
    """The certificates that the host trusts, which behind a company's proxy no image has."""
    bundle = ssl.get_default_verify_paths().cafile if "SSL_CERT_FILE" in os.environ else None
    usual = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem")
    bundle = bundle or next(filter(os.path.isfile, usual), None)
    return [Bind(os.path.abspath(bundle), CA_BUNDLE)] if bundle else []


def ca_variables() -> dict[str, str]:
    return dict.fromkeys(_CA_VARIABLES, CA_BUNDLE) if ca_binds() else {}


class Network:
    """It lasts as long as the stack that it is given."""

    def __init__(self, sandbox: Sandbox, stack: AsyncExitStack, proxy: str | None, direct: Iterable[str] = ()) -> None:
        self.variables: dict[str, str] = {}
        """What a command needs in its environment to get out under the present policy."""
        self._sandbox, self._stack, self._proxy, self._direct = sandbox, stack, proxy, tuple(direct)
        self._egress: Egress | None = None

    async def forward(self, ports: Iterable[int], target: Path) -> None:
        for port in set(ports):
            listener = await self._sandbox.new_socket()
            await self._stack.enter_async_context(relay(listener, ("127.0.0.1", port), dial_unix(target)))

    async def set_policy(self, policy: Policy) -> None:
        if policy == CLOSED and self._egress is None:
            return
        from liftbench.runtime.network import egress

        if self._egress is None:
            path = scratch_folder(PLACE, self._stack) / "proxy"
            self._egress = await self._stack.enter_async_context(egress.serve(path, policy, self._proxy))
            await self.forward([PROXY_PORT], path)
        self._egress.set_policy(policy)
        self.variables = {} if policy == CLOSED else egress.proxy_variables(PROXY_PORT, self._direct) | ca_variables()
