"""`holds rebuild`."""

import asyncio

import click

from holds.cli.common import json_option, record_command, report
from holds.cli.streaming import progress_bar, with_connection
from holds.feed.rebuild import STEPS
from holds.node import open_node
from holds.settings import Settings


@click.command()
@json_option
def rebuild(as_json: bool) -> None:
    """Make everything that is derived again from the ledger's rows. The service can keep running."""
    record_command()
    for name, step in STEPS.items():
        with progress_bar(f"Rebuilding the {name}"):
            with_connection(step)
    rebuilt = list(STEPS)
    if Settings().text("REDIS_URL"):
        if not asyncio.run(_clear_cache()):
            raise click.ClickException(f"Rebuilt the {', '.join(rebuilt)}, but Redis could not be reached.")
        rebuilt.append("read models")
    report({"rebuilt": rebuilt}, f"Rebuilt the {', '.join(rebuilt)}.", as_json)


async def _clear_cache() -> bool:
    async with open_node(Settings()) as node:
        return await node.cache.clear()
