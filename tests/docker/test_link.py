"""Both ends of the relay, the far one as the process that a container would run."""

import asyncio
import random
import socket
import sys
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from liftbench.runtime.network.link import CHUNK, WINDOW, far_end_command, near_end


@asynccontextmanager
async def linked(serve):
    """Yield a way to connect at the far end to `serve`, or to nothing."""
    with socket.create_server(("127.0.0.1", 0)) as probe, tempfile.TemporaryDirectory(dir="/tmp") as folder:
        port, path = probe.getsockname()[1], Path(folder, "s")
        probe.close()
        server = serve and await asyncio.start_unix_server(serve, path)
        far = await asyncio.create_subprocess_exec(sys.executable, *far_end_command([port])[1:], stdin=-1, stdout=-1)
        link = near_end(far.stdout, far.stdin, {port: path})
        running = asyncio.create_task(link.run())
        try:
            async with asyncio.timeout(60):
                await link.ping()
                yield lambda: asyncio.open_connection("127.0.0.1", port)
        finally:
            far.stdin.close()
            await running
            assert await far.wait() == 0
            if server:
                server.close()


async def reverse(reader, writer):
    writer.write((await reader.read())[::-1])
    writer.close()


async def exchange(connect, data):
    reader, writer = await connect()
    writer.write(data)
    writer.write_eof()
    answer = await reader.read()
    writer.close()
    return answer


@settings(max_examples=8)
@given(
    st.lists(st.sampled_from([0, 1, 999, CHUNK, CHUNK + 1, CHUNK * WINDOW, 3 * CHUNK * WINDOW]), min_size=2, max_size=8)
)
def test_connections_side_by_side_arrive_whole_after_a_half_close(sizes):
    messages = [random.Random(number).randbytes(size) for number, size in enumerate(sizes)]

    async def main():
        async with linked(reverse) as connect:
            return await asyncio.gather(*(exchange(connect, message) for message in messages))

    assert asyncio.run(main()) == [message[::-1] for message in messages]


async def test_a_reader_that_stalls_holds_up_only_its_own_sender_and_its_leaving_is_noticed():
    sent, ended = [], asyncio.Event()

    async def serve(reader, writer):
        if await reader.read(1) != b"!":
            return await reverse(reader, writer)
        try:
            while True:
                writer.write(bytes(2**20))
                sent.append(await writer.drain())
        except OSError:
            ended.set()

    async with linked(serve) as connect:
        _, stalled = await connect()
        stalled.write(b"!")
        for _ in range(200):
            assert await exchange(connect, b".abc") == b"cba"
        assert 0 < len(sent) < 32
        stalled.transport.abort()
        await ended.wait()


async def test_a_connection_that_nothing_answers_is_closed():
    async with linked(None) as connect:
        assert await exchange(connect, b"") == b""
