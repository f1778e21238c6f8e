"""Captures that are owed to the network, because they name no registered merchant."""

from litestar import get

from holds.console.rendering import Answer
from holds.console.visit import Visit
from holds.queries.balances import trial_balance
from holds.queries.paging import Page
from holds.settlement.unassigned import (
    NETWORK_ENTRIES_AT_ONCE,
    UnassignedHold,
    UnassignedTotal,
    list_unassigned,
    whole_stretch,
)


@get("/network")
async def network(visit: Visit) -> Answer:
    merchant = visit.text("merchant")
    show = "payments" if merchant else visit.choice("show", "merchants", "payments")
    page: Page[UnassignedHold] | Page[UnassignedTotal]
    async with visit.node.pool.acquire() as db:
        lines = (await trial_balance(db, None, None)).accounts
        if show == "merchants":
            stretch = await whole_stretch(db, visit.window.after, None)
            page = Page(_by_merchant(stretch.data), stretch.next)
        else:
            page = await list_unassigned(db, visit.window, merchant)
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
