"""Times `holds settle` and `holds reconcile` on a large day: `./run bench settlement`."""

import asyncio
import os
import platform
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from itertools import batched
from pathlib import Path
from typing import Any

import click
import msgspec
from holds.commands import Request
from holds.db import migrations
from holds.db.private import SetupError, postgres
from holds.node import Node, open_node
from holds.parsing import parse
from holds.settings import Settings
from holds.simulator.bank import Booking, statement
from rich.console import Console
from rich.progress import track

from loadtests.stack import POSITIVE, SCRATCH

OUR_IBAN, MERCHANT_IBAN = "DE89370400440532013000", "NL91ABNA0417164300"
CUSTOMERS = 1_000
DEPOSIT = 10**9
UNKNOWN_SHARE = 0.05  # Of the statement's entries, which go to suspense.

Operation = tuple[str, dict[str, Any]]


@click.command(context_settings={"show_default": True})
@click.option("--captures", type=POSITIVE, default=1_000_000)
@click.option("--merchants", type=POSITIVE, default=10_000)
@click.option(
    "--entries", type=POSITIVE, default=100_000, help="Of the statement: payouts, deposits and 5% unknown."
)
@click.option("--verify/--no-verify", default=True, help="Run `holds verify` at the end.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def main(captures: int, merchants: int, entries: int, verify: bool, as_json: bool) -> None:
    """Fill a private ledger through the engine, which is not timed. Then settle it, and reconcile it."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the data is deleted then, too.
    unknown = round(entries * UNKNOWN_SHARE)
    if not (merchants <= captures and merchants + unknown < entries):
        raise click.UsageError("Every merchant needs a capture, and an entry in the statement.")
    SCRATCH.mkdir(exist_ok=True)
    try:
        with (
            tempfile.TemporaryDirectory(prefix="bench-", dir=SCRATCH) as folder,
            postgres(Path(folder)) as url,
        ):
            variables = os.environ | {"HOLDS_DATABASE_URL": url, "HOLDS_DURABILITY": "single-node"}
            results = _measure(
                variables, Path(folder), captures, merchants, entries - merchants - unknown, unknown
            )
            if verify:
                _timed(variables, "verify")
    except SetupError as error:
        raise click.ClickException(str(error)) from error

    machine = f"{os.cpu_count()} {platform.machine()} cores"
    if as_json:
        sizes = {"captures": captures, "merchants": merchants, "entries": entries}
        click.echo(msgspec.json.encode({"machine": machine} | sizes | results))
        return
    sizes_of = {
        "settle": f"{captures:,} captures for {merchants:,} merchants",
        "reconcile": f"{entries:,} entries",
    }
    for name, figures in results.items():
        click.echo(
            f"holds {name}, {sizes_of[name]}: {figures['seconds']} s, {figures['peak_mb']} MB at its peak"
        )
    click.echo(f"{machine}, shared with PostgreSQL.")


def _measure(
    variables: dict[str, str], folder: Path, captures: int, merchants: int, deposits: int, unknown: int
) -> dict[str, dict[str, float]]:
    # A command's peak memory starts from that of its parent, so this process is kept small.
    with ProcessPoolExecutor(1) as helper:
        helper.submit(_fill, variables, captures, merchants, deposits).result()
        settled, settling = _timed(variables, "settle", "--out", str(folder / "payments"))
        payouts = [(payout["amount"], payout["end_to_end_id"]) for payout in settled["payouts"]]
        helper.submit(_write_statement, folder / "statement.xml", payouts, deposits, unknown).result()
    reconciled, reconciling = _timed(variables, "reconcile", str(folder / "statement.xml"))
    found = len(payouts), reconciled["matched"], reconciled["unmatched"]
    if found != (merchants, merchants + deposits, unknown):
        raise click.ClickException(f"Payouts, matches and open items are not as they should be: {found}.")
    return {"settle": settling, "reconcile": reconciling}


def _timed(variables: dict[str, str], *arguments: str) -> tuple[Any, dict[str, float]]:
    """The command's result, and what it took. Its progress bar shows on a terminal."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "holds", *arguments, "--json"]
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise click.ClickException(f"`holds {arguments[0]}` failed: {output[:1000].decode()}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    figures = {
        "seconds": round(time.perf_counter() - started, 1),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),  # Without PostgreSQL's.
        "peak_mb": round(peak_bytes / 10**6),
    }
    return msgspec.json.decode(output), figures


def _fill(variables: dict[str, str], captures: int, merchants: int, deposits: int) -> None:
    asyncio.run(migrations.migrate(variables["HOLDS_DATABASE_URL"]))
    terms = {"iban": MERCHANT_IBAN, "fee_bps": 150, "fee_fixed": 10, "reserve_bps": 500, "reserve_days": 30}
    amounts = random.Random(1)

    def deposit(n: int) -> Operation:
        return "deposit", {"account": f"c{n % CUSTOMERS}", "amount": DEPOSIT, "external_ref": f"TOPUP-{n}"}

    def capture(n: int) -> Operation:
        fields = {"account": f"c{n % min(CUSTOMERS, deposits)}", "amount": amounts.randrange(100, 10_000)}
        return "authorize", fields | {"merchant": {"id": f"m{n % merchants}"}, "capture": True}

    async def fill() -> None:
        async with open_node(Settings(variables)) as node:
            await _submit(node, [("create_bank_account", {"id": "main", "iban": OUR_IBAN})])
            await _submit(node, (("create_account", {"id": f"c{n}"}) for n in range(CUSTOMERS)))
            await _submit(node, (("create_merchant", {"id": f"m{n}"} | terms) for n in range(merchants)))
            await _submit(node, map(deposit, range(deposits)))
            console = Console(stderr=True)
            numbers = track(range(captures), "Capturing", console=console, transient=True)
            await _submit(node, map(capture, numbers))

    asyncio.run(fill())


async def _submit(node: Node, operations: Iterable[Operation]) -> None:
    requests: Iterable[Request] = (
        parse(op, fields | {"currency": "EUR"}, None, f"{n}", "bench")
        for n, (op, fields) in enumerate(operations)
    )
    for some in batched(requests, 2_048):
        for outcome in await node.engine.submit_in_order(list(some)):
            if outcome.code:
                raise click.ClickException(f"The ledger could not be filled: {outcome.body.detail}")


def _write_statement(path: Path, payouts: list[tuple[int, str]], deposits: int, unknown: int) -> None:
    bookings = [Booking(-amount, id, text=f"Payout {id}") for amount, id in payouts]
    bookings += [Booking(DEPOSIT, reference=f"TOPUP-{n}", text="For my card") for n in range(deposits)]
    bookings += [Booking(n + 1, text=f"Invoice 2024-{n}") for n in range(unknown)]
    random.Random(1).shuffle(bookings)
    with path.open("w", encoding="utf-8") as file:
        file.writelines(statement(OUR_IBAN, "EUR", 1, datetime.now(UTC).date(), 0, bookings))


if __name__ == "__main__":
    main(prog_name="./run bench settlement")
