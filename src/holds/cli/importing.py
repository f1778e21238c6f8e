"""`holds import`."""

import gc
import re
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click
import msgspec

from holds.cli.common import cli_actor, json_option, report, with_node
from holds.cli.output import money, progress, table
from holds.importing import applying, planning
from holds.importing.rows import read_time
from holds.importing.sheet import Options
from holds.node import Node
from holds.reconciliation.formats.errors import FileError
from holds.reconciliation.formats.options import ReadOptions

_FILES = {
    "accounts": "id, currency, and perhaps balance, credit_limit, status, metadata.",
    "merchants": "id, currency, and perhaps balance and any field of the API's.",
    "balances": "account, balance. The posted balance, held money included.",
    "cards": "token, account, and perhaps status and spend controls.",
    "holds": "id, processor, card or account, amount (what is still held), and more.",
}


def _file_options(command: Callable[..., None]) -> Callable[..., None]:
    for kind, columns in reversed(_FILES.items()):
        path = click.Path(exists=True, dir_okay=False, path_type=Path)
        command = click.option(f"--{kind}", type=path, help=f"Columns: {columns}")(command)
    return command


def _cut(_context: click.Context, _option: click.Parameter, text: str | None) -> datetime | None:
    try:
        time = None if text is None else read_time(text).astimezone(UTC)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    if time and time > datetime.now(UTC):
        raise click.BadParameter("it is in the future")
    if time and time.microsecond:
        raise click.BadParameter("give a whole second, as some processors time their events no finer")
    return time


@click.command("import")
@_file_options
@click.option("--as-of", metavar="TIME", callback=_cut, help="When the balances and holds were taken.")
@click.option("--units", type=click.Choice(["major", "minor"]), help="Whether 1250 is 1250.00 or 12.50.")
@click.option("--decimal-mark", type=click.Choice(["point", "comma"]), help="How to read 1,234.")
@click.option("--encoding", default="utf-8", show_default=True, help="The files' encoding.")
@click.option("--skip-column", "skipped", metavar="HEADING", multiple=True, help="A column to leave out.")
@click.option("--dry-run", is_flag=True, help="Check the files and show the totals, and write nothing.")
@json_option
def import_(
    as_of: datetime | None, skipped: tuple[str, ...], dry_run: bool, as_json: bool, **given: Any
) -> None:
    """Move an existing programme in, from CSV files.

    Every row is checked before anything is written, and running it again is safe. A movement that
    occurred before --as-of is taken to be in the opening balances, and is never posted.
    """
    files = {kind: path for kind in _FILES if (path := given.pop(kind))}
    if not files:
        raise click.UsageError(f"Give at least one file: {', '.join(f'--{kind}' for kind in _FILES)}.")
    options = Options(ReadOptions(**given), skipped)
    # Millions of rows stay alive until the end, and collecting would walk them over and over.
    gc.set_threshold(1_000_000, 1_000, 1_000)

    async def work(node: Node) -> planning.Summary:
        with progress() as bar:
            task = bar.add_task("Checking", total=None)

            def announce(name: str) -> None:
                bar.update(task, description=f"Checking {name}")

            async with node.pool.acquire() as connection:
                plan = await planning.plan(connection, files, as_of, options, cli_actor(), announce)
            if not dry_run:
                bar.reset(task, description="Importing", total=sum(map(len, plan.stages)))
                await applying.apply(node.engine, plan, lambda count: bar.advance(task, count))
        return plan.summary

    try:
        summary = with_node(work)
    except FileError as error:
        raise click.ClickException(_with_flags(f"{error}\nNothing was imported.")) from None
    report({"dry_run": dry_run} | msgspec.structs.asdict(summary), _describe(summary, dry_run), as_json)


def _with_flags(message: str) -> str:
    """The table reader names its options as the API does."""
    return re.sub(
        r"(?:the option )?\b(decimal_mark|encoding)(=|(?=,| names))",
        lambda found: f"--{found[1].replace('_', '-')}{found[2]}",
        message,
    )


def _describe(summary: planning.Summary, dry_run: bool) -> str:
    counts = [
        (kind, each.new, each.existing) for kind, each in summary.counts.items() if each.new or each.existing
    ]
    parts = [table(("", "To import" if dry_run else "Imported", "Already there"), counts)]
    totals = (summary.customer_balances, summary.held, summary.other_balances)
    if currencies := sorted({currency for total in totals for currency in total}):
        rows = [(code, *(money(total[code], code) for total in totals)) for code in currencies]
        parts.append(table(("", "Customers' balances", "Held", "Other balances"), rows))
    if summary.left_out:
        parts.append(f"Left out as totals or remarks: {', '.join(summary.left_out)}.")
    if dry_run:
        parts.append("This was a dry run: nothing was written.")
    return "\n\n".join(parts)
