"""Does an action once, however often its form arrives, and not before it is in the audit log."""

import asyncio
import re
from hashlib import sha256

import msgspec

from holds.access import audit
from holds.access.scopes import Caller
from holds.card_data import refuse_card_data
from holds.commands import key_digest
from holds.console.actions.action import Action, Order
from holds.console.forms import Form
from holds.db.connections import OUTAGES
from holds.node import Node
from holds.outcomes import Code, Refusal
from holds.parsing import invalid

REASON_LENGTH_MAX = 255
TWIN_WAIT_S = 60.0
_POLL_S = 0.05

_CLAIM = "INSERT INTO console_action (id, actor) VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING true"
_FORGET_OLD = """
DELETE FROM console_action WHERE id = ANY (ARRAY(
    SELECT id FROM console_action WHERE began_at < now() - interval '1 day' FOR UPDATE SKIP LOCKED
))
"""
_RESULT = "SELECT location FROM console_action WHERE id = $1"
_FINISH = "UPDATE console_action SET notice = $2, location = $3 WHERE id = $1"


async def perform(node: Node, caller: Caller, type: type[Action], form: Form) -> str:
    """Returns where to send the operator."""
    action, reason = type.of(form.fields), form.fields.get("reason", "")
    if not 0 < len(reason) <= REASON_LENGTH_MAX:
        raise invalid(f"Give a reason, of at most {REASON_LENGTH_MAX} characters.")
    for name in ("reason", *(input.name for input in type.inputs)):
        refuse_card_data(form.fields.get(name), name)
    # `once` is new on every page, so the same fields are a repeat only if they come from the same page.
    content = [sha256(upload.content).hexdigest() for upload in form.uploads.values()]
    essence = msgspec.json.encode([caller.actor, form.fields.get("once"), reason, action, content])
    order = Order(node, caller, reason, key_digest(action.name, essence.decode()), form.uploads)

    for _ in range(int(TWIN_WAIT_S / _POLL_S)):
        async with node.pool.acquire() as connection:
            twin = await connection.fetchrow(_RESULT, order.key)
        if twin and twin["location"]:
            return str(twin["location"])
        if not twin and await _claim(action, order):
            return await _run(action, order)
        await asyncio.sleep(_POLL_S)
    raise Refusal(Code.UNAVAILABLE, "This is still running, or was interrupted. Look before trying again.")


async def _claim(action: Action, order: Order) -> bool:
    async with order.node.transaction() as connection:
        if claimed := await connection.fetchval(_CLAIM, order.key, order.caller.actor):
            files = {field: upload.name for field, upload in order.uploads.items()}
            detail = {"reason": order.reason} | msgspec.to_builtins(action) | files
            given = {name: value for name, value in detail.items() if value}
            await audit.write(
                connection, order.caller.actor, f"console.{action.name}", action.subject, **given
            )
            await connection.execute(_FORGET_OLD)
    return bool(claimed)


async def _run(action: Action, order: Order) -> str:
    node = order.node
    try:
        review = await action.review(node)
        done = await action.run(order)
    except (Refusal, *OUTAGES) as error:
        code = error.code if isinstance(error, Refusal) else Code.UNAVAILABLE
        node.audit.record(order.caller.actor, f"console.{action.name}.refused", action.subject, code=code)
        async with node.transaction() as connection:  # So that the same form can be sent again.
            await connection.execute("DELETE FROM console_action WHERE id = $1", order.key)
        raise
    location = done.location or review.back
    location += f"{'&' if '?' in location else '?'}done={order.key}"
    async with node.transaction() as connection:
        await connection.execute(_FINISH, order.key, done.notice, location)
    return location


async def notice_of(node: Node, id: str, actor: str) -> str | None:
    if not re.fullmatch("[0-9a-f]{32}", id):
        return None
    async with node.pool.acquire() as connection:
        notice: str | None = await connection.fetchval(
            "SELECT notice FROM console_action WHERE id = $1 AND actor = $2", id, actor
        )
    return notice
