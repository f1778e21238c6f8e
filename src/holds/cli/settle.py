"""`holds settle`."""

import os
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import get_args

import click
import msgspec

from holds.cli.back_office import counted, money, with_desk
from holds.cli.common import json_option, report
from holds.fields import Time, in_utc
from holds.profiles import PainVersion
from holds.settlement import run
from holds.settlement.desk import Desk
from holds.settlement.files import PaymentFile, write_files

LISTED_MAX = 50


def _time(_context: click.Context, _option: click.Parameter, text: str | None) -> datetime | None:
    try:
        return in_utc(msgspec.convert(text, Time | None), "until")
    except (msgspec.ValidationError, ValueError):
        raise click.BadParameter("write it with an offset, as in 2024-07-01T17:00:00+02:00") from None


@click.command()
@click.option(
    "--until", metavar="TIME", callback=_time, help="Settle what is due at this time.  [default: now]"
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write every payment file that has not been collected into this folder.",
)
@click.option("--dry-run", is_flag=True, help="Show what would be paid, and change nothing.")
@click.option(
    "--pain-version",
    type=click.Choice(get_args(PainVersion)),
    help="Of pain.001.  [default: the bank account's]",
)
@click.option(
    "--again",
    type=click.IntRange(1, 10**18),
    metavar="SETTLEMENT",
    help="Settle nothing, and write an earlier settlement's files again.",
)
@json_option
def settle(
    until: datetime | None,
    out: Path | None,
    dry_run: bool,
    pain_version: PainVersion | None,
    again: int | None,
    as_json: bool,
) -> None:
    """Pay merchants what is due, and write pain.001 files for the bank."""
    if again and (not out or until or dry_run or pain_version):
        raise click.UsageError("--again takes --out, and no option that settles.")
    folder = None if dry_run else out
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise click.BadParameter("the folder cannot be written to", param_hint="--out")

    async def work(desk: Desk) -> tuple[run.Settlement, list[PaymentFile]]:
        if again:
            settlement = await run.read_settlement(desk.connection, again)
        else:
            settlement = await run.settle(desk, until, dry_run=dry_run, version=pain_version)
        return settlement, await write_files(desk, folder, again) if folder else []

    settlement, files = with_desk(work)
    text = "\n".join(_describe(settlement, files, folder))
    report(msgspec.structs.asdict(settlement) | {"files": files}, text, as_json)


def _describe(settlement: run.Settlement, files: list[PaymentFile], folder: Path | None) -> Iterator[str]:
    name = "A dry run" if settlement.dry_run else f"Settlement {settlement.id}"
    totals = "".join(f", {money(amount, currency)}" for currency, amount in settlement.totals.items())
    payouts = counted(len(settlement.payouts), "payout")
    yield f"{name}, until {settlement.until:%Y-%m-%d %H:%M:%S} UTC: {payouts}{totals}."
    yield from _listed(
        [(each.merchant, money(each.amount, each.currency), "") for each in settlement.payouts]
    )
    if carried := settlement.carried_forward:
        yield "Carried forward:"
        yield from _listed(
            [(c.merchant, money(c.amount, c.currency), c.reason.replace("_", " ")) for c in carried]
        )
    for file in files:
        assert folder
        total = money(file.total, file.currency)
        yield f"Wrote {folder / file.name}: {counted(file.payouts, 'payout')}, {total}."
    if settlement.payouts and not (folder or settlement.dry_run):
        yield "No file was written. To collect it, run `holds settle --out DIR`."


def _listed(rows: list[tuple[str, str, str]]) -> Iterator[str]:
    width = max((len(row[0]) for row in rows[:LISTED_MAX]), default=0)
    for merchant, amount, note in rows[:LISTED_MAX]:
        yield f"  {merchant:<{width}}  {amount:>18}  {note}".rstrip()
    if len(rows) > LISTED_MAX:
        yield f"  and {len(rows) - LISTED_MAX:,} more, which --json lists"
