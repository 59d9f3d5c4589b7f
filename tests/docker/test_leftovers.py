import asyncio
import os
import sys

import pytest
from tests.conformance.bench import eventually, sh
from tests.conftest import ROOT
from tests.docker.engine import docker
from tests.docker.test_compose import leftovers

from liftbench.runtime.wiring import Wiring

pytestmark = pytest.mark.extended

OTHER_RUN = """
import asyncio, pathlib, sys
from liftbench.runtime.wiring import Wiring
from tests.conformance.bench import Bench
from tests.docker.test_compose import FILES
from tests.sandbox.test_networks import PUBLIC

async def main(folder, run_id):
    bench = Bench("docker", pathlib.Path(folder))
    files = {name.removeprefix("environment/"): text for name, text in FILES.items()}
    options = {"files": files, "policy": PUBLIC, "env": {"ANSWER": "42"}, "wiring": Wiring(run_id=run_id)}
    async with bench.provider.oracle_turn(), bench.sandbox(**options):
        print("running", flush=True)
        await asyncio.sleep(600)

asyncio.run(main(*sys.argv[1:]))
"""


async def test_a_live_run_keeps_its_containers_and_its_turn_and_a_killed_one_loses_both(bench, caplog):
    theirs = os.urandom(6).hex()
    command = (sys.executable, "-c", OTHER_RUN, bench.folder, theirs)
    other = await asyncio.create_subprocess_exec(*command, cwd=ROOT, stdout=asyncio.subprocess.PIPE)

    async def take_turn():
        async with bench.provider.oracle_turn():
            pass

    try:
        assert await other.stdout.readline() == b"running\n"
        turn, before = asyncio.create_task(take_turn()), leftovers(theirs)
        while "waiting for another Oracle run" not in caplog.text and not turn.done():
            await asyncio.sleep(0.05)
        bench.provider.sweep(theirs)
        assert all(before) and leftovers(theirs) == before
        assert not turn.done()
    finally:
        other.kill()
        await other.wait()
    await turn
    bench.provider.sweep()
    # Another run's sweep may have got there first, and still be at work.
    await eventually(lambda: leftovers(theirs) == ["", "", ""])


async def test_a_runs_sweep_takes_its_own_containers_and_spares_its_neighbours_and_kept_ones(bench, caplog):
    ours, neighbour = Wiring(run_id=os.urandom(6).hex()), Wiring(run_id=os.urandom(6).hex())
    async with bench.sandbox(wiring=Wiring(run_id=ours.run_id, keep_sandboxes=True)) as kept:
        await sh(kept, "echo evidence > /app/left")
    name = docker("ps", f"--filter=label=liftbench.kept={ours.run_id}", "--format={{.Names}}")
    try:
        async with bench.sandbox(wiring=ours), bench.sandbox(wiring=neighbour) as sandbox:
            bench.provider.sweep(ours.run_id)
            assert leftovers(ours.run_id) == ["", "", ""]
            assert await sh(sandbox, "echo alive") == "alive"
        assert docker("exec", name, "cat", "/app/left") == "evidence"
        assert f"docker exec -it {name} bash" in caplog.text
    finally:
        docker("rm", "--force", name)
