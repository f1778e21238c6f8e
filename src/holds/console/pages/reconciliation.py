"""Suspense, statements, and how each bank account reconciles."""

from typing import Any

import msgspec
from litestar import get

from holds.console.rendering import Answer
from holds.console.visit import Visit
from holds.fields import record_id
from holds.outcomes import found
from holds.queries.paging import Window
from holds.reconciliation import report, suspense


@get("/suspense")
async def items(visit: Visit) -> Answer:
    status: Any = visit.choice("status", "open", "matched", "assigned", "written_off")
    async with visit.node.pool.acquire() as db:
        summary = await suspense.suspense_summary(db)
        page = await suspense.list_items(db, visit.window, status, None)
    return visit.page("suspense", status=status, summary=summary, page=page, details=_details)


@get("/suspense/{id:str}")
async def item(visit: Visit, id: str) -> Answer:
    async with visit.node.pool.acquire() as db:
        item = await suspense.read_item(db, record_id(id))
        events = await suspense.item_history(db, record_id(id))
    return visit.page("item", item=item, details=_details(item), events=events)


@get("/statements")
async def statements(visit: Visit) -> Answer:
    show = visit.choice("show", "statements", "reconciliation")
    async with visit.node.pool.acquire() as db:
        if show == "reconciliation":
            return visit.page("reconciliation", show=show, report=await report.read_report(db))
        return visit.page("statements", show=show, page=await report.list_statements(db, visit.window, None))


@get("/statements/{id:str}")
async def statement(visit: Visit, id: str) -> Answer:
    number = record_id(id) or 0
    async with visit.node.pool.acquire() as db:
        first = (await report.list_statements(db, Window(number + 1, 1, newest_first=True), None)).data
        statement = found(next((each for each in first if each.id == id), None), "statement")
        window = msgspec.structs.replace(visit.window, newest_first=False)
        page = await suspense.list_statement_lines(db, window, number)
    return visit.page("statement", statement=statement, page=page, details=_details)


def _details(item: suspense.Item) -> dict[str, Any]:
    return msgspec.json.decode(item.details, type=dict[str, Any])


ROUTES = [items, item, statements, statement]
