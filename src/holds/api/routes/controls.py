"""What a card has spent against its limits."""

from litestar import get

from holds.api.routes.common import found
from holds.node import Node
from holds.queries.usage import CardUsage, card_usage


@get("/cards/{id:str}/usage")
async def get_card_usage(node: Node, id: str) -> CardUsage:
    async with node.pool.acquire() as db:
        return found(await card_usage(db, id), "card")


ROUTES = [get_card_usage]
