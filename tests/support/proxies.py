"""Real HTTP (proxy.py) and SOCKS5 (tiny-proxy) proxies on loopback, which want a password.

Only they know the names under `.test`, all of which are 127.0.0.1, so a request that reaches a test's server by such
a name has been through one. They resolve no other name.
"""

import socket
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import quote

USER, PASSWORD = "operator", "planted/proxy+pass-51"
_getaddrinfo = socket.getaddrinfo


@contextmanager
def operator_proxy(scheme):
    """Yield the URL, with its credentials, of an `http`, `socks5` or `socks5h` proxy."""
    command = [sys.executable, "-P", __file__, scheme]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield f"{scheme}://{USER}:{quote(PASSWORD, safe='')}@127.0.0.1:{int(process.stdout.readline())}"


def resolver(names):
    """A `socket.getaddrinfo` that knows addresses and what `names(host)` gives, and asks no DNS server."""

    def getaddrinfo(host, port, family=0, type=0, proto=0, flags=0):
        host = host.decode() if isinstance(host, bytes) else host
        return _getaddrinfo(names(host) or host, port, family, type, proto, flags | socket.AI_NUMERICHOST)

    return getaddrinfo


def _http():
    from tempfile import TemporaryDirectory

    from proxy import Proxy

    with TemporaryDirectory() as folder:
        options = ["--hostname=127.0.0.1", "--port=0", f"--basic-auth={USER}:{PASSWORD}", f"--data-dir={folder}"]
        with Proxy([*options, "--num-acceptors=1", "--num-workers=1", "--log-level=critical"]) as proxy:
            print(proxy.flags.port, flush=True)
            sys.stdin.read()


async def _socks():
    import logging

    from tiny_proxy import Socks5ProxyHandler

    logging.disable()
    listener = await anyio.create_tcp_listener(local_host="127.0.0.1")
    async with anyio.create_task_group() as group:
        group.start_soon(listener.serve, Socks5ProxyHandler(USER, PASSWORD).handle)
        print(listener.extra(anyio.abc.SocketAttribute.local_port), flush=True)
        await anyio.to_thread.run_sync(sys.stdin.read)
        group.cancel_scope.cancel()


if __name__ == "__main__":
    import anyio.abc

    socket.getaddrinfo = resolver(lambda host: host.endswith(".test") and "127.0.0.1")
    _http() if sys.argv[1] == "http" else anyio.run(_socks)
