"""The `holds` command."""

import click

from holds.cli import database, demo, dev, keys, serve, verify
from holds.cli.common import Commands


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="holds")
def main() -> None:
    """A card authorisation hold engine on an append-only, double-entry PostgreSQL ledger."""


for command in (demo.demo, dev.dev, database.migrate, keys.keys, serve.serve, verify.verify):
    main.add_command(command)
