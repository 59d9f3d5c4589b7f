import asyncio
import json

import pytest
from aiohttp import web
from tests.gateway.doors import closed_port, http_client, mcp_client, recorded, serving, tiny_sidecar, tool_call
from tests.support import tiny

from liftbench.errors import InfrastructureError, InputError
from liftbench.records import GATEWAY_RECORD
from liftbench.records.exchanges import read_exchanges
from liftbench.runtime.credentials import ModelEndpoint
from liftbench.runtime.gateway import Gateway
from liftbench.runtime.gateway import session as sessions
from liftbench.runtime.mcp.servers import Server
from liftbench.runtime.scripted import serve
from liftbench.runtime.wiring import MODEL_URL

TOKEN = "planted-token-0123456789"


@pytest.fixture(autouse=True)
def short_grace(monkeypatch):
    monkeypatch.setattr(sessions, "GRACE_SECONDS", 0.05)


async def value(session, server, tool, **arguments):
    async with http_client(session) as http, http.post(server.address, json=tool_call(tool, **arguments)) as reply:
        return (await reply.json())["result"]["structuredContent"]["value"] if reply.ok else reply.status


@pytest.mark.parametrize("path", ["/mcp", "/stream", "/sse"])
async def test_each_call_is_recorded_with_its_result(gateway, tmp_path, path):
    server = tiny_sidecar(path=path)
    async with gateway.trial(tmp_path, servers=[server]) as session, mcp_client(session, server) as client:
        await client.list_tools()
        assert (await client.call_tool("add", {"a": 2**80, "b": 1})).structured_content["value"] == 2**80 + 1
        assert len(recorded(session, method="tools/call")) == 1
        await client.call_tool("fail", {})
        await client.call_tool("soft_fail", {})
    added, failed, soft = recorded(session, method="tools/call")
    assert (added.server, added.tool, added.arguments) == ("tiny", "add", {"a": 2**80, "b": 1})
    assert added.result["structuredContent"]["value"] == 2**80 + 1
    assert failed.result["isError"] and soft.result["structuredContent"]["kind"] == "error"
    assert sorted(recorded(session, method="tools/list")[0].tools) == list(tiny.TOOLS)
    assert session.fault is None


async def test_the_control_reaches_no_server_and_still_has_a_record(gateway, tmp_path):
    server = tiny_sidecar()
    async with gateway.trial(tmp_path / "t", servers=[server]) as treatment, gateway.trial(tmp_path / "c") as control:
        assert await value(treatment, server, "add", a=1, b=2) == 3
        assert await value(control, server, "add", a=1, b=2) == 404
    assert (treatment.door.hosts, treatment.door.ports) == (("tiny",), (8000,))
    assert control.door.hosts == control.door.ports == ()
    header, lines = read_exchanges(tmp_path / "c" / GATEWAY_RECORD)
    assert (header.servers, lines) == ((), [])
    assert not control.door.socket.parent.exists()


async def test_concurrent_trials_and_servers_keep_their_calls_apart(gateway, tmp_path):
    servers = [tiny_sidecar("one"), tiny_sidecar("two")]

    async def trial(number):
        async with gateway.trial(tmp_path / str(number), servers=servers) as session:
            await asyncio.gather(*(value(session, server, "echo", text=f"{server.name}{number}") for server in servers))
        return {line.server: line.result["structuredContent"]["value"] for line in recorded(session)}

    assert await asyncio.gather(*map(trial, range(8))) == [{"one": f"one{n}", "two": f"two{n}"} for n in range(8)]


async def test_an_event_reaches_the_agent_before_the_call_ends(gateway, tmp_path):
    server = tiny_sidecar(path="/stream", stateless=False)
    async with gateway.trial(tmp_path, servers=[server]) as session, http_client(session) as http:
        reply = await http.post(server.address, json=tool_call("sleep", seconds=600))
        assert b"begun" in await reply.content.readuntil(b"\r\n\r\n")
    assert recorded(session)[0].error == "the trial ended before the answer"


