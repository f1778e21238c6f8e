"""The private servers, run for real: who gets in, what is kept, and that nothing is left behind."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import asyncpg
import holds
import pytest
from holds.db.private import SetupError, find_postgres, folder, postgres, redis
from redis import AuthenticationError, Redis

PARENT = """
import sys, pathlib
from holds.db.private import postgres, redis
with postgres(pathlib.Path(sys.argv[1])) as database, redis(pathlib.Path(sys.argv[1])) as cache:
    print(database, cache, flush=True)
    sys.stdin.read()
"""

only_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")


def psql(url, sql):
    command = [find_postgres() / "psql", "-XAtqw", url, "-c", sql]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


@contextmanager
def parent(data, python=sys.executable, **options):
    """Another process that runs both servers until its input ends."""
    command = [python, "-c", PARENT, data]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, text=True, start_new_session=True, **options
    ) as it:
        database, cache = it.stdout.readline().split()
        yield it, database, cache


def living():
    """Every process but the zombies, as its id and its group's."""
    rows = subprocess.check_output(["ps", "-A", "-o", "pid=,pgid=,stat="], text=True).splitlines()
    return {int(pid): int(group) for pid, group, state in map(str.split, rows) if state[0] != "Z"}


def test_data_survives_a_restart_in_a_closed_folder_with_a_long_odd_path(tmp_path):
    tmp_path.chmod(0o700)
    data = tmp_path / 'it\'s a "long" $path' / ("é" * 100)
    with postgres(data) as url:
        psql(url, "CREATE TABLE kept AS SELECT 42 AS answer")
    with postgres(data) as url, redis(data) as cache, Redis.from_url(cache) as client:
        assert psql(url, "SELECT answer, current_database() FROM kept") == "42|holds"
        assert client.ping()
    assert tmp_path.stat().st_mode & 0o777 == 0o700


async def test_commits_are_durable_and_settings_apply(tmp_path, monkeypatch):
    monkeypatch.setenv("PGDATA", str(tmp_path / "somebody else's"))
    with postgres(tmp_path, {"shared_buffers": "16MB", "cluster_name": "two words"}) as url:
        connection = await asyncpg.connect(url)
        names = ("fsync", "synchronous_commit", "shared_buffers", "cluster_name")
        values = [await connection.fetchval(f"SHOW {name}") for name in names]
        await connection.close()
    assert values == ["on", "on", "16MB", "two words"]


async def test_nobody_gets_in_without_the_password(tmp_path):
    with postgres(tmp_path) as url, redis(tmp_path) as cache:
        with pytest.raises(asyncpg.InvalidPasswordError):
            await asyncpg.connect(url.replace(urlsplit(url).password, "wrong"))
        with pytest.raises(AuthenticationError), Redis("127.0.0.1", urlsplit(cache).port) as client:
            client.ping()
        assert psql(url, "SELECT DISTINCT auth_method FROM pg_hba_file_rules") == "scram-sha-256"
        assert psql(url, "SHOW listen_addresses") == "127.0.0.1"
        assert psql(url, "SHOW unix_socket_directories") == ""
    for secret in (tmp_path / "postgres" / "password", tmp_path / "redis" / "redis.conf"):
        assert secret.stat().st_mode & 0o077 == 0
        assert secret.parent.stat().st_mode & 0o077 == 0


def test_a_folder_in_use_is_refused_and_its_servers_carry_on(tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "LOCK_WAIT_SECONDS", 0.1)
    with parent(tmp_path) as (_, url, cache):
        for server in (postgres, redis):
            with pytest.raises(SetupError, match="in use by another server"), server(tmp_path):
                pass
        assert psql(url, "SELECT 1") == "1"
        with Redis.from_url(cache) as client:
            assert client.ping()


def test_a_crash_loses_nothing_even_if_its_pid_is_taken_again(tmp_path):
    pid_file = tmp_path / "postgres" / "data" / "postmaster.pid"
    with postgres(tmp_path) as url:
        psql(url, "CREATE TABLE kept AS SELECT 42")
        pid, rest = pid_file.read_text().split("\n", 1)
        os.kill(int(pid), signal.SIGKILL)
    pid_file.write_text(f"{os.getpid()}\n{rest}")
    with postgres(tmp_path) as url:
        assert psql(url, "TABLE kept") == "42"


