"""`holds doctor` finds what is really wrong with a deployment."""

import asyncio
import json

import pytest
from click.testing import CliRunner
from holds.cli import main
from holds.db import private
from holds.doctor.servers import judge_clock
from holds.feed.keys import create_key
from holds.parsing import parse

from tests.support import environment, eventually, expect, sql


def doctor(variables, *arguments):
    """The exit status, and what is not ok, as text by check and level."""
    result = CliRunner().invoke(main, ["doctor", "--json", *arguments], env=variables, catch_exceptions=False)
    found = {}
    for each in json.loads(result.output)["findings"]:
        assert (each["level"] == "ok") == (not each["advice"])
        if each["advice"]:
            key = each["check"], each["level"]
            found[key] = f"{found.get(key, '')}{each['detail']} {each['advice']} "
    return result.exit_code, found


def test_a_running_service_and_then_its_backlog(serve, tmp_path):
    create_key(tmp_path / "key.pem")
    with private.redis(tmp_path) as redis:
        api = serve(REDIS_URL=redis, SIGNING_KEY_FILE=str(tmp_path / "key.pem"), PROCESSOR_MODE="live")
        account = api.account(100)
        usual = {("durability", "warning"), ("database", "warning")}  # One copy, and a superuser.
        eventually(lambda: doctor(api.variables)[1].keys() == usual)
        assert (doctor(api.variables)[0], doctor(api.variables, "--strict")[0]) == (0, 1)

        expect(api.authorize(account, 101, force=True), 201)
        eventually(
            lambda: "Overdrawn accounts: 1." in doctor(api.variables)[1].get(("backlog", "warning"), "")
        )


async def test_work_that_nobody_does(node, database):
    for op, fields in (
        ("create_account", {"id": "a", "currency": "USD", "credit_limit": 5}),
        ("authorize", {"account": "a", "currency": "USD", "amount": 5}),
    ):
        assert (await node.engine.submit(parse(op, fields, None, "key", "test"))).status == 201
    sql(database, "UPDATE open_hold SET due_at = now() - interval '5 minutes'")
    sql(
        database,
        "DO $$ BEGIN SET LOCAL session_replication_role = replica;"
        " UPDATE ledger_transaction SET recorded_at = now() - interval '5 minutes'; END $$",
    )
    status, found = await asyncio.to_thread(doctor, environment(database))
    assert status == 1 and found.keys() >= {("jobs", "warning"), ("seal", "failure"), ("backlog", "failure")}


@pytest.mark.parametrize(
    ("settings", "statement", "finding", "words"),
    [
        ({"API_KEY": "short"}, None, ("settings", "failure"), "32 characters"),
        ({"DATABASE_URL": ""}, None, ("settings", "failure"), "Set HOLDS_DATABASE_URL"),
        ({"REDIS_ULR": "x"}, None, ("settings", "warning"), "Did you mean HOLDS_REDIS_URL?"),
        ({"ADYEN_SECRET": "not hex"}, None, ("processors", "failure"), "hexadecimal"),
        ({"SIGNING_KEY_FILE": "{folder}/none.pem"}, None, ("signing key", "failure"), "Cannot read"),
        ({"DATABASE_URL": "postgresql:///x?host={folder}"}, None, ("database", "failure"), "Cannot connect"),
        ({"DURABILITY": "replicated"}, None, ("durability", "failure"), "No synchronous standby"),
        ({"REDIS_URL": "unix://{folder}/none.sock"}, None, ("redis", "warning"), "does not answer"),
        ({"API_KEY": ""}, None, ("keys", "warning"), "holds keys create"),
        ({}, "DELETE FROM schema_migration WHERE version = 9", ("schema", "failure"), "holds migrate"),
        ({}, "GRANT UPDATE (amount) ON ledger_entry TO holds_service", ("role", "failure"), "ledger_entry"),
        (
            {},
            "ALTER TABLE ledger_entry DISABLE TRIGGER balanced",
            ("role", "failure"),
            "balanced on ledger_entry",
        ),
    ],
)
def test_each_fault_is_found_with_what_to_do(database, tmp_path, settings, statement, finding, words):
    if statement:
        sql(database, statement)
    given = {name: value.format(folder=tmp_path) for name, value in settings.items()}
    status, found = doctor(environment(database, **given))
    assert words in found[finding]
    assert status == (finding[1] == "failure")


def test_clocks_that_differ():
    assert [judge_clock(seconds).level for seconds in (0.3, 10, 400)] == ["ok", "warning", "failure"]
