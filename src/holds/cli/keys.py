"""`holds keys`."""

import click

from holds.access.key_store import KeyView, create_key, list_keys, revoke_key
from holds.access.scopes import Scope
from holds.cli.common import cli_actor, json_option, report, with_node
from holds.cli.output import table
from holds.db.connections import OUTAGES
from holds.node import Node


@click.group()
def keys() -> None:
    """Make, list and revoke API keys."""


@keys.command()
@click.argument("name")
@click.option(
    "--scope",
    "chosen",
    type=click.Choice([*map(str, Scope), "all"]),
    multiple=True,
    required=True,
    help="What the key may do. Repeat it for several.",
)
@json_option
def create(name: str, chosen: tuple[str, ...], as_json: bool) -> None:
    """Make a key and print it, this once. What it does is recorded as done by key:NAME.

    \b
    No scope implies another:
      read        Look at accounts, holds and reports, and log in to the console.
      authorize   Place holds, and capture, void or refund them.
      move_money  Deposit, withdraw, transfer, exchange, post and reverse.
      force       Send `force: true`, with the command's own scope.
      operate     Run accounts, cards, the inbox, settlement and reconciliation.
      admin       Change merchants, bank accounts and webhook endpoints; read the audit log.
    """
    scopes = [scope for scope in Scope if scope in chosen or "all" in chosen]

    async def work(node: Node) -> str:
        async with node.transaction() as connection:
            return await create_key(connection, name, scopes, cli_actor())

    key = with_node(work)
    report({"name": name, "scopes": scopes, "key": key}, key, as_json)


@keys.command("list")
@json_option
def show(as_json: bool) -> None:
    """List the keys' names and scopes."""

    async def work(node: Node) -> list[KeyView]:
        async with node.pool.acquire() as connection:
            return await list_keys(connection)

    found = with_node(work)
    rows = [
        (key.name, key.created_at.date(), "revoked" if key.revoked_at else "active", ", ".join(key.scopes))
        for key in found
    ]
    listed = table(("Name", "Made", "Status", "Scopes"), rows)
    report({"keys": found}, listed if found else "There are no keys: see `holds keys create`.", as_json)


@keys.command()
@click.argument("name")
@json_option
def revoke(name: str, as_json: bool) -> None:
    """Stop a key for good, on every node within 5 seconds."""

    async def work(node: Node) -> None:
        # A leaked key must stop even while the standby is away.
        async with node.pool.acquire() as connection, connection.transaction():
            await connection.execute("SET LOCAL synchronous_commit = local")
            await revoke_key(connection, name, cli_actor())
        try:
            async with node.transaction():
                pass
        except OUTAGES as error:
            raise click.ClickException(
                f"The key is revoked, but a failover could undo that. {error} Run this again later."
            ) from None

    with_node(work)
    report({"name": name, "revoked": True}, f"Revoked {name}.", as_json)
