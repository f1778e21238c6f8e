"""Authorisations at half of peak load while heavy work goes on: `./run bench busy`."""

import json
import time
import uuid
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import batched, chain

import click
import msgspec
import uvloop

from loadtests import database, paced, wrk
from loadtests.routes import IBAN
from loadtests.runner import SHARED_CARDS, say
from loadtests.scenarios import CARDS, MANY_CARDS
from loadtests.stack import POSITIVE, ledger
from loadtests.systems import API_KEY, Command, Holds

MERCHANTS = 10_000
BATCH_COMMANDS = 10_000
BATCHES = 5  # One after the other. A single one is over too soon to give a steady p99.

Work = Callable[[], object]


@click.command(context_settings={"show_default": True})
@click.option("--holds", "count", type=POSITIVE, default=100_000, help="To expire, and to settle.")
def main(count: int) -> None:
    """Print the latency of authorisations that arrive at a fixed rate, beside each kind of heavy work."""
    with ledger() as holds, holds.serving():
        holds.add_cards(SHARED_CARDS, CARDS)
        wrk.send(MANY_CARDS, holds.url, API_KEY, SHARED_CARDS, 2)
        rate = wrk.send(MANY_CARDS, holds.url, API_KEY, SHARED_CARDS, 10).per_second / 2
        figures = {}
        for prepare in (nothing, batch, settlement, expiries):
            say(f"Preparing: {prepare.__name__}.")
            work = prepare(holds, count)
            sample = uvloop.run(paced.send(holds.url, SHARED_CARDS, rate, work))
            say(f"Beside {prepare.__name__}: p99 {sample.p99_ms:.1f} ms")
            figures[prepare.__name__] = {
                "seconds": round(sample.commands / sample.per_second, 1),
                "median_ms": round(sample.median_ms, 1),
                "p99_ms": round(sample.p99_ms, 1),
            }
        holds.run("verify")
    click.echo(json.dumps({"per_second": round(rate), "beside": figures}, indent=2))


def nothing(holds: Holds, _: int) -> Work:
    database.wait_for_feed(holds.database_url)
    return lambda: time.sleep(10)


def batch(holds: Holds, _: int) -> Work:
    payments = chain.from_iterable(_payments(BATCHES * BATCH_COMMANDS // 2, captured=True))
    bodies = [msgspec.json.encode({"commands": some}) for some in batched(payments, BATCH_COMMANDS)]
    client = holds.client()

    def work() -> None:
        with client:
            for body in bodies:
                if client.post("/v1/batch", content=body).content.count(b'"status":201') != BATCH_COMMANDS:
                    raise wrk.BenchmarkError("A batch failed.")

    return work


def settlement(holds: Holds, count: int) -> Work:
    bank = {"currency": "USD", "name": "Benchmark", "iban": IBAN, "bic": "COBADEFFXXX"}
    holds.submit([[{"op": "create_bank_account", "id": "main", **bank}]])
    holds.submit(
        [{"op": "create_merchant", "id": f"shop_{n}", "fee_bps": 150, **bank}] for n in range(MERCHANTS)
    )
    holds.submit(_payments(count, captured=True))
    database.wait_for_feed(holds.database_url)
    client = holds.client()

    def work() -> None:
        with client:
            answer = client.post("/v1/settlements", headers={"Idempotency-Key": "busy"})
        if database.value(holds.database_url, "SELECT count(*) FROM payout") != min(count, MERCHANTS):
            raise wrk.BenchmarkError(f"The settlement did not pay every merchant: {answer.text[:400]}")

    return work


def expiries(holds: Holds, count: int) -> Work:
    due_at = datetime.now(UTC) + timedelta(seconds=5 + count / 5_000)
    holds.submit(_payments(count, captured=False, expires_at=due_at))
    if (wait_s := (due_at - datetime.now(UTC)).total_seconds()) < 0:
        raise wrk.BenchmarkError("The holds began to expire before all of them were made.")
    time.sleep(wait_s)

    def work() -> None:
        while database.value(holds.database_url, "SELECT min(due_at) <= now() FROM open_hold"):
            time.sleep(0.5)

    return work


def _payments(count: int, *, captured: bool, **fields: object) -> Iterator[list[Command]]:
    """On the same cards as the authorisations that are being timed."""
    for number in range(count):
        id, card = str(uuid.uuid4()), f"{SHARED_CARDS}{number % CARDS}"
        purchase = {"amount": 1_000, "currency": "USD", "merchant": {"id": f"shop_{number % MERCHANTS}"}}
        authorize: Command = {"op": "authorize", "key": id, "id": id, "card": card, **purchase, **fields}
        yield [authorize, {"op": "capture", "key": id, "hold": id}] if captured else [authorize]


if __name__ == "__main__":
    main(prog_name="./run bench busy")
