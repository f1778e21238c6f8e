"""Bodies in and answers out, in plain ASGI."""

import logging
from typing import Any

import msgspec
from litestar.types import Receive, Send

from holds.db.connections import OUTAGES
from holds.outcomes import Code, Outcome, Refusal
from holds.processors.protocol import Reply

log = logging.getLogger(__name__)

BODY_BYTES_MAX = 2**20
PROBLEM = "application/problem+json"

_JSON_TYPE = (b"content-type", b"application/json")
_PROBLEM_TYPE = (b"content-type", PROBLEM.encode())
_REPLAYED = (b"idempotent-replayed", b"true")
_STATUS_HEADERS = {401: ((b"www-authenticate", b"Bearer"),), 503: ((b"retry-after", b"1"),)}

encode = msgspec.json.Encoder().encode


async def read_body(receive: Receive, limit_bytes: int = BODY_BYTES_MAX) -> bytes:
    chunks, size = [], 0
    while True:
        message = await receive()
        if message["type"] != "http.request":
            raise Refusal(Code.INVALID_REQUEST, "The connection closed before the body had ended.")
        chunks.append(message["body"])
        size += len(message["body"])
        if size > limit_bytes:
            raise Refusal(Code.TOO_LARGE, f"The body is larger than {limit_bytes} bytes.")
        if not message["more_body"]:
            return b"".join(chunks)


def reply_with(outcome: Outcome) -> Reply:
    headers: tuple[tuple[bytes, bytes], ...] = (_JSON_TYPE,)
    if outcome.status >= 400:
        headers = (_PROBLEM_TYPE, *_STATUS_HEADERS.get(outcome.status, ()))
    return Reply(outcome.status, encode(outcome.body), (*headers, _REPLAYED) if outcome.replayed else headers)


def as_json(reply: Reply) -> Reply:
    if _PROBLEM_TYPE in reply.headers:
        return reply
    return Reply(reply.status, reply.body, (_JSON_TYPE, *reply.headers))


async def send_reply(send: Send, reply: Reply) -> None:
    headers = [*reply.headers, (b"content-length", b"%d" % len(reply.body))]
    await send({"type": "http.response.start", "status": reply.status, "headers": headers})
    await send({"type": "http.response.body", "body": reply.body, "more_body": False})


def failure(error: Any) -> Outcome:
    """The answer to a request that ended in an exception."""
    if isinstance(error, Refusal):
        return error.outcome()
    if isinstance(error, OUTAGES):
        log.warning("A request was not served: %s", str(error) or "it timed out")
        return Refusal(Code.UNAVAILABLE, "The database is not available. Try again.").outcome()
    log.error("A request failed", exc_info=error)
    return Refusal(Code.INTERNAL_ERROR, "The request failed.").outcome()
