"""The audit log: what goes in, that nothing comes out early, and the archive."""

import gzip
import json
import subprocess

import asyncpg
import pytest
from holds.access.audit import FAILURES_PER_ADDRESS_MAX, WAITING_ENTRIES_MAX
from holds.db.connections import SERVICE, connect
from holds.outcomes import Refusal

from tests.support import API_KEY, STRIPE_SECRET, environment, eventually, expect, run_holds, serving, sql

MONTH = "(date_trunc('month', now()) - $1::int * interval '1 month')::date"


def old_month(database, months_ago):
    """Makes a past month with two entries, as the owner, and returns its file's name."""
    [(month,)] = sql(database, f"SELECT {MONTH}", months_ago)
    sql(database, "SELECT add_audit_month($1)", month)
    insert = "INSERT INTO audit_log SELECT $2 + n, $1::date, $1::date, 'key:old', 'read', '/v1/é' || n"
    sql(database, f"{insert} FROM generate_series(1, 2) n", month, 1000 - 10 * months_ago)
    return f"audit-{month:%Y-%m}.jsonl.gz"


def test_reads_changes_keys_settings_and_jobs_are_recorded(serve):
    api = serve()
    account = api.account(5)
    api.balance(account, at="2024-01-01T00:00:00Z")
    expect(api.patch(f"/v1/accounts/{account}", json={"status": "frozen"}), 200)
    key = api.run("keys", "create", "reader", "--scope=read").stdout.strip()
    expect(api.get("/v1/audit", headers={"Authorization": f"Bearer {key}"}), 403)
    api.run("keys", "revoke", "reader")

    read = api.all("/v1/audit", action="read", subject="/v1/accounts/")
    assert [(e["actor"], e["subject"], e["address"]) for e in read] == [
        ("first-key", f"/v1/accounts/{account}/balance?at=2024-01-01T00:00:00Z", "127.0.0.1")
    ]
    assert [e["action"] for e in api.all("/v1/audit", actor="key:reader")] == ["access.denied"]
    assert [e["action"] for e in api.all("/v1/audit", subject="key:reader")] == ["key.created", "key.revoked"]
    assert len(api.all("/v1/audit", action="patch")) == 1
    assert api.all("/v1/audit", action="read", subject="/v1/audit")
    assert "expiry" in api.all("/v1/audit", action="jobs.started", subject="jobs")[0]["detail"]["jobs"]
    [started] = api.all("/v1/audit", action="service.started")
    assert started["detail"]["settings"]["HOLDS_DURABILITY"] == "single-node"
    assert api.all("/v1/audit", until="2020-01-01T00:00:00Z") == []

    everything = json.dumps(api.all("/v1/audit", limit=5))
    password = api.database.split(":")[2].partition("@")[0]
    assert not any(secret in everything for secret in (key, API_KEY, STRIPE_SECRET, password))


def test_a_flood_of_failed_authentication_is_counted_and_not_listed(database, tmp_path):
    with serving(database, tmp_path) as api:
        for path in ("/v1/holds", "/webhooks/stripe/events", "/v1/" + "x" * 5000 + "/../accounts") * 30:
            expect(api.post(path, headers={"Authorization": "Bearer wrong"}), 401)
    [(listed,)] = sql(database, "SELECT count(*) FROM audit_log WHERE action = 'authentication.failed'")
    [(counted,)] = sql(database, "SELECT sum((detail->>'count')::int) FROM audit_log")
    assert (listed, counted) == (FAILURES_PER_ADDRESS_MAX, 90 - FAILURES_PER_ADDRESS_MAX)


async def test_access_is_refused_when_it_cannot_be_recorded(node):
    with pytest.raises(Refusal, match="audit log"):
        for _ in range(WAITING_ENTRIES_MAX + 1):
            node.audit.record("key:a", "read")
    await node.audit.flush()
    node.audit.record("key:a", "read")


