import asyncio
import json
from contextlib import asynccontextmanager

import aiohttp
import pytest
from aiohttp import web
from tests.gateway.doors import closed_port, http_client, never, recorded, serving

from liftbench.errors import InfrastructureError, InputError
from liftbench.records import GATEWAY_RECORD, Limits, Price, Usage
from liftbench.records.exchanges import ToolCall
from liftbench.runtime.credentials import Key, ModelEndpoint
from liftbench.runtime.gateway.model import FINAL
from liftbench.runtime.gateway.provider import PATHS
from liftbench.runtime.scripted import serve
from liftbench.runtime.wiring import MODEL_URL, PLACEHOLDER_KEY
from liftbench.vocabulary import Limit

KEY = "sk-planted-key-0123456789"
PRICE = Price(input=1000.0, output=10_000.0, cached_input=100.0)
SHELL = {"type": "custom", "name": "shell", "input_schema": {"required": ["command"]}}
every_wire = pytest.mark.parametrize("wire", PATHS)


def endpoint(origin, wire="chat", key=KEY):
    return ModelEndpoint("m", wire, origin if wire == "messages" else f"{origin}/v1", Key(key, "THE_KEY"))


def steps(*steps, **fields):
    return {"key": KEY, "rules": [{"steps": steps}], **fields}


@asynccontextmanager
async def trial(gateway, folder, origin, wire="chat", **options):
    async with gateway.trial(folder, model=endpoint(origin, wire), **options) as session, http_client(session) as http:

        async def ask(**fields):
            headers = {"Authorization": f"Bearer {PLACEHOLDER_KEY}", "x-api-key": PLACEHOLDER_KEY}
            return await http.post(MODEL_URL + PATHS[wire], json={"model": "m", **fields}, headers=headers)

        yield session, ask


@every_wire
@pytest.mark.parametrize("stream", [False, True])
async def test_tokens_money_and_calls_are_counted(gateway, tmp_path, wire, stream):
    script = steps({"shell": "ls"}, tokens={"input": 100, "output": 10, "cached": 40})
    async with serve(script) as model, trial(gateway, tmp_path, model.url, wire, price=PRICE) as (session, ask):
        for _ in range(2):
            assert "ls" in await (await ask(stream=stream, tools=[SHELL])).text()
    assert session.usage == Usage(input_tokens=200, cached_tokens=80, output_tokens=20, usd=0.328)
    first, second = recorded(session)
    assert first.calls == (ToolCall(name="shell", arguments={"command": "ls"}),)
    assert (first.tools, second.tools) == (("shell",), None)
    assert (gateway.budget.tokens, session.fault, session.limit) == (220, None, None)


async def test_a_chat_client_that_asked_for_no_usage_gets_no_chunk_without_choices(gateway, tmp_path):
    async with serve({}) as model, trial(gateway, tmp_path, model.url) as (_, ask):
        assert "usage" not in await (await ask(stream=True)).text()
        assert "usage" in await (await ask(stream=True, stream_options={"include_usage": True})).text()


