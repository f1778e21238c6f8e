"""`holds reconcile`."""

import asyncio
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import click
import msgspec
from msgspec import inspect

from holds.cli.back_office import counted, money, with_desk
from holds.cli.common import json_option, report, with_node
from holds.reconciliation import files
from holds.reconciliation.formats import FileError, ReadOptions, check_size
from holds.reconciliation.report import OLD_HOLD_DAYS, Report, read_report
from holds.settings import Settings
from holds.settlement.desk import Desk

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _read_options(command: Callable[..., None]) -> Callable[..., None]:
    """A flag for each field of ReadOptions."""
    struct = inspect.type_info(ReadOptions)
    assert isinstance(struct, inspect.StructType)
    for field in reversed(struct.fields):
        assert isinstance(field.type, inspect.Metadata)
        inner = field.type.type
        first = inner.types[0] if isinstance(inner, inspect.UnionType) else inner
        command = click.option(
            f"--{field.name.replace('_', '-')}",
            type=click.Choice(list(map(str, first.values)))
            if isinstance(first, inspect.LiteralType)
            else None,
            is_flag=isinstance(first, inspect.BoolType),
            help=(field.type.extra_json_schema or {})["description"],
        )(command)
    return command


@click.command()
@click.argument("paths", metavar="[FILE]...", nargs=-1, type=_FILE)
@click.option("--dry-run", is_flag=True, help="Read and check the files, and write nothing.")
@_read_options
@click.option("--token-map", type=_FILE, help="Marqeta's map from its report's tokens to its webhooks'.")
@json_option
def reconcile(
    paths: tuple[Path, ...], dry_run: bool, token_map: Path | None, as_json: bool, **given: Any
) -> None:
    """Match bank statements or processor reports with the ledger, and post the rest to suspense.

    Open items are tried again on every run, so with no FILE it does just that, and prints the report.
    Exits with 1 if a file was refused.
    """
    try:
        options = msgspec.convert(
            {name: value for name, value in given.items() if value is not None}, ReadOptions
        )
        tokens = _load(token_map) if token_map else None
    except (msgspec.ValidationError, FileError) as error:
        raise click.UsageError(str(error)) from None
    inputs = [files.File(click.format_filename(path.name), partial(_load, path)) for path in paths]

    async def work(desk: Desk) -> tuple[files.Reading, Report]:
        return await files.reconcile(desk, inputs, options, tokens), await read_report(desk.connection)

    if not dry_run:
        result, balances = with_desk(work)
        fields = msgspec.structs.asdict(result) | {"accounts": balances.accounts}
        ending = list(_describe_report(balances))
    else:
        preview = partial(files.preview, files=inputs, options=options, token_map=tokens)
        result = with_node(preview) if Settings().text("DATABASE_URL") else asyncio.run(preview(None))
        fields, ending = msgspec.structs.asdict(result), ["This was a dry run: nothing was written."]
    for problem in result.errors:
        click.echo(f"Error: {problem}", err=True)
    if as_json or not result.is_refused:
        report(fields, "\n".join([*_describe(result), *ending]), as_json)
    raise SystemExit(1 if result.errors else 0)


def _load(path: Path) -> bytes:
    try:
        check_size(path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        raise FileError(error.strerror) from None


def _describe(result: files.Reading) -> Iterator[str]:
    for each in result.statements:
        opening, closing = (
            "not stated" if amount is None else money(amount, each.currency)
            for amount in (each.opening, each.closing)
        )
        entries = "1 entry" if each.entries == 1 else f"{each.entries:,} entries"
        net = money(each.net, each.currency)
        yield f"Statement {each.id!r}: {entries}, net {net}; opening {opening}, closing {closing}."
    for summary in result.reports:
        net = money(summary.net, summary.currency)
        yield f"Report from {summary.processor}: {counted(summary.rows, 'row')}, net {net} owed."
    yield from (f"Warning: {warning}." for warning in result.warnings)
    if isinstance(result, files.Reconciliation):
        yield (
            f"{counted(result.imported, 'new line')}: {result.matched:,} matched,"
            f" {result.unmatched:,} to suspense. {counted(result.cleared, 'open item')} cleared."
        )


def _describe_report(balances: Report) -> Iterator[str]:
    for account in balances.accounts:
        shown = partial(money, currency=account.currency)
        yield (
            f"{account.bank_account}: bank {shown(account.bank_balance)},"
            f" ledger {shown(account.ledger_balance)}, difference {shown(account.difference)}."
        )
        yield from (f"  {shown(item.amount):>18}  {item.detail}" for item in account.items)
        if account.unexplained:
            yield f"  {shown(account.unexplained):>18}  unexplained"
        if (waiting := account.payouts_in_transit).count:
            payouts, overdue = counted(waiting.count, "payout"), account.payouts_overdue.count
            yield f"  In transit: {payouts}, {shown(waiting.amount)}; {overdue:,} overdue."
    if count := balances.old_holds.count:
        holds, oldest = counted(count, "hold"), balances.old_holds.oldest[0]
        yield f"Open for over {OLD_HOLD_DAYS} days: {holds}. The oldest is {oldest.id}, of {oldest.day}."
    amounts = "".join(
        f", {money(amount, currency)}" for currency, amount in balances.suspense.balances.items()
    )
    yield f"Suspense: {counted(balances.suspense.open_items, 'open item')}{amounts}."
