"""A superuser changes the ledger with its triggers off, and `verify` says where."""

import pytest
from holds.feed import encoding
from holds.feed.checkpoints import read_head
from holds.feed.keys import create_key, read_keys, rotate_key
from holds.feed.rebuild import STEPS
from holds.feed.sealer import Sealer
from holds.outcomes import Refusal
from holds.verify import runs

from tests.feed.support import catch_up, deposit_many, do, fill, superuser, tamper, verdict
from tests.support import sql

CAPTURE = "(SELECT id FROM reservation WHERE kind = 'capture')"
DECLINE = "(SELECT id FROM reservation WHERE hold_id = 'declined')"
TRANSFER = "(SELECT id FROM ledger_transaction WHERE type = 'transfer')"
LAST = "(SELECT max(id) FROM ledger_transaction)"
TABLES = {
    "ledger_transaction": encoding.TRANSACTION_COLUMNS,
    "ledger_entry": encoding.ENTRY_COLUMNS,
    "reservation": encoding.FACT_COLUMNS,
}
CHANGES = {
    "boolean": "NOT {0}",
    "timestamp with time zone": "coalesce({0}, now()) + interval '1 microsecond'",
    "text": "coalesce({0}, '') || 'x'",
    "json": "'{{\"x\": 1}}'",
    "bigint[]": "'{{1}}'",
    "text[]": "'{{}}'",
}
UNSEAL = """
    INSERT INTO feed_queue SELECT first_id, records FROM feed_commit;
    TRUNCATE feed_commit, feed_node, feed_checkpoint, balance_snapshot;
    UPDATE feed_head SET size = 0, edge = '{}', root = sha256(''), public_key = NULL, signature = NULL;
"""


@pytest.fixture
def key(tmp_path):
    create_key(tmp_path / "key.pem")
    return tmp_path / "key.pem"


@pytest.fixture
async def sealer(node, key):
    """Has sealed a ledger with a little of everything."""
    sealer = Sealer(key, replicated=False)
    await fill(node)
    await catch_up(node, sealer)
    assert (await verdict(node, trusted=read_keys(key).public)).ok
    return sealer


def value(database, expression):
    return sql(database, f"SELECT {expression}")[0][0]


async def head(node):
    async with node.pool.acquire() as connection:
        return (await read_head(connection))[0]


def columns(database, table):
    query = (
        "SELECT attname, format_type(atttypid, NULL) FROM pg_attribute WHERE attrelid = $1::text::regclass"
    )
    return dict(
        map(tuple, sql(database, query + " AND attnum > 0 AND NOT attisdropped ORDER BY attnum", table))
    )


def test_every_column_is_sealed(database):
    """A new column must be added to the encoding, and to docs/verification.md."""
    assert {table: tuple(columns(database, table)) for table in TABLES} == TABLES


async def test_a_change_to_any_field_names_its_transaction(node, database, sealer):
    id = value(database, CAPTURE)
    async with superuser(database) as connection:
        for table in TABLES:
            where = f"transaction_id = {id} AND leg = 2" if table == "ledger_entry" else f"id = {id}"
            for column, type in columns(database, table).items():
                change = CHANGES.get(type, "coalesce({0}, 0) + 1000").format(column)
                original = await connection.fetchval(f"SELECT r FROM {table} r WHERE {where}")
                place = await connection.fetchval(
                    f"UPDATE {table} SET {column} = {change} WHERE {where} RETURNING ctid"
                )
                result = await verdict(node)
                assert (result.ok, result.transaction) == (False, str(id)), (table, column, result)
                await connection.execute(f"DELETE FROM {table} WHERE ctid = $1", place)
                await connection.execute(f"INSERT INTO {table} SELECT ($1::{table}).*", tuple(original))
    assert (await verdict(node)).ok


@pytest.mark.parametrize(
    ("script", "culprit"),
    [
        (f"DELETE FROM ledger_entry WHERE transaction_id = {TRANSFER} AND leg = 2", TRANSFER),
        (f"DELETE FROM reservation WHERE id = {DECLINE}", DECLINE),
        (
            f"DELETE FROM ledger_entry WHERE transaction_id = {LAST};"
            f" DELETE FROM ledger_transaction WHERE id = {LAST}",
            LAST,
        ),
        # These still balance.
        (
            "UPDATE ledger_entry SET amount = amount * 2, available_after = available_after + amount"
            f" WHERE transaction_id = {LAST}",
            LAST,
        ),
        (
            "INSERT INTO ledger_entry"
            " SELECT transaction_id, account_id, n * 14 - 49, NULL, NULL, NULL, n, held, currency"
            f" FROM ledger_entry, generate_series(3, 4) n WHERE transaction_id = {LAST} AND sequence IS NULL;"
            f" UPDATE ledger_transaction SET legs = 4 WHERE id = {LAST}",
            LAST,
        ),
        (
            "UPDATE ledger_account SET name = 'mallory' WHERE name = 'ann'",
            "(SELECT min(id) FROM ledger_transaction)",
        ),
        ("UPDATE ledger_account SET currency = 'GBP' WHERE name = 'merchant:shop'", CAPTURE),
        ("DELETE FROM ledger_account WHERE name = 'merchant:shop'", CAPTURE),
        # Times that Python cannot hold.
        (f"UPDATE ledger_transaction SET occurred_at = '20000-01-01' WHERE id = {CAPTURE}", CAPTURE),
        (f"UPDATE reservation SET expires_at = '0044-03-15 BC' WHERE id = {DECLINE}", DECLINE),
        (
            f"UPDATE ledger_transaction SET recorded_at = '20000-01-01' WHERE id = {LAST};"
            f" UPDATE ledger_transaction SET actor = 'x' WHERE id = {TRANSFER}",
            TRANSFER,
        ),
    ],
)
async def test_deleting_or_rebalancing_is_named(node, database, sealer, script, culprit):
    id = value(database, culprit)
    await tamper(database, script)
    result = await verdict(node)
    assert (result.ok, result.transaction) == (False, str(id)), result


