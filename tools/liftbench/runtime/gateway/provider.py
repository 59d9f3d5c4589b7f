"""One model endpoint as the gateway calls it: with the real credential, renewed when it lapses."""

import asyncio
import json
import re
from collections.abc import Mapping
from enum import Enum, auto
from typing import Any

from aiohttp import ClientResponse, ClientTimeout

from liftbench.errors import InfrastructureError
from liftbench.runtime.credentials import CodexLogin, ModelEndpoint, Token
from liftbench.runtime.gateway.bodies import events, loads, read_all, redact, table, text
from liftbench.runtime.gateway.replies import READERS
from liftbench.runtime.gateway.upstream import CONNECT_SECONDS, FAILURES, Upstreams, describe, host_url
from liftbench.vocabulary import Wire

SILENCE_SECONDS = 600
PROBE_SECONDS = 20
PROBE_PROMPT = "liftbench preflight: reply OK"
PATHS: dict[Wire, str] = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}
NO_CREDIT = re.compile(r"insufficient_quota|usage_limit_reached|credit balance is too low|specified API usage limits")
AGENT_ERRORS = re.compile(r"invalid_request|invalid_prompt|context_length|request_too_large|_policy")


class Blame(Enum):
    """Whose failure an error from the provider is."""

    AGENT = auto()
    KEY = auto()
    PROVIDER = auto()


def blame(status: int, error: str) -> Blame:
    """Judge an error reply by its status, or by its words where it came inside a stream that began with 200."""
    if status in (401, 402) or NO_CREDIT.search(error):
        return Blame.KEY
    mistaken = status in (400, 413, 422) or (status == 200 and AGENT_ERRORS.search(error))
    return Blame.AGENT if mistaken else Blame.PROVIDER


class ModelProvider:
    def __init__(self, endpoint: ModelEndpoint, upstreams: Upstreams) -> None:
        self.endpoint = endpoint
        self.secrets: set[str] = set()
        self._base = host_url(endpoint.base_url)
        self._http = upstreams.for_model(self._base, endpoint.socket)
        self._token: Token | None = None
        self._renewing = asyncio.Lock()

    @property
    def name(self) -> str:
        return f"the model endpoint {self._base.host_port_subcomponent}"

    def rejection(self, status: int) -> str:
        source = self.endpoint.credential.source if self.endpoint.credential else "a request with no key"
        cause = "rejected" if status == 401 else "has no credit or quota left for"
        return f"{self.name} {cause} {source} (HTTP {status})"

    async def post(
        self, path: str, body: bytes, headers: Mapping[str, str], query: Mapping[str, str]
    ) -> ClientResponse:
        """Send a request to a path under `/v1`. After a 401 it is sent once more, if a new token can be had."""
        root = self._base.path.rstrip("/").removesuffix("/v1" if self.endpoint.wire == "messages" else "")
        tail = path if self.endpoint.wire == "messages" else path.removeprefix("/v1")
        url = self._base.with_path(root + tail).with_query({**query, **self._base.query})
        timeout = ClientTimeout(total=None, sock_connect=CONNECT_SECONDS, sock_read=SILENCE_SECONDS)

        async def send(token: Token | None) -> ClientResponse:
            signed = {**headers, "content-type": "application/json", **(token.headers if token else {})}
            target = url.with_user(None) if token else url
            return await self._http.post(target, data=body, headers=signed, timeout=timeout, allow_redirects=False)

        token = await self._current(rejected=None)
        reply = await send(token)
        if reply.status == 401:
            await reply.read()
            if (renewed := await self._current(rejected=token)) != token:
                return await send(renewed)
        return reply

    async def _current(self, rejected: Token | None) -> Token | None:
        # A renewal that a trial's end cut short could lose the login's one valid refresh token.
        if self.endpoint.credential and (self._token is None or self._token == rejected or self._token.expired):
            await asyncio.shield(self._renew(self._token, rejected))
        return self._token

    async def _renew(self, stale: Token | None, rejected: Token | None) -> None:
        async with self._renewing:
            if self._token is stale and self.endpoint.credential:
                self._token = await self.endpoint.credential.obtain(self._http, rejected)
                self.secrets.add(self._token.secret)

    async def error_of(self, reply: ClientResponse) -> bytes:
        """An error reply's body, without the key. Providers quote parts of a key that they reject, so that one goes."""
        if reply.status == 401:
            return b""
        return redact(await read_all(reply.content.iter_any()), self.secrets)

    async def probe(self, seconds: float = PROBE_SECONDS) -> None:
        """Make the smallest real request, or raise with the cause and the fix."""
        wire = self.endpoint.wire
        variable = "ANTHROPIC_BASE_URL" if wire == "messages" else "OPENAI_BASE_URL"
        headers = {"anthropic-version": "2023-06-01"} if wire == "messages" else {}
        try:
            async with (
                asyncio.timeout(seconds),
                await self.post(PATHS[wire], json.dumps(self._smallest()).encode(), headers, {}) as reply,
            ):
                error = await self._probe_error(reply)
        except TimeoutError:
            raise InfrastructureError(f"{self.name} gave no answer in {seconds:g} s; check {variable}") from None
        except FAILURES as failure:
            raise InfrastructureError(f"{self.name} is unreachable: {describe(failure)}; check {variable}") from None
        # Some reasoning models call it an error when so few tokens hold no answer; the key and the model are good.
        if error is None or (reply.status == 400 and re.search(r"max_\w*tokens", error)):
            return
        if blame(reply.status, error) is Blame.KEY:
            raise InfrastructureError(f"{self.rejection(reply.status)}; supply one that works")
        said = text(table(table(loads(error)).get("error")).get("message") or " ".join(error.split()))
        raise InfrastructureError(
            f"{self.name} answered HTTP {reply.status} for {self.endpoint.model!r}: {said}; "
            f"check the model's name and {variable}, or try later"
        )

    async def _probe_error(self, reply: ClientResponse) -> str | None:
        if reply.status != 200:
            return (await self.error_of(reply)).decode(errors="replace")
        reader = READERS[self.endpoint.wire]()
        if reply.content_type in ("application/json", "text/html", "text/plain"):
            understood = bool(reader.feed(await read_all(reply.content.iter_any())))
        else:
            understood = any([reader.feed(event.field(b"data")) async for event in events(reply.content.iter_any())])
        if reader.error:
            return redact(json.dumps({"error": reader.error}).encode(), self.secrets).decode()
        return None if understood else "not a model's reply"

    def _smallest(self) -> dict[str, Any]:
        model, messages = self.endpoint.model, [{"role": "user", "content": PROBE_PROMPT}]
        if self.endpoint.wire != "responses":
            cap = "max_tokens" if self.endpoint.wire == "messages" else "max_completion_tokens"
            return {"model": model, "messages": messages, cap: 1}
        # A login's endpoint takes only streamed requests with instructions, and no cap.
        login = isinstance(self.endpoint.credential, CodexLogin)
        bound = {"stream": True, "instructions": "Be brief."} if login else {"max_output_tokens": 16}
        return {"model": model, "input": messages, "store": False, **bound}
