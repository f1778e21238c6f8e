"""The processors' endpoints."""

import asyncio
from collections.abc import Mapping

from holds.api.wire import as_json
from holds.inbox.delivery import receive
from holds.logs import current_call
from holds.metrics.meter import result_of
from holds.node import Node
from holds.outcomes import Code, Refusal
from holds.processors.protocol import Processor, Question, Reply

# Shares of the processor's time limit. The rest is left for the network.
START_WITHIN = 0.5
ANSWER_WITHIN = 0.75


async def run_webhook(node: Node, path: str, headers: Mapping[bytes, bytes], body: bytes) -> Reply:
    name, _, endpoint = path.removeprefix("/webhooks/").partition("/")
    processor = node.processors.get(name)
    if not (processor and processor.configured and endpoint in ("authorize", "events")):
        raise Refusal(Code.NOT_FOUND, "There is no such webhook, or its processor is not configured.")
    call = current_call.get()
    call.source, call.operation = name, endpoint
    is_authentic = processor.is_authentic_question if endpoint == "authorize" else processor.is_authentic
    if not is_authentic(headers, body):
        raise Refusal(Code.UNAUTHORIZED, "The signature or credentials are wrong.")
    if endpoint == "authorize":
        return as_json(await _answer(node, processor, processor.question(body, headers)))
    await receive(node, processor, processor.messages(body))
    return as_json(processor.acknowledgement)


async def _answer(node: Node, processor: Processor, question: Question) -> Reply:
    if isinstance(question.request, Refusal):
        call = current_call.get()
        call.result, call.detail = question.request.code, question.request.detail
        return question.answer(question.request.outcome())
    if question.live is (not node.live):
        current_call.get().result = "wrong_mode"
        return question.answer(Refusal(Code.INVALID_REQUEST, "The request is for the other mode.").outcome())
    try:
        async with asyncio.timeout(processor.limit_s * ANSWER_WITHIN):
            outcome = await node.engine.submit(question.request, processor.limit_s * START_WITHIN)
    except TimeoutError:
        # If the approval commits after all, the processor's report of the decline releases it.
        outcome = Refusal(Code.UNAVAILABLE, "There was no decision in time.").outcome()
    current_call.get().result = result_of(outcome)
    return question.answer(outcome)