def test_an_interrupted_first_start_is_begun_again(tmp_path):
    (tmp_path / "postgres" / "draft" / "base").mkdir(parents=True)
    with postgres(tmp_path) as url:
        assert psql(url, "SELECT 1") == "1"


@pytest.mark.skipif(not shutil.which("ps"), reason="needs ps")
@pytest.mark.parametrize("ending", ["return", "SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_nothing_outlives_the_parent(tmp_path, ending):
    with parent(tmp_path) as (process, url, cache):
        with Redis.from_url(cache) as client:
            servers = {client.info()["process_id"]}
        servers.add(int((tmp_path / "postgres" / "data" / "postmaster.pid").read_text().split()[0]))
        watchdogs = {living()[pid] for pid in servers}
        workers = set(map(int, psql(url, "SELECT pid FROM pg_stat_activity").split()))
        if ending != "return":
            os.killpg(process.pid, signal.Signals[ending])  # To the whole group, as a terminal does.
            process.wait(30)
    deadline = time.monotonic() + 30
    while (left := (servers | watchdogs | workers) & living().keys()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not left


@only_root
def test_an_ordinary_user_can_start_twice():
    user = pwd.getpwnam("nobody")
    as_user = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": [], "cwd": "/"}
    python = Path(sys.executable).resolve()
    try:
        subprocess.run([python, "-c", ""], check=True, **as_user)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("only root can run this Python")
    with tempfile.TemporaryDirectory() as name:
        # A copy, because the checkout may be closed to that user.
        shutil.copytree(Path(holds.__file__).parent, Path(name) / "holds")
        os.chown(name, user.pw_uid, user.pw_gid)
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([name, *sys.path])}
        for expected in ("1", "2"):
            with parent(Path(name) / "data", python, env=environment, **as_user) as (_, url, _):
                psql(url, "CREATE SEQUENCE IF NOT EXISTS starts")
                assert psql(url, "SELECT nextval('starts')") == expected


def test_a_failure_to_start_gives_the_reason_in_one_line(tmp_path):
    with (
        pytest.raises(SetupError, match=r"\A.*no_such_setting.*server\.log\.\Z"),
        postgres(tmp_path, {"no_such_setting": "1"}),
    ):
        pass
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        with (
            pytest.raises(SetupError, match="could not create any TCP/IP"),
            postgres(tmp_path, {"port": port}),
        ):
            pass


def test_a_file_is_no_data_folder(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(SetupError, match="choose another data folder"), postgres(tmp_path / "file"):
        pass


def test_data_of_a_version_that_is_not_installed_is_refused(tmp_path):
    with postgres(tmp_path):
        pass
    (tmp_path / "postgres" / "data" / "PG_VERSION").write_text("99\n")
    with pytest.raises(SetupError, match="PostgreSQL 99"), postgres(tmp_path):
        pass


@pytest.mark.parametrize(
    "versions",
    [
        {"postgres": 16},
        {"postgres": 16, "initdb": 15, "psql": 16},
        {"postgres": 14, "initdb": 14, "psql": 14},
    ],
    ids=["incomplete", "mixed", "too old"],
)
def test_unusable_programs_are_passed_over(tmp_path, monkeypatch, versions):
    real = find_postgres()
    for name, major in versions.items():
        (tmp_path / name).write_text(f"#!/bin/sh\necho '{name} (PostgreSQL) {major}.1'\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.delenv("HOLDS_POSTGRES_BIN", raising=False)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{real}")
    assert find_postgres() == real
    monkeypatch.setenv("HOLDS_POSTGRES_BIN", str(tmp_path))
    with pytest.raises(SetupError, match="HOLDS_POSTGRES_BIN"):
        find_postgres()


def test_redis_is_optional(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with redis(tmp_path) as url:
        assert url is None
