"""Captures that are owed to the network, because they name no registered merchant."""

from litestar import get

from holds.console.rendering import Answer
from holds.console.visit import Visit
from holds.settlement.unassigned import list_unassigned, unassigned_by_merchant

MERCHANTS_MAX = 200


@get("/network")
async def network(visit: Visit) -> Answer:
    merchant = visit.text("merchant")
    show = "payments" if merchant else visit.choice("show", "merchants", "payments")
    async with visit.node.pool.acquire() as db:
        if show == "payments":
            page = await list_unassigned(db, visit.window, merchant)
            return visit.page("network", show=show, merchant=merchant, page=page)
        totals = await unassigned_by_merchant(db, MERCHANTS_MAX)
    return visit.page("network", show=show, merchant=None, totals=totals, cut=len(totals) == MERCHANTS_MAX)


ROUTES = [network]
