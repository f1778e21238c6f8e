"""What commands share: a node to work with, and output for people or for scripts."""

import asyncio
import getpass
import os
from collections.abc import Awaitable, Callable
from typing import TypeVar

import click
import msgspec

from holds.access import audit
from holds.db.migrations import check_schema
from holds.node import Node, open_node
from holds.settings import Settings

_T = TypeVar("_T")

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")


def report(result: object, text: str, as_json: bool) -> None:
    click.echo(msgspec.json.encode(result) if as_json else text)


def cli_actor() -> str:
    """Who is running this command."""
    try:
        return f"cli:{getpass.getuser()}"
    except KeyError:  # A container's user may have no name.
        return f"cli:{os.getuid()}"


def record_command(**detail: object) -> None:
    """Puts this command in the audit log, as `with_node` does."""
    url, command = Settings().database_url, click.get_current_context().command_path
    asyncio.run(check_schema(url))
    asyncio.run(audit.write_now(url, cli_actor(), "command", command, **detail))


def with_node(work: Callable[[Node], Awaitable[_T]]) -> _T:
    """Runs `work` against the database of HOLDS_DATABASE_URL."""

    async def run() -> _T:
        settings = Settings()
        await check_schema(settings.database_url)
        async with open_node(settings) as node:
            node.audit.record(cli_actor(), "command", click.get_current_context().command_path)
            return await work(node)

    return asyncio.run(run())
