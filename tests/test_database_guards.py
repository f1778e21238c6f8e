"""What the database itself refuses, and migrations."""

import asyncio
import json

import asyncpg
import pytest
from holds.db import migrations

from tests.support import environment, expect, fresh, run_holds, session, sql

APPEND_ONLY = {
    "ledger_transaction": "legs",
    "ledger_entry": "amount",
    "reservation": "amount",
    "decision": "fingerprint",
    "exception": "amount",
    "profile_change": "actor",
    "ledger_account": "currency",
    "card": "token",
}
ID = 99_999  # Below every id that the engine takes.


@pytest.fixture(scope="module")
def accounts(api):
    """The row ids of two customers in dollars and one in euros, none of which has entries."""
    names = api.account(), api.account(), api.account(currency="EUR")
    api.hold(api.account(), 1, force=True)
    return [sql(api.database, "SELECT id FROM ledger_account WHERE name = $1", name)[0][0] for name in names]


@pytest.fixture(params=["holds_service", "owner"])
def run(request, api, accounts):
    """Runs statements in a transaction that is never committed."""
    with session(api.database) as run:
        if request.param != "owner":
            run(f"SET ROLE {request.param}")
        run("BEGIN")
        run("SAVEPOINT start")
        run.role = request.param
        yield run


def fails(run, error, message, statement):
    with pytest.raises(error, match=message):
        run(statement)
    run("ROLLBACK TO start")


def entries(*legs, id=ID, first_leg=1, sequence=1):
    rows = ", ".join(
        f"({id}, {account}, {amount}, {sequence}, {amount}, 0, {leg}, false, '{currency}')"
        for leg, (account, amount, currency) in enumerate(legs, first_leg)
    )
    columns = "transaction_id, account_id, amount, sequence, available_after, held_after, leg, held, currency"
    return f"INSERT INTO ledger_entry ({columns}) VALUES {rows}"


def header(legs, id=ID, reverses="NULL"):
    return (
        "INSERT INTO ledger_transaction (id, occurred_at, recorded_at, legs, type, actor, reverses_id)"
        f" VALUES ({id}, now(), now(), {legs}, 'journal', 'test', {reverses})"
    )


def transaction(*legs, declared=None, id=ID, reverses="NULL", **options):
    return f"WITH t AS ({header(declared or len(legs), id, reverses)}) {entries(*legs, id=id, **options)}"


def test_nobody_can_change_or_remove_the_record(run):
    message = "append-only" if run.role == "owner" else "permission denied"
    for table, column in APPEND_ONLY.items():
        for statement in (f"UPDATE {table} SET {column} = {column}", f"DELETE FROM {table}"):
            fails(run, asyncpg.InsufficientPrivilegeError, message, statement)


@pytest.mark.parametrize("role", ["holds_service", "NONE"])
def test_nobody_can_truncate_the_record(database, role):
    with session(database) as run:
        run(f"SET ROLE {role}")
        for table in APPEND_ONLY:
            with pytest.raises(asyncpg.InsufficientPrivilegeError):
                run(f"TRUNCATE {table} CASCADE")


def test_a_transaction_must_be_whole_balanced_and_in_its_accounts_currency(run, accounts):
    a, b, euros = accounts
    good = (a, 5, "USD"), (b, -5, "USD")
    for message, statement in [
        ("sum to zero", transaction((a, 5, "USD"), (b, -4, "USD"))),
        ("sum to zero", transaction((a, 5, "USD"))),
        ("zero entry", transaction((a, 0, "USD"), (b, 0, "USD"))),
        ("mixes currencies", transaction((a, 5, "USD"), (euros, -5, "EUR"))),
        ("currency", transaction((a, 5, "USD"), (euros, -5, "USD"))),
        ("does not fit its account", transaction((a, 5, "USD"), (-1, -5, "USD"))),
        ("all of its legs", transaction(*good, declared=4)),
        ("all of its legs", entries(*good)),
        ("has no entries", header(2)),
        ("missing transaction", transaction(*good, reverses=1)),
    ]:
        fails(run, asyncpg.CheckViolationError, message, statement)
    run(transaction(*good))


def test_a_finished_transaction_takes_no_more_entries(api, run, accounts):
    deposit = expect(api.do("/v1/deposits", account=api.account(), amount=1, currency="USD"), 201)
    more = (accounts[0], 5, "USD"), (accounts[1], -5, "USD")
    fails(run, asyncpg.CheckViolationError, "all of its legs", entries(*more, id=deposit["id"], first_leg=3))
    fails(run, asyncpg.UniqueViolationError, "pkey", entries(*more, id=deposit["id"]))


def test_a_balance_cannot_fork_nor_a_transaction_be_reversed_twice(run, accounts):
    legs = (accounts[0], 5, "USD"), (accounts[1], -5, "USD")
    run(transaction(*legs))
    fails(run, asyncpg.UniqueViolationError, "running_total", transaction(*legs, id=ID - 1))
    run(transaction(*legs))
    run(transaction(*legs, id=ID - 1, sequence=2, reverses=ID))
    again = transaction(*legs, id=ID - 2, sequence=3, reverses=ID)
    fails(run, asyncpg.UniqueViolationError, "reversed_once", again)


def test_a_reservation_must_fit_its_account_transaction_and_earlier_facts(run, accounts):
    def copy(**changes):
        changes = json.dumps({"id": ID, "hold_id": "copy", "posted": False, "card": None} | changes)
        return f"""INSERT INTO reservation SELECT (json_populate_record(r, '{changes}')).*
                   FROM reservation r WHERE sequence = 1 AND status = 'open' LIMIT 1"""

    for changes in ({"account_id": -1}, {"posted": True}, {"sequence": 2}, {"held": -1}, {"card": "none"}):
        fails(run, asyncpg.CheckViolationError, "does not fit", copy(**changes))
    run(copy())


async def test_the_service_works_under_the_restricted_role_given_an_owners_url(node):
    async with node.pool.acquire() as connection:
        assert await connection.fetchval("SELECT current_user") == "holds_service"


@pytest.fixture
def empty(database):
    name = fresh("empty")
    sql(database, f"CREATE DATABASE {name}")
    yield f"{database.rpartition('/')[0]}/{name}"
    sql(database, f"DROP DATABASE {name} WITH (FORCE)")


async def test_migrations_that_run_at_once_are_applied_once(empty):
    refusal = run_holds(environment(empty), "serve")
    assert refusal.returncode == 1 and "holds migrate" in refusal.stderr
    applied = await asyncio.gather(*(migrations.migrate(empty) for _ in range(3)))
    assert sorted(applied) == [[], [], list(migrations.known().values())]
    assert json.loads(run_holds(environment(empty), "migrate", "--json").stdout) == {"applied": []}


@pytest.mark.parametrize("command", ["migrate", "serve"])
def test_a_newer_schema_is_refused(database, command):
    sql(database, "INSERT INTO schema_migration VALUES (9999, 'from the future')")
    refusal = run_holds(environment(database), command, timeout=60)
    assert refusal.returncode == 1 and "newer release" in refusal.stderr
    assert "Traceback" not in refusal.stderr
