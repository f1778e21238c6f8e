"""Each capture is in exactly one payout, and each line is booked once, whatever happens to a run."""

import asyncio
import json
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import asyncpg
import pytest
from holds.jobs.daily import finish_reconciling, last_occurrence, settle_daily
from holds.node import open_node
from holds.outcomes import Refusal
from holds.parsing import parse
from holds.reconciliation import files
from holds.reconciliation import run as matching
from holds.reconciliation.formats import ReadOptions
from holds.reconciliation.report import read_report
from holds.settings import Settings
from holds.settlement import run
from holds.settlement.desk import open_desk
from holds.simulator.bank import Booking, statement

from tests.back_office.support import MERCHANT_IBAN, MONDAY
from tests.support import environment, fresh, run_holds, sql

IBAN = "DE89370400440532013000"


class Killed(Exception):
    pass


def die_at(fatal_step):
    def progress(step, done, total):
        if step == fatal_step:
            raise Killed

    return progress


async def do(node, op, **fields):
    outcome = await node.engine.submit(parse(op, fields | {"currency": "EUR"}, None, fresh(), "test"))
    assert outcome.status == 201, outcome


async def capture(node, merchant, amount, account="alice"):
    await do(node, "authorize", account=account, amount=amount, capture=True, merchant={"id": merchant})


@pytest.fixture
async def shop(node):
    """Three merchants, with a capture of 100 each."""
    await do(node, "create_bank_account", id="main", iban=IBAN)
    for account in ("alice", "bob"):
        await do(node, "create_account", id=account, credit_limit=10**6)
    for merchant in "abc":
        await do(node, "create_merchant", id=merchant, iban=MERCHANT_IBAN)
        await capture(node, merchant, 100)
    return node


async def settle(node):
    async with open_desk(node, "test") as desk:
        return [(payout.merchant, payout.amount) for payout in (await run.settle(desk)).payouts]


def verify(database):
    return run_holds(environment(database), "verify")


async def test_a_run_that_is_cut_short_is_finished_by_the_next(shop, database, tmp_path, monkeypatch):
    monkeypatch.setattr(run, "SLICE_MERCHANTS", 1)
    monkeypatch.setattr(run, "SHARED_SLICE_MERCHANTS", 1)
    with pytest.raises(Killed):
        async with open_desk(shop, "test", die_at("Settling merchants")) as desk:
            await run.settle(desk)
    assert len(sql(database, "SELECT FROM payout")) == 1

    # Two at once. Between them they write the first run's file too, and nothing twice.
    arguments = [("settle", "--out", tmp_path / name, "--json") for name in "xy"]
    runs = [asyncio.to_thread(run_holds, environment(database), *each) for each in arguments]
    results = [json.loads(done.stdout) for done in await asyncio.gather(*runs)]
    assert sorted(payout["merchant"] for each in results for payout in each["payouts"]) == ["b", "c"]
    assert sorted(path.read_text().count("<CdtTrfTxInf>") for path in tmp_path.glob("?/*")) == [1, 2]


async def test_runs_that_both_believe_they_have_the_desk_pay_once(shop, database):
    async with open_desk(shop, "first") as desk:
        book = desk.book

        async def book_late(work):
            await desk.connection.execute("SELECT pg_advisory_unlock_all()")
            async with open_node(shop.settings) as other:
                assert len(await settle(other)) == 3
            await book(work)

        desk.book = book_late
        with pytest.raises(Refusal):
            await run.settle(desk)
    assert [row["amount"] for row in sql(database, "SELECT amount FROM payout")] == [100] * 3
    assert verify(database).returncode == 0


