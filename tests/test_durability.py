"""Acknowledged means durable: the service against a real synchronous standby that comes and goes."""

import asyncio
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import psutil
import pytest
from holds.db import migrations, private
from holds.db.connections import SERVICE, DatabaseUnavailable, Pool

from tests.support import eventually, expect, fresh, serving, sql, wait
from tests.test_nodes import run_documented

SMALL = {"shared_buffers": "32MB"}
WAITING = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND query LIKE '%COMMIT%'"


class Pair:
    def __init__(self, folder, url):
        self.folder, self.url, self._standby = folder, url, ExitStack()

    def start_standby(self):
        self.standby_url = self._standby.enter_context(private.standby(self.folder, self.url, SMALL))

    def stop_standby(self):
        self._standby.close()

    @contextmanager
    def frozen(self, name):
        """Stops a server's processes, whose connections stay open and silent."""
        pid = int((self.folder / name / "data" / "postmaster.pid").read_text().split()[0])
        os.kill(pid, signal.SIGSTOP)
        children = psutil.Process(pid).children()
        try:
            for child in children:
                child.suspend()
            yield
        finally:
            for child in children:
                child.resume()
            os.kill(pid, signal.SIGCONT)

    @contextmanager
    def setting(self, name, value, before):
        self.set(name, value)
        try:
            yield
        finally:
            self.set(name, before)

    def set(self, name, value):
        sql(self.url, f"ALTER SYSTEM SET {name} = '{value}'")
        sql(self.url, "SELECT pg_reload_conf()")


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    with private.postgres(folder, SMALL) as url:
        wait(migrations.migrate(url))
        pair = Pair(folder, url)
        pair.set("client_min_messages", "error")  # This must not hide a commit's warning from the service.
        pair.start_standby()
        yield pair
        pair.stop_standby()


@pytest.fixture(scope="module")
def service(pair):
    with serving(pair.url, pair.folder, DURABILITY="") as api:
        yield api


@pytest.fixture
def api(service):
    eventually(lambda: service.get("/health").is_success)
    return service


def deposit(api, account, key=None):
    return api.do("/v1/deposits", key, account=account, amount=100, currency="USD")


def unhealthy(api, words):
    eventually(lambda: words in expect(api.get("/health"), 503)["detail"])


def test_without_its_standby_the_service_refuses_writes_and_replays_but_serves_reads(pair, api):
    account, old, new = api.account(), fresh(), fresh()
    expect(deposit(api, account, old), 201)
    pair.stop_standby()
    try:
        unhealthy(api, "standby is not connected")
        expect(deposit(api, account, new), 503, code="unavailable")
        expect(deposit(api, account, old), 503, code="unavailable")
        assert api.balance(account) == (100, 0)
    finally:
        pair.start_standby()
    eventually(lambda: deposit(api, account, new).status_code == 201)
    assert api.balance(account) == (200, 0)


@pytest.mark.parametrize("release", ["cancel", "empty the setting"])
def test_a_commit_that_is_released_without_the_standby_is_not_acknowledged(pair, api, release):
    account, key = api.account(), fresh()
    with ThreadPoolExecutor() as threads, ExitStack() as undo:
        undo.enter_context(pair.frozen("standby"))
        answer = threads.submit(deposit, api, account, key)
        waiting = eventually(lambda: sql(pair.url, WAITING))
        if release == "cancel":
            for (pid,) in waiting:
                sql(pair.url, "SELECT pg_cancel_backend($1)", pid)
        else:
            undo.enter_context(pair.setting("synchronous_standby_names", "", "*"))
        expect(answer.result(), 503)
        assert api.balance(account) == (100, 0)  # It is on the primary, and nowhere else.
        expect(deposit(api, account, key), 503)
    eventually(lambda: deposit(api, account, key).headers.get("idempotent-replayed") == "true")
    assert api.balance(account) == (100, 0)


def test_a_replay_waits_for_the_standby_and_health_notices_one_that_is_silent(pair, api):
    account, key = api.account(), fresh()
    expect(deposit(api, account, key), 201)
    with pair.frozen("standby"):
        expect(deposit(api, account, key), 503)
        unhealthy(api, "not confirming")


