"""`holds verify`."""

import asyncio

import click

from holds.cli.common import json_option, report
from holds.db.connections import SERVICE, connect
from holds.db.migrations import check_schema
from holds.settings import Settings
from holds.verify import invariants


@click.command()
@json_option
def verify(as_json: bool) -> None:
    """Re-derive everything from the ledger's rows. Exits with 1, naming the first bad row."""
    verdict = asyncio.run(_verify(Settings().database_url))
    text = f"Verified {verdict.transactions:,} transactions." if verdict.ok else f"FAILED: {verdict.fault}."
    report(verdict, text, as_json)
    raise SystemExit(0 if verdict.ok else 1)


async def _verify(url: str) -> invariants.Verdict:
    await check_schema(url)
    connection = await connect(url, SERVICE | {"idle_in_transaction_session_timeout": "0"})
    try:
        return await invariants.verify(connection)
    finally:
        await connection.close()
