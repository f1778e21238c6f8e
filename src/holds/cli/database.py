"""`holds migrate`."""

import asyncio

import click

from holds.cli.common import json_option, report
from holds.db import migrations
from holds.settings import Settings


@click.command()
@json_option
def migrate(as_json: bool) -> None:
    """Create the schema, or bring it up to date. Safe to repeat."""
    applied = asyncio.run(migrations.migrate(Settings().database_url))
    report(
        {"applied": applied}, f"Applied {', '.join(applied)}." if applied else "Already up to date.", as_json
    )
