"""Forgets the overdrafts that have been made good, so that counting the rest stays cheap."""

from holds.node import Node
from holds.queries.overdrawn import OVERDRAWN

_FORGET = f"""
DELETE FROM overdraft WHERE account_id = ANY (ARRAY(
    SELECT account_id FROM overdraft EXCEPT SELECT id FROM ({OVERDRAWN}) still
))
"""


async def forget_repaid(node: Node) -> bool:
    async with node.pool.acquire() as connection:
        # Losing this commit loses nothing, so there is no need to wait for the disk or the standby.
        await connection.execute(f"SET LOCAL synchronous_commit = off; {_FORGET}")
    return False
