"""Notes how each request ended: all are counted, and those that went wrong are logged under their id."""

import logging
from http import HTTPStatus
from time import perf_counter
from typing import Any

from litestar.types import ASGIApp, Receive, Send

from holds.card_numbers import mask_card_numbers
from holds.logs import Call
from holds.metrics.meter import FAILURES, OK, count, verdict
from holds.outcomes import STATUSES
from holds.processors.protocol import Reply

log = logging.getLogger("holds.requests")

LINES_A_SECOND_MAX = 20  # A node that is shedding load must not spend its time on saying so.
_UNCOUNTED = ("/health", "/metrics", "/console/static/")
_CODES = {status: str(code) for code, status in reversed(STATUSES.items())} | {409: "conflict"}


class Observer:
    def __init__(self) -> None:
        self._second = self._lines = 0

    def unsuccessful(self, call: Call, reply: Reply) -> Reply:
        """Logs a request that was refused or failed, and gives its reply the id."""
        if verdict(call.source, call.operation, call.result) in ("ok", "declined"):
            return reply
        self._log(call, reply.status)
        return Reply(reply.status, reply.body, (*reply.headers, (b"x-request-id", call.id.encode())))

    async def through(self, site: ASGIApp, call: Call, receive: Receive, send: Send) -> None:
        """Has the site serve a request, and learns the result from its answer."""
        path = call.scope["path"]
        if path.startswith(_UNCOUNTED):
            return await site(call.scope, receive, send)
        call.source = "console" if path.startswith("/console") else "api"
        call.operation = "read" if call.scope["method"] in ("GET", "HEAD") else "change"

        async def send_noting(message: Any) -> None:
            if message["type"] == "http.response.start":
                if (status := message["status"]) >= HTTPStatus.BAD_REQUEST:
                    call.result = _CODES.get(status, "refused") if call.result == OK else call.result
                    self._log(call, status)
                    message["headers"] = [*message["headers"], (b"x-request-id", call.id.encode())]
                count(call)
            await send(message)

        await site(call.scope, receive, send_noting)

    def _log(self, call: Call, status: int) -> None:
        now = perf_counter()
        if int(now) != self._second:
            self._second, self._lines = int(now), 0
        self._lines += 1
        if self._lines > LINES_A_SECOND_MAX:
            return
        method, path = call.scope["method"], mask_card_numbers(call.scope["path"])[:200]
        fields = {
            "method": method,
            "path": path,
            "status": status,
            "code": call.result,
            "duration_ms": round((now - call.started) * 1000, 1),
        }
        level = logging.WARNING if call.result in FAILURES else logging.INFO
        why = f" ({mask_card_numbers(call.detail)[:200]!r})" if call.detail else ""
        log.log(level, "%s %r: %s%s", method, path, call.result, why, extra={"fields": fields})