async def test_a_capture_that_commits_late_is_paid_by_the_next_run(shop, database):
    """The first capture takes its id and stalls, while one with a higher id commits."""
    owner = await asyncpg.connect(database)
    await owner.execute(
        """
        CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0 AS
        $$ BEGIN PERFORM pg_advisory_xact_lock(1, 1); RETURN NEW; END $$;
        CREATE TRIGGER stall BEFORE INSERT ON reservation
            FOR EACH ROW WHEN (NEW.amount = 7) EXECUTE FUNCTION stall();
        SELECT pg_advisory_lock(1, 1);
        """
    )
    async with open_desk(shop, "test") as desk:
        late = asyncio.create_task(capture(shop, "a", 7, "bob"))
        while not await owner.fetchval("SELECT true FROM pg_locks WHERE NOT granted AND objid = 1"):
            await asyncio.sleep(0.01)
        await capture(shop, "a", 20)
        first = await run.settle(desk)
    await owner.close()
    await late
    paid = [payout.amount for payout in first.payouts if payout.merchant == "a"]
    paid += [amount for _, amount in await settle(shop)]
    assert sum(paid) == 127
    assert await settle(shop) == []


async def test_verify_names_a_period_or_an_item_that_was_tampered_with(shop, database):
    await settle(shop)
    text = "".join(statement(IBAN, "EUR", 1, MONDAY, 0, [Booking(5)]))
    async with open_desk(shop, "test") as desk:
        await files.reconcile(desk, [files.File("a", text.encode)], ReadOptions(), None)
    sql(database, "UPDATE suspense_item SET status = 'assigned'")
    assert "suspense balance" in verify(database).stdout

    with pytest.raises(asyncpg.InsufficientPrivilegeError):
        sql(database, "UPDATE settlement_period SET below_id = 1")
    sql(database, "ALTER TABLE settlement_period DISABLE TRIGGER append_only")
    sql(database, "UPDATE settlement_period SET below_id = 1")
    assert "has a period that is not the sum of its entries" in verify(database).stdout


async def test_a_statement_is_stored_whole_and_a_job_finishes_booking_it(shop, database, monkeypatch):
    monkeypatch.setattr(matching, "SLICE_LINES", 1)
    text = "".join(statement(IBAN, "EUR", 1, MONDAY, 0, [Booking(1), Booking(20), Booking(300)]))
    for step, lines in (("Storing", 0), ("Matching", 3)):
        with pytest.raises(Killed):
            async with open_desk(shop, "test", die_at(step)) as desk:
                await files.reconcile(desk, [files.File("a", text.encode)], ReadOptions(), None)
        assert len(sql(database, "SELECT FROM external_line")) == lines

    async def report():
        async with shop.pool.acquire() as connection:
            return await read_report(connection)

    [account] = (await report()).accounts
    assert [(item.kind, item.amount) for item in account.items] == [("not_booked", account.difference)]
    await finish_reconciling(shop)
    after = await report()
    assert (after.accounts[0].difference, after.suspense.balances) == (0, {"EUR": 321})


async def test_the_schedule_settles_once_a_day(shop, database):
    now = datetime.now(UTC)
    async with open_node(Settings(environment(database, SETTLE_AT=f"{now:%H:%M:%S.%f}"))) as node:
        sql(database, "UPDATE schema_migration SET applied_at = $1", now + timedelta(seconds=1))
        await settle_daily(node)
        assert sql(database, "SELECT FROM settlement") == []
        sql(database, "UPDATE schema_migration SET applied_at = applied_at - interval '3 days'")
        for _ in range(2):
            await settle_daily(node)
    assert [tuple(row) for row in sql(database, "SELECT actor, until FROM settlement")] == [("schedule", now)]
    assert sql(
        database, "SELECT FROM audit_log JOIN settlement s ON subject = s.id::text AND action = 'job.settled'"
    )
    assert len(sql(database, "SELECT FROM payout")) == 3


def test_the_schedule_keeps_local_time():
    now, berlin = datetime(2024, 3, 31, 3, 59, tzinfo=UTC), ZoneInfo("Europe/Berlin")
    assert last_occurrence(now, time(6), berlin) == datetime(2024, 3, 30, 5, tzinfo=UTC)
    now += timedelta(minutes=1)
    assert last_occurrence(now, time(6), berlin) == now
