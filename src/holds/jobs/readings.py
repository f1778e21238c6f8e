"""Notes the state of the ledger now and then, for the console's charts."""

from holds.metrics.gauges import read_state
from holds.metrics.history import keep_readings
from holds.node import Node


async def take_readings(node: Node) -> bool:
    state = await read_state(node)
    async with node.pool.acquire() as connection:
        await keep_readings(connection, state.readings())
    return False
