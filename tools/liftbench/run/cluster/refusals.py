"""Which runs can go to a cluster."""

from importlib.util import find_spec
from urllib.parse import parse_qsl, urlsplit

from liftbench.errors import InputError
from liftbench.run.planning.plan import Plan
from liftbench.runtime.mcp.servers import SENSITIVE, VARIABLE


def refuse_unshippable(plan: Plan) -> None:
    """Raise unless Ray is installed and everything that the nodes are sent is free of secrets."""
    if find_spec("ray") is None:
        raise InputError("--cluster needs Ray; install liftbench with its extra, as liftbench[ray]")
    if not plan.sandboxed:
        raise InputError("a cluster runs sandboxes, and nothing selected uses one; remove it from the spec")
    if not plan.provider.isolated:
        raise InputError("--cluster would run the agent unisolated on every node; choose another --provider")
    for study in plan.studies:
        if study.agent.binary:
            raise InputError(
                f"{study.agent.binary}: nodes mount the pinned executable; drop that override or --cluster"
            )
    values = [*plan.spec.agent.env.items()]
    for server in plan.servers:
        url = urlsplit(server.url or "")
        values += [
            *server.headers.items(),
            *server.env.items(),
            *parse_qsl(url.query),
            ("password", url.password or ""),
        ]
        values += server.sidecar.env.items() if server.sidecar else ()
    for name, text in values:
        if text and SENSITIVE.search(name) and not VARIABLE.search(text):
            raise InputError(
                f"{name} is written out and would travel through Ray; write ${{NAME}} and set it on each node"
            )