async def test_a_large_result_reaches_the_agent_whole_and_the_record_short(gateway, tmp_path):
    server = tiny_sidecar()
    async with gateway.trial(tmp_path, servers=[server]) as session:
        assert len(await value(session, server, "echo", text="x", times=3_000_000)) == 3_000_000
    (line,) = recorded(session)
    assert line.clipped and line.result["structuredContent"]["kind"] == "ok"
    assert (tmp_path / GATEWAY_RECORD).stat().st_size < 20_000


async def test_odd_json_from_the_agent_leaves_a_readable_record(gateway, tmp_path):
    server = tiny_sidecar()
    deep = json.loads("[" * 300 + "]" * 300)
    async with gateway.trial(tmp_path, servers=[server]) as session, http_client(session) as http:
        await http.post(server.address, json=tool_call("\ud800", text="\udc00", deep=deep, nan=float("nan")))
        assert (await http.post(server.address, data=b"{not json")).status == 400
    assert [line.tool for line in recorded(session)] == ["?"]
    assert session.fault is None


@pytest.mark.parametrize(("stateless", "counts"), [(True, [1, 2, 3]), (False, [1, 1, 1])])
async def test_only_a_stateless_sidecar_is_shared(gateway, tmp_path, stateless, counts):
    server, seen = tiny_sidecar(stateless=stateless), []
    for number in range(3):
        async with gateway.trial(tmp_path / str(number), servers=[server]) as session:
            seen.append(await value(session, server, "count"))
    assert seen == counts


async def test_a_call_that_outlives_its_trial_restarts_the_sidecar_and_faults_only_bystanders(gateway, tmp_path):
    server = tiny_sidecar(path="/stream")
    plain = tiny_sidecar()
    async with (
        gateway.trial(tmp_path / "bystander", servers=[plain]) as bystander,
        gateway.trial(tmp_path / "verifying", servers=[plain]) as verifying,
    ):
        await value(bystander, plain, "count")
        verifying.close_model()
        async with gateway.trial(tmp_path / "culprit", servers=[server]) as culprit, http_client(culprit) as http:
            await http.post(server.address, json=tool_call("sleep", seconds=600))
    assert "restarted" in bystander.fault
    assert culprit.fault is None and verifying.fault is None
    async with gateway.trial(tmp_path / "next", servers=[plain]) as following:
        assert await value(following, plain, "count") == 1


async def test_a_sidecar_that_dies_is_a_fault_even_for_a_trial_that_never_called_it(gateway, tmp_path):
    server = tiny_sidecar()
    async with gateway.trial(tmp_path / "idle", servers=[server]) as idle:
        async with gateway.trial(tmp_path / "caller", servers=[server]) as caller:
            assert await value(caller, server, "die") == 502
        async with asyncio.timeout(30):
            while idle.fault is None:
                await asyncio.sleep(0.01)
    assert "'tiny' died" in idle.fault
    assert caller.fault and recorded(caller)[0].unreachable
    async with gateway.trial(tmp_path / "next", servers=[server]) as following:
        assert await value(following, server, "add", a=1, b=1) == 2
    assert following.fault is None


async def test_nothing_more_is_spent_on_a_trial_that_has_lost_its_server(gateway, tmp_path):
    server = tiny_sidecar()
    async with (
        serve({}) as model,
        gateway.trial(tmp_path, servers=[server], model=ModelEndpoint("m", "chat", model.url)) as session,
        http_client(session) as http,
    ):
        await value(session, server, "die")
        assert (await http.post(f"{MODEL_URL}/v1/chat/completions", json={"model": "m"})).status == 400
    assert session.fault and not model.requests


