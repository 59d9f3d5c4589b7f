"""One trial's way to one MCP server, over streamable HTTP or SSE."""

import shlex
from collections.abc import Hashable

from aiohttp import ClientResponse, ClientSession, web
from yarl import URL

from liftbench.runtime.gateway.bodies import Event, TooLarge, events, loads, read_all, redact
from liftbench.runtime.gateway.calls import NO_ANSWER, Call, Calls
from liftbench.runtime.gateway.recorder import Recorder
from liftbench.runtime.gateway.upstream import FAILURES, Stream, crossing, describe, gone
from liftbench.runtime.mcp.servers import Server

MAX_REDIRECTS = 3
# These say that the server is not there for us, whatever the agent asked of it.
UNAVAILABLE = (401, 502, 503, 504)
MESSAGES = "/liftbench/messages/"


class McpRoute:
    """Forwards only the server's own MCP address, so its credentials open nothing else and nothing goes unrecorded."""

    def __init__(self, server: Server, url: URL, http: ClientSession, secrets: set[str], recorder: Recorder) -> None:
        self.calls = Calls(server.name, recorder)
        self.fault: str | None = None
        self._name = server.name
        self._headers = {name.lower(): value for name, value in server.headers.items()}
        self._sse = server.transport == "sse"
        self._path = URL(server.address or "").path.rstrip("/")
        self._url = url
        self._http = http
        self._secrets = secrets
        self._sse_endpoints: dict[str, URL] = {}

    async def __call__(self, request: web.BaseRequest) -> web.StreamResponse:
        url = self._url if request.path.rstrip("/") == self._path else self._sse_endpoints.get(request.path)
        if url is None or request.method not in ("GET", "POST", "DELETE"):
            return web.Response(status=404, text="Not Found")
        body = await read_all(request.content.iter_any()) if request.method == "POST" else None
        messages = body and loads(body)
        if body is not None and not isinstance(messages, dict | list):
            error = {"code": -32700, "message": "Parse error"}
            return web.json_response({"jsonrpc": "2.0", "id": None, "error": error}, status=400)
        session = request.path if request.path in self._sse_endpoints else request.headers.get("Mcp-Session-Id")
        channel = session or object()
        calls = self.calls.sent(channel, messages)
        try:
            async with await self._send(request, url, body) as reply:
                response = await self._relay(request, reply, channel, calls)
        except FAILURES as error:
            if self._essential(request):
                self._unreachable(calls, error)
            return web.Response(status=502, text=f"liftbench gateway: the MCP server {self._name} gave no answer")
        # In a session the answer may still come on another stream.
        if not session:
            self.calls.fail(calls, NO_ANSWER)
        return response

    async def _send(self, request: web.BaseRequest, url: URL, body: bytes | None) -> ClientResponse:
        headers = crossing(request.headers) | self._headers
        for _ in range(MAX_REDIRECTS):
            reply = await self._http.request(request.method, url, data=body, headers=headers, allow_redirects=False)
            moved = self._on_server(url, reply.headers.get("Location", "")) if reply.status in (307, 308) else None
            if moved is None:
                break
            reply.release()
            url = moved
        return reply

    def _on_server(self, base: URL, reference: str) -> URL | None:
        """An address that the server named, unless it would take our headers to another host."""
        try:
            url = base.join(URL(reference))
            return url if url.origin() == self._url.origin() else None
        except ValueError:
            return None

    async def _relay(
        self, request: web.BaseRequest, reply: ClientResponse, channel: Hashable, calls: list[Call]
    ) -> web.StreamResponse:
        headers = crossing(reply.headers, self._secrets)
        if reply.content_type != "text/event-stream":
            body = redact(await read_all(reply.content.iter_any()), self._secrets)
            if reply.status in UNAVAILABLE and self._essential(request):
                self._unavailable(calls, f"HTTP {reply.status}")
            self.calls.received(channel, loads(body), heard=not gone(request))
            if reply.status >= 300:
                self.calls.fail(calls, f"HTTP {reply.status}")
            return web.Response(status=reply.status, body=body, headers=headers)
        stream = Stream(request, reply.status, headers)
        await stream.write()
        try:
            async for event in events(reply.content.iter_any()):
                if event.field(b"event") == b"endpoint":
                    channel = self._adopt(reply.url, event)
                    await stream.write(f"event: endpoint\ndata: {channel}\n\n".encode())
                    continue
                event = Event(redact(event.raw, self._secrets))
                self.calls.received(channel, loads(event.field(b"data")), heard=not gone(request))
                await stream.write(event.raw)
                if gone(request) and not any(call.channel == channel for call in self.calls.pending):
                    break
        except FAILURES as error:
            stream.abort()
            on_sse = [call for call in self.calls.pending if call.channel == channel and channel in self._sse_endpoints]
            if unanswered := [call for call in calls if call in self.calls.pending] or on_sse:
                self._unreachable(unanswered, error)
        return stream.response

    def _essential(self, request: web.BaseRequest) -> bool:
        """An agent does not miss a streamable session's optional stream, or the answer to its goodbye."""
        return request.method == "POST" or self._sse

    def _adopt(self, base: URL, event: Event) -> str:
        """Give the address where an SSE session takes its messages a name behind the door."""
        path = f"{MESSAGES}{len(self._sse_endpoints)}"
        if url := self._on_server(base, event.field(b"data").decode(errors="replace")):
            self._sse_endpoints[path] = url
        return path

    def _unreachable(self, calls: list[Call], error: BaseException) -> None:
        if isinstance(error, TooLarge):
            self.calls.fail(calls, str(error))
        else:
            self._unavailable(calls, describe(error))

    def _unavailable(self, calls: list[Call], cause: str) -> None:
        self.fault = self.fault or f"the MCP server {self._name!r} was unreachable: {cause}"
        self.calls.fail(calls, cause, unreachable=True)


def launch_script(server: Server) -> str:
    """What the launcher of a stdio server evaluates in the sandbox."""
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in server.env.items())
    return f"{exports}exec {shlex.join([server.command or '', *server.args])}\n"
