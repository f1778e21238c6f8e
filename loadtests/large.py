"""A large ledger beside a small one: `./run bench large`."""

import json
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import median

import click

from loadtests import database, routes, runner
from loadtests.runner import SHARED_CARDS, Side, say
from loadtests.scenarios import CARDS, MANY_CARDS
from loadtests.stack import POSITIVE, ledger
from loadtests.systems import Command, Holds

MERCHANTS = 1_000
PAYMENTS_PER_ACCOUNT = 2  # With its deposit, ten entries.
WARM_UP_SECONDS = 30  # For the large ledger to be read into PostgreSQL's buffers.


@click.command(context_settings={"show_default": True})
@click.option("--accounts", type=click.IntRange(CARDS), default=1_000_000, help="Each has ten entries.")
@click.option("--seconds", type=POSITIVE, default=10, help="The length of each run.")
@click.option("--rounds", type=POSITIVE, default=3, help="Runs on each ledger; the median is reported.")
@click.option(
    "--keep", type=click.Path(path_type=Path), help="Keep the large ledger here, for the next time."
)
def main(accounts: int, seconds: int, rounds: int, keep: Path | None) -> None:
    """Print authorisations a second on each ledger, and the time that every other route takes."""
    with ledger(folder=keep) as large, ledger() as small, large.serving(), small.serving():
        _fill(large, accounts)
        small.add_cards(SHARED_CARDS, CARDS)
        sides = [
            Side("large", large, large.url, replace(MANY_CARDS, cards=accounts)),
            Side("empty", small, small.url, MANY_CARDS),
        ]
        sides[0].send(WARM_UP_SECONDS)
        runner.measure({"authorise": sides}, seconds, rounds)
        rates = [[sample.per_second for sample in side.samples] for side in sides]
        _pay(small, MERCHANTS)
        times = {
            "large": routes.measure(large, accounts, MERCHANTS),
            "small": routes.measure(small, MERCHANTS, MERCHANTS),
        }
        entries = database.value(large.database_url, "SELECT count(*) FROM ledger_entry")
    figures = {
        "entries": entries,
        "per_second": {"large": round(median(rates[0])), "empty": round(median(rates[1]))},
        "ratio": round(median(ours / theirs for ours, theirs in zip(*rates, strict=True)), 2),
        "milliseconds": {name: [times["small"][name], times["large"][name]] for name in times["large"]},
    }
    click.echo(json.dumps(figures, indent=2))


def _fill(holds: Holds, accounts: int) -> None:
    url = holds.database_url
    if not database.value(url, "SELECT EXISTS (SELECT FROM card)"):
        say(f"Seeding {accounts:,} accounts through the API.")
        started = time.monotonic()
        holds.add_cards(SHARED_CARDS, accounts)
        _pay(holds, accounts)
        say(f"Seeded in {time.monotonic() - started:.0f} s.")
        database.wait_for_feed(url)
        database.execute(url, "VACUUM ANALYZE")
        database.execute(url, "CHECKPOINT")


def _pay(holds: Holds, accounts: int) -> None:
    def payments() -> Iterator[list[Command]]:
        for number in range(accounts * PAYMENTS_PER_ACCOUNT):
            id, card = f"payment_{number}", f"{SHARED_CARDS}{number % accounts}"
            purchase = {
                "amount": 1_000,
                "currency": "USD",
                "merchant": {"id": f"merchant_{number % MERCHANTS}"},
            }
            yield [
                {"op": "authorize", "key": id, "id": id, "card": card, **purchase},
                {"op": "capture", "key": id, "hold": id, "external_ref": id},
            ]

    terms = {"currency": "USD", "name": "Shop", "iban": routes.IBAN, "fee_bps": 150}
    holds.submit([{"op": "create_merchant", "id": f"merchant_{n}", **terms}] for n in range(MERCHANTS))
    holds.submit(payments())


if __name__ == "__main__":
    main(prog_name="./run bench large")
