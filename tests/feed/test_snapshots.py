"""Balances from snapshots equal plain sums of the entries, by both clocks."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta

from holds.feed import snapshots
from holds.feed.read_models import merchant_totals, totals
from holds.queries.balances import balance, find_account, trial_balance

from tests.feed.support import catch_up, do, do_all, open_account, request, verdict
from tests.support import sql

ENTRIES = """
SELECT a.name, a.customer, e.currency, e.amount, e.held, t.type, t.occurred_at, t.recorded_at
FROM ledger_entry e JOIN ledger_account a ON a.id = e.account_id
JOIN ledger_transaction t ON t.id = e.transaction_id
"""
ACCOUNTS = "merchant:big", "merchant:small", "system:network:USD", "system:funding:EUR"
START = datetime(2024, 1, 1, tzinfo=UTC)


def traffic(choices, day):
    for _ in range(choices.randrange(20, 60)):
        backdating = choices.choice([0, 0, 1, choices.uniform(0, 30)])
        fields = {
            "amount": choices.randrange(1, 999),
            "occurred_at": (START + timedelta(day - backdating)).isoformat(),
        }
        if choices.random() < 0.1:
            yield request("deposit", account="eve", currency="EUR", **fields)
        else:
            merchant = {"id": choices.choices(["big", "small", "unknown"], [30, 1, 5])[0]}
            capture = choices.random() < 0.8
            yield request(
                "authorize", account="ann", currency="USD", merchant=merchant, capture=capture, **fields
            )


def line_of(entry):
    name = "merchants" if entry["name"].startswith("merchant:") else entry["name"]
    return "customers" if entry["customer"] else name, entry["currency"]


async def test_snapshots_change_no_balance_at_any_time(node, database):
    choices = random.Random(4)
    await open_account(node, "ann", 10**9)
    await open_account(node, "eve", currency="EUR")
    for id in ("big", "small"):
        await do(node, "create_merchant", id=id, currency="USD")
    for day in range(30):
        await do_all(node, traffic(choices, day))
        await catch_up(node, stretch=90)
    assert sql(database, "SELECT count(*) FROM balance_snapshot WHERE subject = 'merchant:big'")[0][0] > 1

    entries = sql(database, ENTRIES)
    tick = timedelta(microseconds=1)

    def moment(clock):
        return choices.choice([None, choices.choice(entries)[clock], choices.choice(entries)[clock] - tick])

    moments = [(None, None), (START - timedelta(99), None), (None, START)]
    moments += [(moment("occurred_at"), moment("recorded_at")) for _ in range(40)]
    async with node.pool.acquire() as connection:
        for at, known_at in moments:
            posted, held = Counter(), Counter()
            for entry in entries:
                if entry["occurred_at"] <= (at or entry["occurred_at"]) and entry["recorded_at"] <= (
                    known_at or entry["recorded_at"]
                ):
                    for subject in (entry["name"], line_of(entry)):
                        posted[subject] += entry["amount"]
                        held[subject] += entry["amount"] * entry["held"]
            for name in ACCOUNTS:
                found = await balance(connection, await find_account(connection, name), at, known_at)
                assert (found.posted, found.held) == (posted[name], held[name]), (name, at, known_at)
            trial = await trial_balance(connection, at, known_at)
            assert trial.balanced
            assert {(line.account, line.currency): (line.posted, line.held) for line in trial.accounts} == {
                line: (posted[line], held[line]) for line in posted if isinstance(line, tuple)
            }

    captures = [entry["amount"] for entry in entries if entry["name"] == "merchant:big"]
    big = await merchant_totals(node.cache, "big")
    assert (big.payable, big.by_type["capture"].count) == (sum(captures), len(captures))
    authorizations = sql(database, "SELECT count(*) FROM ledger_transaction WHERE type = 'authorize'")[0][0]
    assert (await totals(node.cache)).currencies["USD"].by_type["authorize"].count == authorizations
    assert (await verdict(node)).ok

    async with node.pool.acquire() as connection:
        await snapshots.discard_snapshots(connection)
    assert (await merchant_totals(node.cache, "big")).by_type == big.by_type


async def test_a_backdated_entry_counts_by_the_clock_that_is_asked_for(node):
    await open_account(node, "ann", 5_000)
    await do(node, "create_merchant", id="shop", currency="USD")
    recorded = []
    for day, amount in ((1, 1000), (3, -200), (2, -300), (9, 1)):
        legs = [("merchant:shop", amount), ("ann", -amount)]
        entries = [{"account": name, "amount": amount, "currency": "USD"} for name, amount in legs]
        posted = await do(node, "journal", entries=entries, occurred_at=f"2024-01-0{day}T00:00:00Z")
        recorded.append(posted.recorded_at)
        await catch_up(node, stretch=1)
    day_3 = START + timedelta(2)
    async with node.pool.acquire() as connection:
        shop = await find_account(connection, "merchant:shop")
        assert (await balance(connection, shop, day_3)).posted == 500
        assert (await balance(connection, shop, day_3, recorded[1])).posted == 800


async def test_sums_past_64_bits_stay_exact(node):
    legs = [("system:fees:USD", 10**15), ("system:losses:USD", -(10**15))] * 50
    entries = [{"account": name, "amount": amount, "currency": "USD"} for name, amount in legs]
    await do_all(node, (request("journal", entries=entries) for _ in range(200)))
    await catch_up(node, stretch=190)
    async with node.pool.acquire() as connection:
        assert (await balance(connection, await find_account(connection, "system:fees:USD"))).posted == 10**19