@pytest.mark.parametrize(
    ("name", "value", "before", "words"),
    [
        ("fsync", "off", "on", "fsync"),
        ("synchronous_commit", "off", "on", "synchronous_commit"),
        ("synchronous_commit", "remote_write", "on", "synchronous_commit"),
        ("synchronous_standby_names", "", "*", "synchronous_standby_names"),
    ],
)
def test_settings_that_void_the_promise_are_noticed_while_running(pair, api, name, value, before, words):
    account = api.account()
    with pair.setting(name, value, before):
        unhealthy(api, words)
        expect(deposit(api, account), 503)
    assert api.balance(account) == (0, 0)


@pytest.mark.parametrize("scope", ["DATABASE {}", "ROLE CURRENT_USER IN DATABASE {}"])
def test_a_setting_of_the_database_or_role_is_noticed_as_it_comes_and_goes(serve, scope):
    """Unlike the server's settings, these reach only the sessions that begin afterwards."""
    api = serve()
    account, alter = api.account(), "ALTER " + scope.format(api.database.rpartition("/")[2])
    sql(api.database, f"{alter} SET synchronous_commit = off")
    unhealthy(api, "synchronous_commit")
    expect(deposit(api, account), 503)
    sql(api.database, f"{alter} RESET synchronous_commit")
    eventually(lambda: deposit(api, account).status_code == 201)
    assert api.balance(account) == (100, 0)


def test_the_documented_backup_is_of_the_primary_whichever_host_is_listed_first(pair, api, tmp_path):
    url = pair.standby_url.rpartition("/")[0] + "," + pair.url.rpartition("@")[2]
    sql(pair.standby_url, "SELECT pg_wal_replay_pause()")
    try:
        eventually(lambda: sql(pair.standby_url, "SELECT WHERE pg_get_wal_replay_pause_state() = 'paused'"))
        account = api.account(5)
        run_documented("Back up", url, tmp_path)
    finally:
        sql(pair.standby_url, "SELECT pg_wal_replay_resume()")
    listing = [private.find_postgres() / "pg_restore", "--file=-", tmp_path / "holds.dump"]
    assert account in subprocess.run(listing, capture_output=True, text=True, check=True).stdout


def test_by_default_a_lone_server_is_refused_from_the_start(serve):
    api = serve(DURABILITY="")
    assert "HOLDS_DURABILITY=single-node" in expect(api.get("/health"), 503)["detail"]
    expect(api.do("/v1/accounts", id="a", currency="USD"), 503)
    assert "No synchronous standby is configured" in api.log.read_text()


def test_nothing_hangs_on_a_silent_database(pair, api):
    account = api.account()
    assert api.balance(account) == (0, 0)
    with pair.frozen("postgres"), ThreadPoolExecutor(40) as threads:
        reads = [threads.submit(api.get, f"/v1/accounts/{account}/balance") for _ in range(30)]
        writes = [threads.submit(deposit, api, account) for _ in range(10)]
        assert {answer.result().status_code for answer in reads + writes} == {503}
        unhealthy(api, "cannot be reached")
    eventually(lambda: deposit(api, account).status_code == 201)


async def test_those_who_wait_for_a_connection_share_one_attempt():
    lines = []
    silent = await asyncio.start_server(lambda _, line: lines.append(line), "127.0.0.1")
    pool = Pool(f"postgresql://nobody@127.0.0.1:{silent.sockets[0].getsockname()[1]}/none", SERVICE, 10)

    async def use():
        with pytest.raises(DatabaseUnavailable, match="no answer"):
            async with pool.acquire():
                pass

    await asyncio.gather(*(use() for _ in range(10)))
    assert len(lines) == 1
    await use()
    assert len(lines) == 2
    for each in (*lines, silent):
        each.close()


def test_a_key_can_be_revoked_while_the_standby_is_away(pair, api):
    key = {"Authorization": "Bearer " + api.run("keys", "create", "leaked", "--scope=read").stdout.strip()}
    expect(api.get("/v1/accounts", headers=key), 200)
    pair.stop_standby()
    try:
        done = api.run("keys", "revoke", "leaked")
        assert done.returncode == 1 and "again" in done.stderr
        eventually(lambda: api.get("/v1/accounts", headers=key).status_code == 401)
    finally:
        pair.start_standby()


def test_a_url_that_lists_the_standby_first_finds_the_primary(pair, tmp_path):
    primary = pair.url.rpartition("@")[2]
    url = pair.standby_url.rpartition("/")[0] + "," + primary
    with serving(url, tmp_path, DURABILITY="") as api:
        eventually(lambda: api.get("/health").is_success)
        assert api.balance(api.account(5)) == (5, 0)
