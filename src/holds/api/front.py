"""Takes every request. Those that move money are answered here, in plain ASGI, which is a fifth faster."""

from collections.abc import Mapping
from time import perf_counter
from typing import Any

from litestar import Litestar
from litestar.types import Receive, Send

from holds.access.scopes import Caller
from holds.api import commands
from holds.api.admission import Gates, Ticket
from holds.api.guard import record_refusal
from holds.api.observing import Observer
from holds.api.webhooks import run_webhook
from holds.api.wire import failure, read_body, reply_with, send_reply
from holds.logs import Call, current_call
from holds.metrics.meter import OK, count, result_of
from holds.outcomes import Code, Outcome, Refusal
from holds.parsing import invalid
from holds.processors.protocol import Reply


class Front:
    def __init__(self, site: Litestar) -> None:
        self.site = site
        self._state = site.state
        self._observer = Observer()
        self._gates = Gates()

    async def __call__(self, scope: Any, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.site(scope, receive, send)
        path, posted = scope["path"], scope["method"] == "POST"
        call = Call(scope, perf_counter())
        current_call.set(call)
        caller = None
        try:
            if "\0" in path:
                raise Refusal(Code.NOT_FOUND, "There is nothing at this address.")
            if posted and (route := commands.match(path)):
                call.operation, headers = route[0], dict(scope["headers"])
                caller = await self._state.node.keys.bearer(headers.get(b"authorization", b""))
                outcome = await self._command(*route, caller, headers, scope, receive)
                call.result, reply = result_of(outcome), reply_with(outcome)
            elif posted and path.startswith("/webhooks/"):
                reply = await self._webhook(path, scope, receive)
            else:
                return await self._pass_on(call, receive, send)
        except Exception as error:
            outcome = failure(error)
            call.result, reply = result_of(outcome), reply_with(outcome)
            record_refusal(self._state.node, scope, reply.status, caller.actor if caller else None)
        count(call)
        await send_reply(send, reply if call.result == OK else self._observer.unsuccessful(call, reply))

    async def _command(
        self,
        op: str,
        target: str | None,
        caller: Caller,
        headers: Mapping[bytes, bytes],
        scope: Any,
        receive: Receive,
    ) -> Outcome:
        if scope["query_string"]:
            raise invalid("This request takes its fields in the body, and none in the address.")
        if op == commands.BATCH:
            with Ticket(self._gates.batches, receive) as ticket:
                body = await read_body(ticket.receive, commands.BATCH_BYTES_MAX)
                return await commands.run_batch(self._state.node, body, caller)
        key = headers.get(b"idempotency-key", b"").decode(errors="backslashreplace")
        with Ticket(self._gates.commands, receive) as ticket:
            body = await read_body(ticket.receive)
            return await commands.run_one(self._state.node, op, target, body, key, caller)

    async def _webhook(self, path: str, scope: Any, receive: Receive) -> Reply:
        gate = self._gates.questions if path.endswith("/authorize") else self._gates.events
        # The sender is not known yet, so it takes no place at the gate until it has begun to send.
        first = await receive()
        with Ticket(gate, receive, first) as ticket:
            body = await read_body(ticket.receive)
            return await run_webhook(self._state.node, path, dict(scope["headers"]), body)

    async def _pass_on(self, call: Call, receive: Receive, send: Send) -> None:
        if call.scope["path"] in ("/health", "/metrics"):  # They matter most under load.
            return await self.site(call.scope, receive, send)
        with Ticket(self._gates.site, receive) as ticket:
            ticket.start_timer()
            await self._observer.through(self.site, call, ticket.receive, send)
