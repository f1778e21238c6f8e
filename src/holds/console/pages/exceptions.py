"""What the networks forced on the ledger, and what came of it."""

from litestar import get

from holds.console.rendering import Answer
from holds.console.visit import Visit
from holds.queries.exceptions import list_exceptions
from holds.queries.overdrawn import list_overdrawn
from holds.queries.unmatched import list_unmatched


@get("/exceptions")
async def exceptions(visit: Visit) -> Answer:
    show = visit.choice("show", "all", "disputable", "unmatched", "overdrawn")
    async with visit.node.pool.acquire() as db:
        if show == "unmatched":
            return visit.page("unmatched", show=show, page=await list_unmatched(db, visit.window))
        if show == "overdrawn":
            return visit.page("overdrawn", show=show, page=await list_overdrawn(db, visit.window))
        page = await list_exceptions(db, visit.window, None, None, None, show == "disputable" or None)
    return visit.page("exceptions", show=show, page=page)


ROUTES = [exceptions]