@pytest.mark.parametrize("place", ["7", f"{TRANSFER} + 1", f"{LAST} + 1", f"{LAST} + 5000000"])
async def test_an_inserted_transaction_that_balances_is_named(node, database, sealer, place):
    id = value(database, place)
    await tamper(
        database,
        f"""INSERT INTO ledger_transaction VALUES ({id}, now(), now(), NULL, NULL, 2, 'journal', 'test');
            INSERT INTO ledger_entry SELECT {id}, a.id, amount, NULL, NULL, NULL, leg, false, 'USD'
            FROM ledger_account a
            JOIN (VALUES ('merchant:shop', 9, 1), ('system:funding:USD', -9, 2)) e (name, amount, leg)
            USING (name)""",
    )
    result = await verdict(node)
    assert (result.transaction, result.fault) == (
        str(id),
        f"transaction {id} was inserted: it belongs to no commit",
    )


async def test_the_first_of_several_is_named_by_other_processes_too(node, database, sealer, monkeypatch):
    monkeypatch.setattr(runs, "RUN_RECORDS", 7)
    assert (await verdict(node, url=database)).records == 151
    await tamper(database, f"UPDATE ledger_transaction SET actor = 'x' WHERE id IN ({TRANSFER}, {LAST})")
    assert (await verdict(node, url=database)).transaction == str(value(database, TRANSFER))


async def test_covering_up_the_fingerprint_leaves_the_checkpoint(node, database, sealer):
    await tamper(
        database,
        f"""CREATE TABLE nodes AS TABLE feed_node; CREATE TABLE head AS TABLE feed_head;
            UPDATE ledger_transaction SET actor = 'x' WHERE id = {TRANSFER}; {UNSEAL}""",
    )
    await catch_up(node)
    await tamper(
        database,
        "TRUNCATE feed_node, feed_head, feed_checkpoint;"
        " INSERT INTO feed_node TABLE nodes; INSERT INTO feed_head TABLE head",
    )
    assert "does not match: look among the 64 records" in (await verdict(node)).fault


async def test_a_resealed_history_is_caught_by_a_kept_checkpoint_or_the_key(node, database, sealer, key):
    kept = await head(node)
    await tamper(database, f"UPDATE ledger_transaction SET actor = 'x' WHERE id = {TRANSFER}; {UNSEAL}")
    await catch_up(node)
    assert (await verdict(node)).ok
    assert "the history was rewritten" in (await verdict(node, kept=[kept])).fault
    assert (await verdict(node, trusted=read_keys(key).public)).fault == "the latest checkpoint is not signed"

    create_key(forged := key.with_name("forged.pem"))
    await catch_up(node, Sealer(forged, replicated=False))
    assert "not among the trusted" in (await verdict(node, trusted=read_keys(key).public)).fault


async def test_a_key_that_leaked_need_not_be_trusted_for_ever(node, sealer, key):
    kept = await head(node)
    rotate_key(key)
    await catch_up(node, sealer)
    new, old = read_keys(key).public
    assert (await verdict(node, trusted=[new])).ok
    assert "not among the trusted" in (await verdict(node, trusted=[old])).fault
    assert "not among the trusted" in (await verdict(node, trusted=[new], kept=[kept])).fault
    recorded = "SELECT decode(detail->>'public_key', 'base64') FROM audit_log WHERE action = $1 ORDER BY id"
    assert [key for (key,) in sql(node.settings.database_url, recorded, "signing_key.changed")] == [old, new]


async def test_a_running_sealer_does_not_sign_a_rewritten_history(node, database, sealer, caplog):
    await tamper(database, f"UPDATE ledger_transaction SET actor = 'x' WHERE id = {TRANSFER}; {UNSEAL}")
    await catch_up(node, sealer)
    latest = await head(node)
    assert (latest.size, latest.signature) == (151, None)
    assert "no longer the one that was signed" in caplog.text


