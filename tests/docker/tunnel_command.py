"""A tunnel on loopback: `tunnel_command.py PORT PID_FILE [NETWORK_NAMESPACE]` publishes PORT, there too."""

import asyncio
import os
import socket
import sys
from pathlib import Path


async def copy(reader, writer):
    try:
        while data := await reader.read(2**16):
            writer.write(data)
    finally:
        writer.close()


async def forward(reader, writer):
    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", int(sys.argv[1]))
    await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer), return_exceptions=True)


async def main():
    listeners = [socket.create_server(("127.0.0.1", 0))]
    address, home = listeners[0].getsockname(), os.open("/proc/self/ns/net", os.O_RDONLY)
    for namespace in sys.argv[3:]:
        os.setns(os.open(namespace, os.O_RDONLY))
        listeners.append(socket.create_server(address))
        os.setns(home)
    servers = [await asyncio.start_server(forward, sock=listener) for listener in listeners]
    Path(sys.argv[2]).write_text(str(os.getpid()))
    print(
        f"Available on the internet:\n\nhttp://127.0.0.1:{address[1]}/\n|-- proxy http://127.0.0.1:{sys.argv[1]}",
        flush=True,
    )
    await servers[0].serve_forever()


asyncio.run(main())
