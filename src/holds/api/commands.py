"""The POSTs under /v1 that go to the engine."""

import asyncio
from itertools import batched
from typing import Any

from msgspec import Struct

from holds.access.scopes import Caller
from holds.commands import Request
from holds.jobs.new_merchants import reclassify
from holds.metrics.meter import count_batched
from holds.node import Node
from holds.outcomes import Code, Outcome, Refusal
from holds.parsing import HOLD_ACTIONS, convert, invalid, parse, parse_item, read_object

BATCH = "batch"
BATCH_COMMANDS_MAX = 10_000
BATCH_BYTES_MAX = 16 * 2**20
_SLICE = 20  # Commands read before other requests get a turn.

PATHS = {
    "/v1/holds": "authorize",
    "/v1/deposits": "deposit",
    "/v1/withdrawals": "withdraw",
    "/v1/transfers": "transfer",
    "/v1/exchanges": "exchange",
    "/v1/transactions": "journal",
    "/v1/accounts": "create_account",
    "/v1/cards": "create_card",
    "/v1/merchants": "create_merchant",
    "/v1/bank-accounts": "create_bank_account",
    "/v1/batch": BATCH,
}
# /v1/{collection}/{id}/{action}
ACTIONS = {("holds", op.replace("_", "-")): op for op in HOLD_ACTIONS} | {
    ("transactions", "reverse"): "reverse"
}


class Batch(Struct, forbid_unknown_fields=True):
    commands: list[Any]


class Result(Struct, gc=False):
    status: int
    body: Any


def match(path: str) -> tuple[str, str | None] | None:
    """The operation that a path stands for, and the hold or transaction that it names."""
    if path in PATHS:
        return PATHS[path], None
    parts = path.split("/")
    if len(parts) == 5 and parts[1] == "v1" and (op := ACTIONS.get((parts[2], parts[4]))):
        return op, parts[3]
    return None


async def run_one(
    node: Node, op: str, target: str | None, body: bytes, key: str | None, caller: Caller
) -> Outcome:
    request = caller.permit(op, parse(op, read_object(body), target, key, caller.actor))
    outcome = await node.engine.submit(request)
    if op == "create_merchant" and outcome.status == 201:
        await reclassify(node, {outcome.body.id: 0})  # A job does the pages after the first.
    return outcome


async def run_batch(node: Node, body: bytes, caller: Caller) -> Outcome:
    items = convert(read_object(body), Batch).commands
    if len(items) > BATCH_COMMANDS_MAX:
        raise invalid(f"`commands` has more than {BATCH_COMMANDS_MAX} items.")
    if node.engine.obstacle:
        raise Refusal(Code.UNAVAILABLE, node.engine.obstacle)
    parsed: list[Request | Outcome] = []
    for some in batched(items, _SLICE):
        parsed += [_parse(item, caller) for item in some]
        await asyncio.sleep(0)
    requests = [each for each in parsed if isinstance(each, Request)]
    answers = await node.engine.submit_in_order(requests)
    count_batched(requests, answers)
    decided = iter(answers)
    outcomes = (next(decided) if isinstance(each, Request) else each for each in parsed)
    return Outcome(200, {"results": [Result(outcome.status, outcome.body) for outcome in outcomes]})


def _parse(item: Any, caller: Caller) -> Request | Outcome:
    try:
        op = item.get("op") if isinstance(item, dict) else None
        return caller.permit(str(op).replace("-", "_"), parse_item(item, caller.actor))
    except Refusal as refusal:
        return refusal.outcome()