async def test_a_sidecar_gets_its_variables_and_cannot_show_a_secret_one(gateway, variables, tmp_path):
    variables |= {"REGION": "north-by-northwest", "API_KEY": TOKEN}
    sidecar = tiny.sidecar().model_copy(update={"env": {"A": "${REGION}", "B": "${API_KEY}"}})
    server = Server(name="tiny", url="http://tiny:8000/mcp", sidecar=sidecar)
    async with gateway.trial(tmp_path, servers=[server]) as session:
        assert [await value(session, server, "env", name=name) for name in "AB"] == ["north-by-northwest", "[redacted]"]


async def test_a_sidecar_that_failed_to_start_is_tried_again(tmp_path):
    attempts = []

    def start(name, sidecar):
        attempts.append(name)
        if len(attempts) == 1:
            raise InfrastructureError("no room")
        return tiny.start_unsandboxed(name, sidecar)

    server = tiny_sidecar()
    async with Gateway(start) as gateway:
        with pytest.raises(InfrastructureError, match="no room"):
            await gateway.trial(tmp_path, servers=[server]).__aenter__()
        async with gateway.trial(tmp_path, servers=[server]) as session:
            assert await value(session, server, "add", a=1, b=1) == 2


@pytest.mark.parametrize(("path", "transport"), [("/mcp", "streamable-http"), ("/sse", "sse")])
async def test_a_remote_servers_token_is_added_at_the_door_and_never_comes_back(
    gateway, variables, tmp_path, path, transport
):
    variables["TINY_SECRET"] = TOKEN
    with tiny.remote(TOKEN) as origin:
        headers = {"Authorization": "Bearer ${TINY_SECRET}"}
        server = Server(name="My_Remote", transport=transport, url=origin + path, headers=headers)
        async with gateway.trial(tmp_path, servers=[server]) as session, mcp_client(session, server) as client:
            leaked = await client.call_tool("env", {"name": "TINY_TOKEN"})
    assert leaked.structured_content["value"] == "[redacted]"
    assert TOKEN not in (tmp_path / GATEWAY_RECORD).read_text()


async def test_a_remote_servers_headers_open_only_its_own_address(gateway, tmp_path):
    seen = []

    async def elsewhere(request):
        seen.append("elsewhere")
        return web.Response()

    async with serving(elsewhere) as other:

        async def moved(request):
            seen.append(request.path)
            return web.Response(status=307, headers={"Location": "/mcp/" if request.path == "/mcp" else other})

        async with serving(moved) as origin:
            server = Server(name="remote", url=f"{origin}/mcp", headers={"X-Api-Key": TOKEN})
            async with gateway.trial(tmp_path, servers=[server]) as session, http_client(session) as http:
                assert (await http.get(server.address.removesuffix("mcp") + "admin")).status == 404
                await http.post(server.address, json=tool_call("add"))
    assert seen == ["/mcp", "/mcp/"]
    assert recorded(session)[0].error == "HTTP 307"


async def test_a_remote_server_that_is_down_is_a_fault(gateway, tmp_path):
    with closed_port() as held:
        server = Server(name="remote", url=f"http://127.0.0.1:{held.getsockname()[1]}/mcp?key={TOKEN}")
        async with gateway.trial(tmp_path, servers=[server]) as session:
            assert await value(session, server, "add") == 502
    assert "'remote' was unreachable" in session.fault and TOKEN not in session.fault


async def test_a_missing_variable_is_named_before_the_door_opens(gateway, tmp_path):
    server = Server(name="remote", url="http://127.0.0.1:1/mcp", headers={"Authorization": "Bearer ${NOT_SET}"})
    with pytest.raises(InputError, match="needs NOT_SET"):
        await gateway.trial(tmp_path, servers=[server]).__aenter__()


async def test_the_checkers_answer_is_in_the_record_before_the_agent_has_it(gateway, tmp_path):
    asked = tool_call("echo", text="y", times=50_000)
    async with gateway.trial(tmp_path, checker=tiny.sidecar()) as session, http_client(session) as http:
        answer = await (await http.post("http://checker:8000/mcp", json=asked)).json()
        (line,) = recorded(session)
    assert (line.kind, line.status, line.request, line.response) == ("checker", 200, asked, answer)
