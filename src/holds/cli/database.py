"""`holds migrate`."""

import asyncio

import click

from holds.access import audit
from holds.cli.common import cli_actor, json_option, report
from holds.db import migrations
from holds.db.connections import Connection
from holds.settings import Settings


@click.command()
@json_option
def migrate(as_json: bool) -> None:
    """Create the schema, or bring it up to date. Safe to repeat."""
    applied = asyncio.run(migrations.migrate(Settings().database_url, _record))
    report(
        {"applied": applied}, f"Applied {', '.join(applied)}." if applied else "Already up to date.", as_json
    )


async def _record(connection: Connection, applied: list[str]) -> None:
    command = click.get_current_context().command_path
    await audit.write(connection, cli_actor(), "command", command, applied=applied)