async def test_a_stream_is_passed_on_as_it_comes(gateway, tmp_path):
    first_seen = asyncio.Event()

    async def slow(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await response.write(b'data: {"choices": [{"delta": {"content": "one"}}]}\n\n')
        await first_seen.wait()
        await response.write(b"data: [DONE]\n\n")
        return response

    async with serving(slow) as origin, trial(gateway, tmp_path, origin) as (_, ask):
        reply = await ask(stream=True)
        assert b"one" in await reply.content.readuntil(b"\n\n")
        first_seen.set()
        assert await reply.read() == b"data: [DONE]\n\n"


@pytest.mark.parametrize(
    ("wire", "fields", "named"),
    [
        ("chat", {"model": "dearer"}, "'dearer'"),
        ("chat", {"web_search_options": {}}, "web_search_options"),
        ("chat", {"messages": [{"content": [{"image_url": {"url": "https://a.test/x"}}]}]}, "from the web"),
        ("responses", {"tools": [{"type": "web_search"}]}, "web_search"),
        ("responses", {"tools": [{"type": "not_invented_yet"}]}, "not_invented_yet"),
        ("responses", {"tools": [{"type": "namespace", "name": "n", "tools": [{"type": "mcp"}]}]}, "'mcp'"),
        ("responses", {"input": [{"type": "additional_tools", "tools": [{"type": "file_search"}]}]}, "file_search"),
        ("responses", {"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]}, "'shell'"),
        ("responses", {"background": True}, "background"),
        ("messages", {"tools": [{"type": "web_fetch_20250910", "name": "f"}, {"name": "f"}]}, "web_fetch"),
        ("messages", {"mcp_servers": [{"url": "https://a.test"}]}, "mcp_servers"),
    ],
)
async def test_only_inference_on_the_declared_model_is_forwarded(gateway, tmp_path, wire, fields, named):
    async with serve({}) as model, trial(gateway, tmp_path, model.url, wire) as (session, ask):
        reply = await ask(**fields)
        assert reply.status == FINAL[wire] and named in (await reply.json())["error"]["message"]
    assert not model.requests and named in recorded(session)[0].refused
    assert (session.fault, session.usage) == (None, Usage())


async def test_other_paths_are_closed_and_a_websocket_is_told_to_fall_back(gateway, tmp_path):
    async with serve({}) as model, trial(gateway, tmp_path, model.url, "responses") as (session, ask):
        async with http_client(session) as http:
            for path in ("/v1/files", "/v1/messages", "/v1/responses/../files"):
                assert (await http.post(MODEL_URL + path, json={"model": "m"})).status == 404
            with pytest.raises(aiohttp.WSServerHandshakeError, match="426"):
                await http.ws_connect(f"{MODEL_URL}/v1/responses")
        await ask(model="openai/m", cache_prompt=True)
    assert [request.body for request in model.requests] == [{"model": "m", "cache_prompt": True}]


async def test_the_model_closes_with_the_agents_phase(gateway, tmp_path):
    async with serve({}) as model, trial(gateway, tmp_path, model.url) as (session, ask):
        session.close_model()
        assert (await ask()).status == 400
        session.open_model()
        assert (await ask()).status == 200
    assert len(model.requests) == 1


@every_wire
async def test_an_observer_ends_access_before_the_agent_can_ask_again(gateway, tmp_path, wire):
    async with (
        serve(steps({"shell": "ls"})) as model,
        trial(gateway, tmp_path, model.url, wire, observer=lambda line: bool(line.calls)) as (session, ask),
    ):
        assert "ls" in await (await ask(stream=True, tools=[SHELL])).text()
        assert (await ask()).status == FINAL[wire]
    assert len(model.requests) == 1 and session.stopped and session.fault is None


@pytest.mark.parametrize(
    ("limits", "limit"), [(Limits(trial_tokens=220), Limit.TOKENS), (Limits(trial_usd=0.3), Limit.MONEY)]
)
async def test_a_trials_own_cap_is_final_and_no_fault(gateway, tmp_path, limits, limit):
    gateway.budget.limits = limits
    async with serve({}) as model, trial(gateway, tmp_path, model.url, price=PRICE) as (session, ask):
        replies = [await ask() for _ in range(3)]
    assert [reply.status for reply in replies] == [200, 200, 400]
    assert replies[2].headers["x-should-retry"] == "false"
    assert (session.limit, session.fault, len(model.requests)) == (limit, None, 2)


async def test_the_runs_cap_holds_across_trials_and_is_not_the_agents_result(gateway, tmp_path):
    gateway.budget.limits = Limits(run_tokens=200)
    async with serve({}) as model:
        async with trial(gateway, tmp_path / "a", model.url) as (finished, ask):
            await ask()
        async with trial(gateway, tmp_path / "b", model.url) as (cut, ask):
            assert [(await ask()).status for _ in range(2)] == [200, 400]
    assert finished.fault is None and "run reached its cap" in cut.fault
    assert (cut.limit, gateway.budget.reached) == (None, Limit.TOKENS)


async def test_a_money_cap_without_a_price_is_refused(gateway, tmp_path):
    gateway.budget.limits = Limits(run_usd=1.0)
    with pytest.raises(InputError, match="no price"):
        await trial(gateway, tmp_path, "http://127.0.0.1:1").__aenter__()


@every_wire
async def test_a_reply_with_no_usage_is_unknown_and_still_counts_towards_the_cap(gateway, tmp_path, wire):
    gateway.budget.limits = Limits(trial_tokens=500)
    script = steps({"say": "x", "tokens": False})
    async with serve(script) as model, trial(gateway, tmp_path, model.url, wire) as (session, ask):
        await (await ask(stream=True, input="word " * 500)).read()
        assert (await ask()).status == FINAL[wire]
    assert (session.usage, session.limit, recorded(session)[0].usage) == (None, Limit.TOKENS, None)


async def test_a_rejected_key_is_told_apart_and_not_sent_again(gateway, tmp_path):
    async with serve({"key": "another"}) as model, trial(gateway, tmp_path, model.url) as (session, ask):
        assert [(await ask()).status for _ in range(2)] == [400, 400]
    assert session.key_rejected and "rejected THE_KEY" in session.fault and len(model.requests) == 1


@pytest.mark.parametrize(("status", "is_fault"), [(400, False), (404, True), (429, True), (500, True), (529, True)])
async def test_an_outage_is_a_fault_and_a_bad_request_is_not(gateway, tmp_path, status, is_fault):
    async with serve(steps({"status": status})) as model, trial(gateway, tmp_path, model.url) as (session, ask):
        assert (await ask()).status == status
    assert (bool(session.fault), session.key_rejected, session.usage) == (is_fault, False, Usage())


async def test_an_outage_that_the_agent_got_past_is_no_fault(gateway, tmp_path):
    script = steps({"status": 503, "times": 1}, {"say": "x"})
    async with serve(script) as model, trial(gateway, tmp_path, model.url) as (session, ask):
        assert [(await ask()).status for _ in range(2)] == [503, 200]
    assert session.fault is None


@pytest.mark.parametrize(
    ("ending", "fault", "rejected"),
    [
        ({"type": "response.in_progress"}, "stopped midway", False),
        ({"type": "response.failed", "response": {"error": {"code": "server_error"}}}, "server_error", False),
        ({"type": "response.failed", "response": {"error": {"code": "insufficient_quota"}}}, "no credit", True),
        ({"type": "response.failed", "response": {"error": {"code": "context_length_exceeded"}}}, None, False),
    ],
)
async def test_a_failure_inside_a_stream_is_judged_by_its_words(gateway, tmp_path, ending, fault, rejected):
    async def stream(_):
        return web.Response(text=f"data: {json.dumps(ending)}\n\n", content_type="text/event-stream")

    async with serving(stream) as origin, trial(gateway, tmp_path, origin, "responses") as (session, ask):
        await (await ask(stream=True)).read()
    assert (fault in session.fault if fault else session.fault is None) and session.key_rejected == rejected


@pytest.mark.parametrize("status", [200, 400, 401, 403, 500])
async def test_a_key_that_the_endpoint_echoes_reaches_neither_sandbox_nor_record(gateway, tmp_path, status):
    async def echo(request):
        sent = request.headers["Authorization"]
        assert sent == f"Bearer {KEY}" and "x-api-key" not in request.headers
        return web.json_response({"error": {"message": f"bad {sent}"}}, status=status, headers={"x-echo": sent})

    async with serving(echo) as origin, trial(gateway, tmp_path, origin) as (session, ask):
        reply = await ask()
        seen = f"{await reply.text()} {reply.headers}"
    assert recorded(session)[0].status == status
    assert KEY not in f"{seen} {session.fault} {(tmp_path / GATEWAY_RECORD).read_text()}"


async def test_an_agent_that_times_out_while_the_model_works_has_no_fault_and_unknown_usage(gateway, tmp_path):
    async with serve(steps({"say": "late", "delay": 600})) as model:
        async with trial(gateway, tmp_path, model.url) as (session, ask):
            waiting = asyncio.create_task(ask())
            while not model.requests:
                await asyncio.sleep(0.01)
            waiting.cancel()
        assert (session.fault, session.usage) == (None, None)


@every_wire
async def test_the_probe_is_one_tiny_request_that_no_budget_counts(gateway, wire):
    async with serve(steps({"status": 500})) as model:
        await gateway.probe(endpoint(model.url, wire))
        with pytest.raises(InfrastructureError, match="rejected THE_KEY"):
            await gateway.probe(endpoint(model.url, wire, key="wrong"))
    body = model.requests[0].body
    assert model.requests[0].probe and gateway.budget.tokens == 0
    assert [value <= 16 for key, value in body.items() if key.endswith("tokens")] == [True]


async def test_the_probe_gives_up_on_an_endpoint_that_accepts_and_never_answers(gateway):
    async with serving(never) as origin:
        with pytest.raises(InfrastructureError, match=r"no answer in 0\.2 s; check OPENAI_BASE_URL"):
            await gateway.probe(endpoint(origin), seconds=0.2)


async def test_the_probe_names_an_endpoint_that_is_down_or_is_no_model(gateway):
    async def page(_):
        return web.Response(text="<html>", content_type="text/html")

    with closed_port() as held, pytest.raises(InfrastructureError, match="is unreachable"):
        await gateway.probe(endpoint(f"http://127.0.0.1:{held.getsockname()[1]}"))
    async with serving(page) as origin:
        with pytest.raises(InfrastructureError, match="not a model's reply"):
            await gateway.probe(endpoint(origin))
