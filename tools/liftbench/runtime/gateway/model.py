"""One trial's way to the model: inference on the declared model only, counted, and within the caps."""

import asyncio
import json
from dataclasses import dataclass
from typing import Any

from aiohttp import ClientResponse, web

from liftbench.errors import LiftbenchError
from liftbench.records.exchanges import ModelExchange
from liftbench.runtime.gateway.bodies import TooLarge, events, loads, read_all, redact, table, text
from liftbench.runtime.gateway.budget import Meter, Tokens
from liftbench.runtime.gateway.provider import PATHS, Blame, ModelProvider, blame
from liftbench.runtime.gateway.recorder import Recorder
from liftbench.runtime.gateway.replies import READERS, Reply
from liftbench.runtime.gateway.requests import beyond_inference, offered_tools
from liftbench.runtime.gateway.upstream import FAILURES, Stream, crossing, describe
from liftbench.vocabulary import Limit, Wire

COUNT_TOKENS = "/v1/messages/count_tokens"
WIRES: dict[str, Wire] = {path: wire for wire, path in PATHS.items()}
WIRES |= {"/v1/responses/compact": "responses", COUNT_TOKENS: "messages"}
# A cap is checked between requests, so this bounds how far a trial can run past one.
MAX_AT_ONCE = 8
# On the dear side for prose and code, so that a cap binds early rather than never.
BYTES_A_TOKEN = 3
# Codex retries any status but 400, and Claude Code retries that one. Harbor would take a 429 for a rate limit.
FINAL: dict[Wire, int] = {"chat": 400, "responses": 400, "messages": 402}


def _error(status: int, message: str) -> web.Response:
    """An error that clients of all three wires understand."""
    kind = "api_error" if status >= 500 else "invalid_request_error"
    body = {"type": "error", "error": {"type": kind, "message": f"liftbench gateway: {message}"}}
    return web.json_response(body, status=status, headers={"x-should-retry": str(status >= 500).lower()})


@dataclass
class _Turn:
    """A request on its way, and what is known of its reply."""

    wire: Wire
    body: dict[str, Any]
    at: float
    reply: Reply
    status: int = 502
    billable: bool = False
    sent_bytes: int = 0
    received_bytes: int = 0
    recorded: bool = False