async def test_nobody_can_change_the_log_or_remove_a_month_under_a_year_old(database):
    old_month(database, 12)
    [(month,)] = sql(database, f"INSERT INTO audit_archive VALUES ({MONTH}, 2, '') RETURNING month", 12)
    partition = f"audit_log_{month:%Y_%m}"
    changes = [
        statement.format(table)
        for statement in ("UPDATE {} SET actor = 'x'", "DELETE FROM {}", "TRUNCATE {}")
        for table in ("audit_log", partition)
    ] + [f"SELECT remove_audit_month('{month}')"]
    only_the_service = [f"DROP TABLE {partition}", "INSERT INTO audit_log SELECT * FROM audit_log"]
    for settings, statements in (({}, changes), (SERVICE, changes + only_the_service)):
        connection = await connect(database, settings)
        for statement in statements:
            with pytest.raises(asyncpg.InsufficientPrivilegeError):
                await connection.execute(statement)
        await connection.close()
    assert len(sql(database, "SELECT FROM audit_log")) == 2


def test_old_months_are_archived_with_hashes_and_leave_the_database_after_a_year(database, tmp_path):
    names = {age: old_month(database, age) for age in (3, 4, 12, 13)}
    folder = tmp_path / "archive"
    done = run_holds(environment(database), "audit", "archive", folder, "--json")
    assert json.loads(done.stdout) == {
        "archived": [names[13], names[12], names[4]],
        "removed": [names[13]],
        "kept": [],
    }
    sums = sorted(path.name for path in folder.glob("*.sha256"))
    assert len(sums) == 3 and subprocess.run(["sha256sum", "--check", *sums], cwd=folder).returncode == 0
    lines = gzip.decompress((folder / names[13]).read_bytes()).splitlines()
    assert [json.loads(line)["subject"] for line in lines] == ["/v1/é1", "/v1/é2"]
    assert len(sql(database, "SELECT FROM audit_log WHERE actor = 'key:old'")) == 6
    assert "No month is due" in run_holds(environment(database), "audit", "archive", folder).stdout


def test_a_month_whose_file_has_changed_stays_in_the_database(database, tmp_path):
    name = old_month(database, 13)
    sql(database, f"INSERT INTO audit_archive VALUES ({MONTH}, 2, 'another hash')", 13)
    (tmp_path / name).write_bytes(b"changed")
    done = run_holds(environment(database), "audit", "archive", tmp_path)
    assert done.returncode == 1 and name in done.stdout
    assert len(sql(database, "SELECT FROM audit_log WHERE actor = 'key:old'")) == 2


def test_the_service_archives_by_itself(database, serve, tmp_path):
    name = old_month(database, 5)
    api = serve(AUDIT_ARCHIVE=str(tmp_path / "archive"))
    assert eventually(lambda: api.all("/v1/audit", action="audit.archived"))[0]["subject"] == name
    assert (tmp_path / "archive" / name).exists()


def test_commands_that_export_or_change_the_database_are_recorded(database, tmp_path):
    for command in (["migrate"], ["export", "--from=7", "--out", tmp_path / "journal.csv"], ["rebuild"]):
        done = run_holds(environment(database), *command)
        assert done.returncode == 0, done.stderr
    entries = sql(
        database, "SELECT actor, subject, detail FROM audit_log WHERE action = 'command' ORDER BY id"
    )
    assert [subject.split()[-1] for _, subject, _ in entries] == ["migrate", "export", "rebuild"]
    assert all(actor.startswith("cli:") for actor, _, _ in entries)
    assert json.loads(entries[1]["detail"]) == {"start": 7, "out": str(tmp_path / "journal.csv")}


def test_a_key_that_is_sent_in_an_address_is_not_kept(serve):
    api = serve()
    key = api.run("keys", "create", "reader", "--scope=read").stdout.strip()
    expect(api.get("/v1/accounts", params={"api_key": key}), 400)
    expect(api.get(f"/v1/accounts/{key}", headers={"Authorization": ""}), 401)
    assert [entry["subject"] for entry in api.all("/v1/audit") if "/v1/accounts" in entry["subject"]] == [
        "/v1/accounts?api_key=[hidden]",
        "GET /v1/accounts/[hidden]",
    ]
