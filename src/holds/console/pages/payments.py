"""Holds, which the console calls payments, and transactions."""

import msgspec
from litestar import get

from holds.console import lookups
from holds.console.rendering import Answer, attachment
from holds.console.visit import PAGE_ROWS, Visit
from holds.db.connections import DatabaseUnavailable
from holds.engine.movements import REVERSIBLE
from holds.feed.proofs import prove
from holds.fields import record_id
from holds.outcomes import DECLINES, Refusal, found
from holds.queries.exceptions import list_exceptions
from holds.queries.holds import read_holds
from holds.queries.paging import Window
from holds.queries.transactions import list_transactions, read_transactions

_KIN = """
SELECT (SELECT hold_id FROM reservation WHERE id = $1) AS hold,
       (SELECT id FROM payout WHERE id = $1) AS payout,
       (SELECT id FROM ledger_transaction WHERE reverses_id = $1) AS reversed_by
"""


@get("/holds")
async def payments(visit: Visit) -> Answer:
    account, merchant = visit.text("account"), visit.text("merchant")
    # Only an account's open holds have an index that gives them in order.
    show = visit.choice("show", "all", *(["open"] if account else [] if merchant else ["declined"]))
    async with visit.node.pool.acquire() as db:
        if show == "declined":
            return visit.page("declines", page=await lookups.declined_holds(db, visit.window))
        page = await lookups.payments(db, visit.window, account, "open" if show == "open" else None, merchant)
    return visit.page("holds", page=page, show=show, account=account, merchant=merchant)


@get("/holds/{id:str}")
async def payment(visit: Visit, id: str) -> Answer:
    async with visit.node.pool.acquire() as db:
        stored = found((await read_holds(db, [id])).get(id), "payment")
        hold, facts = stored.view(), stored.facts
        refused = next(
            (fact for fact in facts if fact.declined and fact.declined == hold.decline_reason), None
        )
        return visit.page(
            "hold",
            hold=hold,
            facts=facts,
            refused=refused,
            then=refused and await lookups.circumstances(db, refused, hold.account, hold.card),
            explanations=DECLINES,
            transactions=await read_transactions(db, [fact.id for fact in facts if fact.posted]),
            exceptions=await list_exceptions(db, Window(limit=PAGE_ROWS, newest_first=True), None, id, None),
        )


@get("/transactions")
async def transactions(visit: Visit) -> Answer:
    async with visit.node.pool.acquire() as db:
        return visit.page("transactions", page=await list_transactions(db, visit.window, None, None, None))


@get("/transactions/{id:str}")
async def transaction(visit: Visit, id: str) -> Answer:
    node, number = visit.node, record_id(id) or 0
    async with node.pool.acquire() as db:
        view = found((await read_transactions(db, [number])).get(number), "transaction")
        kin = await db.fetchrow(_KIN, number)
    try:
        proof = await prove(node.pool, number, node.settings.replicated)
        objection = proof.objection([proof.checkpoint.public_key or b""])
    except (Refusal, DatabaseUnavailable) as error:
        proof, objection = None, str(error)
    reversible = view.type in REVERSIBLE
    return visit.page(
        "transaction", transaction=view, kin=kin, reversible=reversible, proof=proof, objection=objection
    )


@get("/transactions/{id:str}/proof")
async def proof_file(visit: Visit, id: str) -> Answer:
    proof = await prove(visit.node.pool, record_id(id) or 0, visit.node.settings.replicated)
    return attachment(msgspec.json.encode(proof), f"proof-{proof.transaction}.json", "application/json")


ROUTES = [payments, payment, transactions, transaction, proof_file]
