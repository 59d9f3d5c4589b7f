"""One trial's way to the dataset's checker, whose answers the verifier reads from the record."""

from aiohttp import ClientSession, web
from yarl import URL

from liftbench.records.exchanges import CheckerExchange
from liftbench.runtime.gateway.bodies import MAX_BODY_BYTES, clip, loads, read_all, text
from liftbench.runtime.gateway.recorder import Recorder
from liftbench.runtime.gateway.upstream import FAILURES, crossing, describe


class CheckerRoute:
    def __init__(self, origin: URL, http: ClientSession, recorder: Recorder) -> None:
        self.fault: str | None = None
        self.busy = 0
        self._origin = origin
        self._http = http
        self._recorder = recorder

    async def __call__(self, request: web.BaseRequest) -> web.Response:
        at, body = self._recorder.now(), await read_all(request.content.iter_any())
        url = self._origin.with_path(request.path).with_query(request.query)
        status, answer, headers = 502, b"", {}
        self.busy += 1
        try:
            sent = crossing(request.headers)
            async with self._http.request(request.method, url, data=body, headers=sent, allow_redirects=False) as reply:
                answer = await read_all(reply.content.iter_any())
                status, headers = reply.status, crossing(reply.headers)
        except FAILURES as error:
            self.fault = f"the checker was unreachable: {describe(error)}"
        finally:
            self.busy -= 1
            exchange = CheckerExchange(
                at=at,
                method=request.method,
                path=text(request.path),
                request=clip(loads(body), self._recorder.room)[0],
                status=status,
                response=clip(loads(answer), MAX_BODY_BYTES)[0],
            )
            self._recorder.add(exchange)
        return web.Response(status=status, body=answer, headers=headers)
