"""Settlement runs, their files, and payouts."""

import msgspec
from litestar import get, post

from holds.access.scopes import Scope
from holds.console.forms import read_form
from holds.console.rendering import Answer, attachment
from holds.console.visit import PAGE_ROWS, Visit, address_of
from holds.fields import record_id
from holds.outcomes import found
from holds.settlement import files, payouts, run
from holds.settlement.desk import open_desk
from holds.settlement.statements import payout_statement, statement_rows
from holds.spreadsheet import csv_lines

_RUNS = """
SELECT run.id::text, a.currency, count(*) AS payouts, sum(p.amount)::bigint AS amount,
       count(*) FILTER (WHERE p.status = 'created') AS unfiled,
       count(*) FILTER (WHERE p.status IN ('created', 'exported')) AS in_transit,
       count(*) FILTER (WHERE p.status IN ('rejected', 'returned')) AS failed
FROM unnest($1::bigint[]) run (id),
     LATERAL (SELECT * FROM payout WHERE settlement_id = run.id OFFSET 0) p
JOIN ledger_account a ON a.id = p.bank_account_id GROUP BY 1, 2 ORDER BY 2
"""
_RUNS_A_PAGE = 15  # Each one's payouts are added up.


@get("/settlements")
async def runs(visit: Visit) -> Answer:
    async with visit.node.pool.acquire() as db:
        page = await run.list_settlements(db, msgspec.structs.replace(visit.window, limit=_RUNS_A_PAGE))
        totals = await db.fetch(_RUNS, [int(each.id or 0) for each in page.data])
        return visit.page("settlements", page=page, totals=totals, waiting=await files.list_files(db, None))


@get("/settlements/{id:str}")
async def one_run(visit: Visit, id: str) -> Answer:
    number = record_id(id) or 0
    async with visit.node.pool.acquire() as db:
        return visit.page(
            "settlement",
            run=await run.read_settlement(db, number),
            totals=await db.fetch(_RUNS, [number]),
            files=await files.list_files(db, number),
            page=await payouts.list_payouts(db, visit.window, None, number, None),
            carried_max=PAGE_ROWS,
        )


@post("/settlements/{id:str}/files/{name:str}")
async def download(visit: Visit, id: str, name: str) -> Answer:
    """A POST, because the file then counts as collected. Whoever has it can have the bank pay it."""
    visit.caller.require(Scope.OPERATE)
    await read_form(visit.request, visit.cookie)
    async with open_desk(visit.node, visit.caller.actor) as desk:
        prepared = await files.prepare_files(desk, record_id(id) or 0)
        file = found(next((file for file in prepared if file.name == name), None), "file")
        visit.node.audit.record(
            visit.caller.actor, "console.download", name, address=address_of(visit.request)
        )
        return attachment(await files.download(desk, file), file.name, "application/xml")


@get("/payouts")
async def all_payouts(visit: Visit) -> Answer:
    merchant = visit.text("merchant")
    async with visit.node.pool.acquire() as db:
        page = await payouts.list_payouts(db, visit.window, merchant, None, None)
    return visit.page("payouts", merchant=merchant, page=page)


@get("/payouts/{id:str}")
async def payout(visit: Visit, id: str) -> Answer:
    async with visit.node.pool.acquire() as db:
        statement = await payout_statement(db, record_id(id), with_lines=False)
        return visit.page(
            "payout",
            statement=statement,
            payout=statement.payout,
            creditor=msgspec.json.decode(statement.payout.creditor),
            resumed=(await payouts.get_payout(db, record_id(id))).resumed,
            events=await payouts.payout_history(db, record_id(id)),
        )


@get("/payouts/{id:str}/lines")
async def payout_lines(visit: Visit, id: str) -> Answer:
    async with visit.node.pool.acquire() as db:
        statement = await payout_statement(db, record_id(id))
    content = "".join(csv_lines(statement_rows(statement))).encode()
    return attachment(content, f"payout-{statement.payout.id}.csv", "text/csv")


ROUTES = [runs, one_run, download, all_payouts, payout, payout_lines]
