"""A stand-in for the internet: an operator's proxy on loopback that answers every request itself."""

import asyncio
import socket
from contextlib import asynccontextmanager

from liftbench.runtime.wiring import Wiring


def fetch(url):
    return f"""python3 -c "import urllib.request as r; print(r.urlopen('{url}').read().decode())" """


@asynccontextmanager
async def internet(monkeypatch):
    """Yield the wiring that leads to it, and the URLs that it was asked for."""
    asked, resolve = [], socket.getaddrinfo

    def without_test_names(host, *arguments, **options):
        if str(host).endswith(".test"):
            raise socket.gaierror
        return resolve(host, *arguments, **options)

    async def answer(reader, writer):
        asked.append((await reader.readuntil(b"\r\n\r\n")).split()[1].decode())
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\noutside")
        writer.close()

    monkeypatch.setattr(socket, "getaddrinfo", without_test_names)
    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        yield Wiring(proxy=f"http://user:proxy-password@127.0.0.1:{server.sockets[0].getsockname()[1]}"), asked
