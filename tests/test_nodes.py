"""Nodes that stop, die or are out of date, and a ledger that is restored from a backup."""

import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import asyncpg
import pytest
from holds.db import private

from tests.support import environment, eventually, expect, from_now, run_holds, serving, sql

BLOCKED = "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"


async def test_sigterm_lets_requests_in_flight_finish(serve):
    api = serve()
    account = api.account(100)
    blocker = await asyncpg.connect(api.database)
    await blocker.execute("BEGIN; SELECT FROM ledger_account WHERE customer FOR UPDATE")
    with ThreadPoolExecutor() as threads:
        answer = threads.submit(api.authorize, account, 30)
        eventually(lambda: sql(api.database, BLOCKED))
        api.process.terminate()
        eventually(lambda: not api.is_listening())
        assert not answer.done()
        await blocker.close()
        expect(answer.result(), 201, held=30)
    api.process.wait(30)


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=["dies", "freezes"])
def test_jobs_move_to_another_node_when_theirs_dies_or_freezes(serve, blow):
    first = serve()
    eventually(lambda: first.all("/v1/audit", action="jobs.started", subject="jobs"))
    second = serve()
    account = second.account(100)
    first.process.send_signal(blow)
    try:
        second.hold(account, 30, expires_at=from_now(seconds=1))
        eventually(lambda: not sql(second.database, "SELECT FROM open_hold"))
        eventually(lambda: len(second.all("/v1/audit", subject="jobs")) > 1)
    finally:
        first.process.kill()
    runners = [entry["detail"]["node"] for entry in second.all("/v1/audit", subject="jobs")]
    assert [int(name.rpartition("/")[2]) for name in runners] == [first.process.pid, second.process.pid]


def test_a_newer_schema_is_refused(database, serve):
    api = serve()
    sql(database, "INSERT INTO schema_migration VALUES (9999, 'later.sql')")
    eventually(lambda: "newer release" in expect(api.get("/health"), 503)["detail"])
    expect(api.do("/v1/accounts", id="a", currency="USD"), 503)
    for command in ("serve", "migrate", "verify"):
        done = run_holds(environment(database), command, timeout=60)
        assert done.returncode == 1 and "newer release" in done.stderr


def documented(heading):
    """The first commands under a heading of docs/production.md."""
    page = (Path(__file__).parents[1] / "docs" / "production.md").read_text()
    return re.search(rf"### {heading}\n.*?```sh\n(.*?)```", page, re.DOTALL)[1]


def run_documented(heading, database, folder):
    variables = environment(database)
    variables["PATH"] = f"{private.find_postgres()}:{Path(sys.executable).parent}:{variables['PATH']}"
    script = ["sh", "-ec", documented(heading)]
    done = subprocess.run(script, env=variables, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_backup_restores_into_a_new_server_as_documented(serve, tmp_path):
    api = serve()
    account = api.account(1000)
    money = {"id": "h", "account": account, "amount": 300, "currency": "USD"}
    first = api.do("/v1/holds", "the-key", **money)
    key = api.run("keys", "create", "reader", "--scope=read").stdout.strip()
    eventually(lambda: expect(api.get("/v1/checkpoint"), 200)["size"] == 2)
    run_documented("Back up", api.database, tmp_path)

    with private.postgres(tmp_path, {"shared_buffers": "32MB"}) as url:
        run_documented("Restore", url, tmp_path)
        with serving(url, tmp_path) as restored:
            assert restored.do("/v1/holds", "the-key", **money).content == first.content
            expect(restored.do("/v1/holds/h/capture"), 201, captured=300)
            assert restored.balance(account) == (700, 0)
            expect(restored.get("/v1/accounts", headers={"Authorization": f"Bearer {key}"}), 200)
            assert restored.all("/v1/audit", action="key.created")
            assert restored.run("verify").returncode == 0
