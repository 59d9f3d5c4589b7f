"""Matches one server's JSON-RPC requests with their answers, and records each pair."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from liftbench.records.exchanges import McpExchange
from liftbench.runtime.gateway.bodies import clip, table, tables, text
from liftbench.runtime.gateway.recorder import Recorder

NO_ANSWER = "the server's reply held no answer"


@dataclass(eq=False)
class Call:
    channel: Hashable
    """Where its id is unique and its answer may come: an MCP session, or else its own HTTP request."""
    id: Any
    method: str
    params: dict[str, Any]
    at: float


def _messages(body: Any) -> list[dict[str, Any]]:
    return tables(body if isinstance(body, list) else [body])


class Calls:
    def __init__(self, server: str, recorder: Recorder) -> None:
        self._server = server
        self._recorder = recorder
        self.pending: list[Call] = []

    def sent(self, channel: Hashable, body: Any) -> list[Call]:
        """Note what the agent sent, and return the requests among it."""
        calls = []
        for message in _messages(body):
            params = table(message.get("params"))
            if message.get("method") == "notifications/cancelled":
                self.fail(self._find(channel, params.get("requestId")), "the agent cancelled it")
            elif "method" in message and "id" in message:
                calls.append(Call(channel, message["id"], text(message["method"]), params, self._recorder.now()))
        self.pending += calls
        return calls

    def received(self, channel: Hashable, body: Any, *, heard: bool) -> None:
        """Note what the server sent. An answer that the agent no longer waited for is no success."""
        for message in _messages(body):
            for call in [] if "method" in message else self._find(channel, message.get("id")):
                if not isinstance(message.get("result"), dict):
                    error = table(message.get("error"))
                    self._end(call, error=text(f"{error.get('message')} ({error.get('code')})"))
                elif heard:
                    self._end(call, result=message["result"])
                else:
                    self._end(call, error="the agent stopped waiting for the answer")

    def fail(self, calls: list[Call], error: str, *, unreachable: bool = False) -> None:
        for call in [call for call in calls if call in self.pending]:
            self._end(call, error=error, unreachable=unreachable)

    def _find(self, channel: Hashable, request_id: Any) -> list[Call]:
        return [call for call in self.pending if call.channel == channel and call.id == request_id][:1]

    def _end(
        self, call: Call, *, result: dict[str, Any] | None = None, error: str | None = None, unreachable: bool = False
    ) -> None:
        self.pending.remove(call)
        is_call = call.method == "tools/call"
        listed = result is not None and call.method == "tools/list"
        arguments, cut_arguments = clip(call.params.get("arguments"), self._recorder.room)
        kept, cut_result = clip(result if is_call or result is None else {}, self._recorder.room)
        exchange = McpExchange(
            at=call.at,
            server=self._server,
            method=call.method,
            tool=text(call.params.get("name")) if is_call else None,
            arguments=arguments,
            result=kept,
            tools=tuple(text(tool.get("name")) for tool in tables(table(result).get("tools"))) if listed else None,
            error=error,
            unreachable=unreachable,
            clipped=cut_arguments or cut_result,
        )
        self._recorder.add(exchange)
