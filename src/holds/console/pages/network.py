"""Captures that are owed to the network, because they name no registered merchant."""

from litestar import get

from holds.console.actions.settlement import NETWORK_ENTRIES_AT_ONCE
from holds.console.rendering import Answer
from holds.console.visit import PAGE_ROWS, Visit
from holds.queries.balances import trial_balance
from holds.queries.paging import Page
from holds.settlement.unassigned import UnassignedHold, UnassignedTotal, latest_unassigned


@get("/network")
async def network(visit: Visit) -> Answer:
    merchant = visit.text("merchant")
    show = "payments" if merchant else visit.choice("show", "merchants", "payments")
    async with visit.node.pool.acquire() as db:
        lines = (await trial_balance(db, None, None)).accounts
        stretch = await latest_unassigned(db, visit.window.after, NETWORK_ENTRIES_AT_ONCE)
    holds = [(id, hold) for id, hold in stretch.data if merchant in (None, hold.merchant)]
    page: Page[UnassignedHold] | Page[UnassignedTotal]
    if show == "merchants":
        page = Page(_by_merchant([hold for _, hold in holds]), stretch.next)
    else:
        cursor = str(holds[PAGE_ROWS - 1][0]) if len(holds) > PAGE_ROWS else stretch.next
        page = Page([hold for _, hold in holds[:PAGE_ROWS]], cursor)
    owed = [line for line in lines if line.account.startswith("system:network:") and line.posted]
    return visit.page(
        "network", show=show, merchant=merchant, page=page, owed=owed, stretch=NETWORK_ENTRIES_AT_ONCE
    )


def _by_merchant(holds: list[UnassignedHold]) -> list[UnassignedTotal]:
    totals: dict[tuple[str | None, str], UnassignedTotal] = {}
    for hold in holds:
        first = UnassignedTotal(hold.merchant, hold.merchant_name, hold.currency, 0, 0)
        total = totals.setdefault((hold.merchant, hold.currency), first)
        total.holds += 1
        total.amount += hold.amount
    return sorted(totals.values(), key=lambda total: (total.currency, -total.amount))


ROUTES = [network]