class ModelRoute:
    def __init__(self, provider: ModelProvider, meter: Meter, recorder: Recorder) -> None:
        self.meter = meter
        self.open = True
        self.limit: Limit | None = None
        self.key_rejected = False
        self._lasting_fault: str | None = None
        self._outage: str | None = None
        self._provider = provider
        self._recorder = recorder
        self._slots = asyncio.Semaphore(MAX_AT_ONCE)
        self._offered: tuple[str, ...] | None = None

    @property
    def fault(self) -> str | None:
        """An outage counts only if no later request got through."""
        return self._lasting_fault or self._outage

    async def __call__(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.headers.get("Upgrade"):
            return _error(426, "no WebSocket here; use HTTP")
        wire = WIRES.get(request.path)
        if request.method != "POST" or not wire or (wire == "messages") != (self._provider.endpoint.wire == "messages"):
            return _error(404, "only inference on the declared model is forwarded")
        async with self._slots:
            try:
                body = table(loads(await read_all(request.content.iter_any())))
            except TooLarge as error:
                return _error(413, str(error))
            turn = _Turn(wire, body, self._recorder.now(), READERS[wire](), recorded=request.path == COUNT_TOKENS)
            self._recorder.asked(body)
            if reason := self._closed() or self._forbidden(body):
                turn.status = FINAL[wire]
                self._record(turn, refused=reason)
                return _error(turn.status, reason)
            try:
                return await self._forward(request, turn)
            finally:
                self._record(turn)

    def _closed(self) -> str | None:
        if not self.open or self._recorder.stopped:
            return "this trial's access to the model has ended"
        if limit := self.meter.reached:
            self.limit = limit
            return f"this trial has reached its cap on {limit}"
        if limit := self.meter.budget.reached:
            self._lasting_fault = f"the run reached its cap on {limit} during this trial"
        return self._lasting_fault

    def _forbidden(self, body: dict[str, Any]) -> str | None:
        declared, asked = self._provider.endpoint.model, text(body.get("model"))
        # Harbor's adapters differ in how much of `provider/model` they hand to the agent.
        if asked.rpartition("/")[2].removesuffix("[1m]") != declared.rpartition("/")[2].removesuffix("[1m]"):
            return f"the request must be JSON that names the declared model, not {asked!r}"
        extra = beyond_inference(body)
        return extra and f"{extra} is not allowed in a trial"

    async def _forward(self, request: web.BaseRequest, turn: _Turn) -> web.StreamResponse:
        onward = turn.body | {"model": self._provider.endpoint.model.removesuffix("[1m]")}
        if turn.wire == "chat" and onward.get("stream"):
            onward["stream_options"] = table(onward.get("stream_options")) | {"include_usage": True}
        # What was checked is what is sent: the original bytes could give a key twice.
        body = json.dumps(onward, separators=(",", ":")).encode()
        query = {"beta": "true"} if "beta" in request.query else {}
        turn.sent_bytes, turn.billable = len(body), True
        try:
            async with await self._provider.post(request.path, body, crossing(request.headers), query) as reply:
                turn.status, turn.billable = reply.status, reply.status == 200
                headers = crossing(reply.headers, self._provider.secrets)
                if reply.status != 200:
                    return self._failed(turn, await self._provider.error_of(reply), headers)
                if reply.content_type == "text/event-stream" or (
                    onward.get("stream") and "content-type" not in headers
                ):
                    return await self._stream(Stream(request, 200, headers), reply, turn)
                whole = redact(await read_all(reply.content.iter_any()), self._provider.secrets)
                turn.received_bytes = len(whole)
                self._ended(turn, None if turn.reply.feed(whole) else "its reply is not JSON")
                return web.Response(body=whole, headers=headers)
        except LiftbenchError as error:
            turn.status, turn.billable = 401, False
            return self._reject(str(error))
        except FAILURES as error:
            turn.billable = turn.status == 200 or isinstance(error, TimeoutError)
            turn.status = 502
            self._outage = f"{self._provider.name} failed: {describe(error)}"
            return _error(502, "the model endpoint gave no answer")

    async def _stream(self, stream: Stream, reply: ClientResponse, turn: _Turn) -> web.StreamResponse:
        usage_unasked = turn.wire == "chat" and not table(turn.body.get("stream_options")).get("include_usage")
        # Some compatible servers end a chat stream without its closing event.
        broken = None if turn.wire == "chat" else "its reply stopped midway"
        await stream.write()
        try:
            async for event in events(reply.content.iter_any()):
                turn.received_bytes += len(event.raw)
                message = turn.reply.feed(redact(event.field(b"data"), self._provider.secrets))
                if turn.reply.ended:
                    self._ended(turn)
                if not self.open:
                    stream.abort()
                elif not (usage_unasked and message.get("usage") and not message.get("choices")):
                    await stream.write(redact(event.raw, self._provider.secrets))
        except FAILURES as error:
            broken = describe(error)
            stream.abort()
        self._ended(turn, broken)
        return stream.response

    def _ended(self, turn: _Turn, broken: str | None = None) -> None:
        if turn.recorded:
            return
        self._outage = broken and f"{self._provider.name} failed: {broken}"
        if turn.reply.error:
            self._judge(200, json.dumps(turn.reply.error))
        self._record(turn)

    def _failed(self, turn: _Turn, body: bytes, headers: dict[str, str]) -> web.Response:
        # Many compatible endpoints cannot count tokens, and agents carry on without.
        optional = turn.recorded
        if not optional and self._judge(turn.status, body.decode(errors="replace")) is Blame.KEY:
            return self._reject(self._provider.rejection(turn.status))
        return web.Response(status=turn.status, body=body, headers=headers)

    def _judge(self, status: int, error: str) -> Blame:
        found = blame(status, error)
        self._outage = None
        if found is Blame.KEY:
            self._reject(self._provider.rejection(status))
        elif found is Blame.PROVIDER:
            self._outage = f"{self._provider.name} failed (HTTP {status}): {text(' '.join(error.split()), 200)}"
        return found

    def _reject(self, reason: str) -> web.Response:
        self.key_rejected, self._lasting_fault = True, reason
        return _error(FINAL[self._provider.endpoint.wire], "the model endpoint did not accept the run's credential")

    def _record(self, turn: _Turn, refused: str | None = None) -> None:
        if turn.recorded:
            return
        turn.recorded = True
        usage = estimate = None
        if tokens := turn.reply.tokens:
            usage = self.meter.charge(tokens)
        elif turn.billable:
            guess = Tokens(turn.sent_bytes // BYTES_A_TOKEN, turn.received_bytes // BYTES_A_TOKEN)
            estimate = self.meter.charge(guess, estimated=True)
        before, self._offered = self._offered, tuple(offered_tools(turn.body))
        exchange = ModelExchange(
            at=turn.at,
            wire=turn.wire,
            status=turn.status,
            refused=refused,
            usage=usage,
            estimate=estimate,
            tools=None if self._offered == before else self._offered,
            calls=turn.reply.calls(self._recorder.room),
        )
        self._recorder.add(exchange)
