"""Settlements, payouts and their files."""

from typing import Annotated, Any

from litestar import Response, get, post
from msgspec import Meta, Struct

from holds.access.scopes import Scope
from holds.api.routes.back_office import Formatted, Incoming, at_desk, attachment, csv_file
from holds.api.routes.common import PAGE_ROWS_MAX, Paging, found, read_fields, respond
from holds.card_data import refuse_card_data
from holds.fields import Id, Reference, Time, in_utc, record_id
from holds.node import Node
from holds.outcomes import Code, Outcome
from holds.parsing import convert
from holds.profiles import PainVersion
from holds.queries.paging import Page
from holds.settlement import files, payouts, run, unassigned
from holds.settlement.desk import Desk, open_desk
from holds.settlement.statements import PayoutStatement, payout_statement, statement_rows


class SettlementBody(Struct, forbid_unknown_fields=True):
    until: Time | None = None
    dry_run: bool = False
    pain_version: PainVersion | None = None

    def __post_init__(self) -> None:
        self.until = in_utc(self.until, "until")


class PayoutBody(Struct, forbid_unknown_fields=True):
    reason: Reference | None = None

    def __post_init__(self) -> None:
        refuse_card_data(self.reason, "reason")


class MerchantFilter(Paging):
    merchant: Reference | None = None


class PayoutFilter(Paging):
    merchant: Id | None = None
    settlement: Annotated[int, Meta(ge=0, lt=10**18)] | None = None
    status: payouts.Status | None = None


_PAYOUT_ACTION: dict[str, Any] = {
    "body": PayoutBody,
    "answers": payouts.PayoutView,
    "refusals": [Code.WRONG_STATUS],
    "keyed": True,
}


@post("/settlements", needs=Scope.OPERATE, body=SettlementBody, answers=run.Settlement, keyed=True)
async def post_settlement(node: Node, request: Incoming, actor: str) -> Response[bytes]:
    """Pay merchants what is due.

    A dry run changes nothing, and needs no key.
    """
    fields = await read_fields(request)
    body = convert(fields, SettlementBody)

    async def settle(desk: Desk) -> run.Settlement:
        return await run.settle(desk, body.until, dry_run=body.dry_run, version=body.pain_version)

    if not body.dry_run:
        return await at_desk(node, request, "settle", fields, settle)
    async with open_desk(node, actor) as desk:
        return respond(Outcome(201, await settle(desk)))


@get("/settlements")
async def get_settlements(node: Node, query: Paging) -> Page[run.Run]:
    """List settlements."""
    async with node.pool.acquire() as db:
        return await run.list_settlements(db, query.window)


@get("/settlements/{id:str}")
async def get_settlement(node: Node, id: str) -> run.Settlement:
    """Read a settlement: its payouts, and what it carried forward."""
    async with node.pool.acquire() as db:
        return await run.read_settlement(db, record_id(id))


# Whoever has a payment file can have the bank pay it, so reading one takes more than `read`.
@get("/settlements/{id:str}/files", needs=Scope.OPERATE)
async def get_files(node: Node, id: str, actor: str) -> Page[files.PaymentFile]:
    """Collect a settlement's pain.001 files, with their contents."""
    async with open_desk(node, actor) as desk:
        prepared = await files.prepare_files(desk, found(record_id(id), "settlement"))
        for file in prepared:
            file.content = (await files.download(desk, file)).decode()
        return Page(prepared, None)


@get("/settlements/{id:str}/files/{name:str}", needs=Scope.OPERATE, gives=["application/xml"])
async def get_file(node: Node, id: str, name: str, actor: str) -> Response[bytes]:
    """Collect one pain.001 file. It is the same bytes every time."""
    async with open_desk(node, actor) as desk:
        prepared = await files.prepare_files(desk, found(record_id(id), "settlement"))
        file = found(next((file for file in prepared if file.name == name), None), "file")
        return attachment(await files.download(desk, file), file.name, "application/xml")


@get("/payouts")
async def get_payouts(node: Node, query: PayoutFilter) -> Page[payouts.PayoutView]:
    """List payouts."""
    async with node.pool.acquire() as db:
        return await payouts.list_payouts(db, query.window, query.merchant, query.settlement, query.status)


@get("/payouts/{id:str}")
async def get_payout(node: Node, id: str) -> payouts.PayoutView:
    """Read a payout."""
    async with node.pool.acquire() as db:
        return (await payouts.get_payout(db, record_id(id))).view()


@get("/payouts/{id:str}/events")
async def get_payout_events(node: Node, id: str) -> Page[payouts.PayoutEvent]:
    """List what has happened to a payout."""
    async with node.pool.acquire() as db:
        return Page(await payouts.payout_history(db, record_id(id)), None)


@get("/payouts/{id:str}/statement", answers=PayoutStatement)
async def get_payout_statement(node: Node, id: str, query: Formatted) -> Response[PayoutStatement]:
    """Read a payout from gross to net, as JSON or CSV."""
    async with node.pool.acquire() as db:
        statement = await payout_statement(db, record_id(id))
    if query.format == "csv":
        return csv_file(statement_rows(statement), f"payout-{statement.payout.id}.csv")
    return Response(statement)


@post("/payouts/{id:str}/reject", needs=Scope.OPERATE, **_PAYOUT_ACTION)
async def reject_payout(node: Node, request: Incoming, id: str) -> Response[bytes]:
    """Mark a payout as rejected by the bank. Its amount goes back to the merchant's balance."""
    body = convert(await read_fields(request), PayoutBody)
    return await at_desk(
        node, request, "reject", body, lambda desk: payouts.reject(desk, record_id(id), body.reason)
    )


@post("/payouts/{id:str}/resume", needs=Scope.OPERATE, **_PAYOUT_ACTION)
async def resume_payout(node: Node, request: Incoming, id: str) -> Response[bytes]:
    """Allow payouts again to the account that returned this one."""
    body = convert(await read_fields(request), PayoutBody)
    return await at_desk(
        node, request, "resume", body, lambda desk: payouts.resume(desk, record_id(id), body.reason)
    )


@get("/unassigned-captures")
async def get_unassigned(node: Node, query: MerchantFilter) -> Page[unassigned.UnassignedHold]:
    """List the holds whose captures are owed to the network, for want of a registered merchant."""
    async with node.pool.acquire() as db:
        return await unassigned.list_unassigned(db, query.window, query.merchant)


@get("/unassigned-captures/merchants")
async def get_unassigned_totals(node: Node) -> Page[unassigned.UnassignedTotal]:
    """Add up what is owed to the network by merchant id, largest first."""
    async with node.pool.acquire() as db:
        return Page(await unassigned.unassigned_by_merchant(db, PAGE_ROWS_MAX), None)


ROUTES: list[Any] = [
    post_settlement,
    get_settlements,
    get_settlement,
    get_files,
    get_file,
    get_payouts,
    get_payout,
    get_payout_events,
    get_payout_statement,
    reject_payout,
    resume_payout,
    get_unassigned,
    get_unassigned_totals,
]