async def test_a_new_sealer_does_not_sign_under_a_borrowed_signature(node, database, sealer, key):
    await tamper(
        database, f"CREATE TABLE head AS TABLE feed_head; UPDATE ledger_transaction SET actor = 'x'; {UNSEAL}"
    )
    await catch_up(node)
    await tamper(
        database, "UPDATE feed_head SET (public_key, signature) = (SELECT public_key, signature FROM head)"
    )
    await deposit_many(node, "ann", 1)
    await catch_up(node, Sealer(key, replicated=False))
    assert (await head(node)).signature is None


async def test_a_history_that_was_cut_short_is_caught(node, database, sealer, key):
    earlier = await head(node)
    await tamper(database, "CREATE TABLE head AS TABLE feed_head")
    id = (await do(node, "deposit", account="ann", amount=5, currency="USD")).id
    await catch_up(node, sealer, stretch=10**6)
    kept, trusted = await head(node), read_keys(key).public
    assert (await verdict(node, kept=[earlier, kept], trusted=trusted)).ok
    await tamper(
        database,
        f"""DELETE FROM ledger_entry WHERE transaction_id = {id};
            DELETE FROM ledger_transaction WHERE id = {id};
            DELETE FROM feed_commit WHERE first_id = {id};
            DELETE FROM feed_head; INSERT INTO feed_head TABLE head""",
    )
    assert (await verdict(node)).transaction == id  # Its idempotency key is still there.
    await tamper(database, f"DELETE FROM decision WHERE record_id = {id}")
    assert (await verdict(node, kept=[earlier], trusted=trusted)).ok
    assert "cut short" in (await verdict(node, kept=[kept], trusted=trusted)).fault
    stored = "INSERT INTO feed_checkpoint VALUES ($1, $2, $3, $4, $5)"
    sql(database, stored, kept.size, kept.sealed_at, kept.root, kept.public_key, kept.signature)
    assert "cut short: a stored checkpoint has 152 records" in (await verdict(node)).fault


@pytest.mark.parametrize(
    ("script", "fault"),
    [
        (
            f"UPDATE ledger_entry SET available_after = 1 WHERE transaction_id = {TRANSFER} AND leg = 1",
            "running total",
        ),
        (
            f"UPDATE ledger_entry SET amount = 1 WHERE transaction_id = {CAPTURE} AND sequence IS NULL",
            "zero",
        ),
        ("UPDATE reservation SET amount = 299 WHERE hold_id = 'open'", "facts of hold open"),
        (f"UPDATE ledger_transaction SET reverses_id = {CAPTURE} WHERE type = 'reversal'", "negation"),
        (f"DELETE FROM reservation WHERE id = {DECLINE}", "is missing"),
    ],
)
async def test_the_books_are_checked_without_seals(node, database, script, fault, monkeypatch):
    monkeypatch.setattr(runs, "RUN_RECORDS", 2)
    await fill(node)
    assert (await verdict(node)).ok
    await tamper(database, script)
    assert fault in (await verdict(node)).fault


@pytest.mark.parametrize(
    ("script", "fault"),
    [
        ("DELETE FROM feed_commit WHERE position = 2", "lost or repeated position 2"),
        ("UPDATE feed_checkpoint SET sealed_at = now()", "signature that does not match"),
        ("UPDATE feed_head SET edge = edge[2:] || edge[1]", "edge"),
        ("DELETE FROM feed_head", "deleted"),
        ("UPDATE feed_head SET sealed_at = '20000-01-01'", "outside the years"),
        ("UPDATE feed_checkpoint SET sealed_at = '20000-01-01'", "outside the years"),
    ],
)
async def test_damaged_seals_are_caught(node, database, sealer, script, fault):
    await tamper(database, script)
    assert fault in (await verdict(node)).fault


async def test_rebuild_repairs_what_is_derived(node, database, sealer):
    await do(node, "chargeback", "paid", dispute="d1", amount=10)
    await deposit_many(node, "ann", 1_000)
    await catch_up(node, sealer, stretch=1_000)
    tables = "TABLE open_hold", "TABLE hold_alias", "TABLE feed_node ORDER BY level, index"
    before = [sql(database, table) for table in tables]
    for script, fault in {
        "UPDATE balance_snapshot SET posted_by[1] = 1": "snapshots",
        "DELETE FROM open_hold": "account ann does not hold",
        "UPDATE feed_node SET hash = sha256('') WHERE index = 1": "stored Merkle tree",
    }.items():
        await tamper(database, script + "; UPDATE hold_alias SET alias = 'wrong'")
        assert fault in (await verdict(node)).fault
        async with node.pool.acquire() as connection:
            for step in STEPS.values():
                await step(connection)
        assert (await verdict(node)).ok
        assert [sql(database, table) for table in tables] == before
        assert sql(database, "TABLE balance_snapshot")


async def test_rebuild_does_not_launder_a_changed_record(node, database, sealer):
    await tamper(database, f"UPDATE ledger_transaction SET actor = 'x' WHERE id = {TRANSFER}")
    async with node.pool.acquire() as connection:
        with pytest.raises(Refusal, match="not those that were sealed"):
            await STEPS["Merkle tree"](connection)
