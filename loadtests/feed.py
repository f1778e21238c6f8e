"""What the feed costs, and how fast what is built on it runs: `./run bench feed`."""

import asyncio
import json
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from statistics import median

import asyncpg
import click
from holds.jobs.feed import OFFICE

from loadtests import database, past_balances, wrk
from loadtests.scenarios import BATCHES, CARDS, MANY_CARDS
from loadtests.stack import POSITIVE, SCRATCH, ledger
from loadtests.systems import API_KEY

PREFIX = "card_"

_SEAL_LAG = """
SELECT coalesce(extract(epoch FROM clock_timestamp() - (
    SELECT recorded_at FROM reservation WHERE id = (SELECT min(first_id) FROM feed_queue)
)), 0)::float8
"""
_FEED_BYTES = """
SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class
WHERE relkind = 'r' AND relname ~ '^(feed_|balance_snapshot)'
"""


@click.group(context_settings={"show_default": True})
def main() -> None:
    """Measure the feed on a private PostgreSQL and Redis. Each command prints JSON."""


@main.command()
@click.option("--seconds", type=POSITIVE, default=10, help="The length of each run.")
@click.option("--rounds", type=POSITIVE, default=5, help="Pairs of runs; the median is reported.")
def cost(seconds: int, rounds: int) -> None:
    """Authorisations a second with the feed's work and without, and the longest wait for a seal."""
    with ledger() as holds:
        url = holds.database_url
        with holds.serving():
            holds.add_cards(PREFIX, CARDS)
            wrk.send(MANY_CARDS, holds.url, API_KEY, PREFIX, 2)
        database.execute(url, "ANALYZE")
        rates: dict[bool, list[float]] = {True: [], False: []}
        lags: list[float] = []
        for number in range(rounds):
            for working in (True, False) if number % 2 else (False, True):
                with nullcontext() if working else _feed_stopped(url), holds.serving():
                    if working:
                        database.wait_for_feed(url)
                    wrk.send(MANY_CARDS, holds.url, API_KEY, PREFIX, 1)
                    with _watching_lag(url, lags if working else []):
                        rates[working].append(
                            wrk.send(MANY_CARDS, holds.url, API_KEY, PREFIX, seconds).per_second
                        )
                click.echo(
                    f"{'With' if working else 'Without'} the feed: {rates[working][-1]:,.0f}/s", err=True
                )
        with holds.serving():
            database.wait_for_feed(url)
        stored = database.value(url, _FEED_BYTES) / database.value(url, "SELECT size FROM feed_head")
    kept = median(on / off for on, off in zip(rates[True], rates[False], strict=True))
    _print(
        per_second_with=round(median(rates[True])),
        per_second_without=round(median(rates[False])),
        cost_percent=round(100 * (1 - kept), 1),
        longest_seal_wait_s=round(max(lags), 2),
        bytes_per_record=round(stored, 1),
    )


@main.command()
@click.option("--transactions", type=POSITIVE, default=1_000_000, help="At least this many.")
@click.option("--captures/--no-captures", default=True, help="Capture each hold, or leave them all open.")
def verify(transactions: int, captures: bool) -> None:
    """Time `holds verify` and `holds export`, from the start of the command to its end."""
    with ledger() as holds:
        url = holds.database_url
        with holds.serving():
            holds.add_cards(PREFIX, CARDS)
            while (count := database.value(url, "SELECT count(*) FROM ledger_transaction")) < transactions:
                wrk.send(BATCHES if captures else MANY_CARDS, holds.url, API_KEY, PREFIX, 3)
                database.settle(url)
            database.wait_for_feed(url)
        database.execute(url, "VACUUM ANALYZE")
        rates = {}
        with tempfile.TemporaryDirectory(dir=SCRATCH) as folder:
            for name, arguments in {
                "verify": ["verify"],
                "export_csv": ["export", f"--out={folder}/journal.csv"],
                "export_jsonl": ["export", f"--out={folder}/journal.jsonl"],
            }.items():
                started = time.monotonic()
                holds.run(*arguments)
                rates[f"{name}_per_second"] = round(count / (time.monotonic() - started))
    _print(transactions=count, **rates)


@main.command()
@click.option(
    "--entries", type=POSITIVE, default=10_000_000, help="On the one merchant's account, over a year."
)
@click.option(
    "--backdated-days", type=click.IntRange(0), default=3, help="How late an entry can be recorded."
)
def balances(entries: int, backdated_days: int) -> None:
    """Time a large merchant's balance and the trial balance, now and in the past."""
    with ledger() as holds:
        _print(**asyncio.run(past_balances.measure(holds.database_url, entries, backdated_days)))


@contextmanager
def _feed_stopped(url: str) -> Iterator[None]:
    """Wins the election, as another node would, and does none of the work."""
    with asyncio.Runner() as runner:
        connection = runner.run(asyncpg.connect(url))
        runner.run(connection.execute("SELECT pg_advisory_lock(hashtext('holds'), hashtext($1))", OFFICE))
        try:
            yield
        finally:
            runner.run(connection.close())


@contextmanager
def _watching_lag(url: str, lags: list[float]) -> Iterator[None]:
    done = threading.Event()

    async def watch() -> None:
        connection = await asyncpg.connect(url, server_settings={"enable_seqscan": "off"})
        while not done.wait(0.1):
            lags.append(await connection.fetchval(_SEAL_LAG))
        await connection.close()

    watcher = threading.Thread(target=asyncio.run, args=[watch()])
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def _print(**figures: float) -> None:
    click.echo(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main(prog_name="./run bench feed")
