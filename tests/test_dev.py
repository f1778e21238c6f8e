"""`holds dev`, started and stopped as a person would."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import holds
import httpx
import pytest
from holds.db.private import free_port

from tests.support import eventually, expect, run_holds

CLEAN = {name: value for name, value in os.environ.items() if not name.startswith("HOLDS_")}


def living():
    """Every process but the zombies, as its id and its parent's."""
    rows = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,stat="], text=True).splitlines()
    return {int(pid): int(parent) for pid, parent, state in map(str.split, rows) if state[0] != "Z"}


def family(pid, parents):
    return {pid}.union(*(family(child, parents) for child, parent in parents.items() if parent == pid))


@contextmanager
def dev(data, python=sys.executable, env=CLEAN, **options):
    """A client for what `holds dev` prints. The block ends with Ctrl-C, which must leave nothing running."""
    command = [python, "-m", "holds", "dev", "--data", data, "--port", str(free_port())]
    with subprocess.Popen(
        command, env=env, stdout=subprocess.PIPE, text=True, start_new_session=True, **options
    ) as process:
        try:
            printed = {}
            while not printed.keys() >= {"URL", "API"}:
                words = process.stdout.readline().split()
                printed[words[0]] = words[-1]
            headers = {"Authorization": f"Bearer {printed['API']}", "Idempotency-Key": "the same"}
            with httpx.Client(
                base_url=printed["URL"], headers=headers, timeout=60, trust_env=False
            ) as client:
                yield client
            started = family(process.pid, living())
        finally:
            os.killpg(process.pid, signal.SIGINT)
        assert process.wait(120) == 0
    assert len(started) > 3
    eventually(lambda: started.isdisjoint(living()))


def start_twice(data, **options):
    deposit = {"account": "alice", "amount": 42, "currency": "USD"}
    with dev(data, **options) as first:
        expect(first.post("/v1/accounts", json={"id": "alice", "currency": "USD"}), 201)
        answer = expect(first.post("/v1/deposits", json=deposit), 201)
    with dev(data, **options) as second:
        assert second.headers["Authorization"] == first.headers["Authorization"]
        assert expect(second.post("/v1/deposits", json=deposit), 201) == answer
        expect(second.get("/v1/accounts/alice/balance"), 200, posted=42)
    assert all(file.stat().st_mode & 0o077 == 0 for file in data.iterdir())


def test_data_survives_a_restart_and_ctrl_c_leaves_nothing_running(tmp_path):
    start_twice(tmp_path / "my ledger")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_the_same_holds_for_an_ordinary_user():
    user = pwd.getpwnam("nobody")
    as_user = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": [], "cwd": "/"}
    python = Path(sys.executable).resolve()
    with tempfile.TemporaryDirectory() as name:
        # A copy, because the checkout may be closed to that user.
        shutil.copytree(Path(holds.__file__).parent, Path(name) / "holds")
        os.chown(name, user.pw_uid, user.pw_gid)
        as_user["env"] = CLEAN | {"HOME": name, "PYTHONPATH": os.pathsep.join([name, *sys.path])}
        try:
            subprocess.run([python, "-c", "import litestar"], check=True, **as_user)
        except (OSError, subprocess.CalledProcessError):
            pytest.skip("only root can run this Python")
        start_twice(Path(name) / "data", python=python, **as_user)


def test_a_port_in_use_is_reported_before_anything_starts(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = run_holds(CLEAN, "dev", "--data", tmp_path / "data", "--port", taken.getsockname()[1])
    assert result.returncode == 1 and "--port" in result.stderr
    assert not (tmp_path / "data").exists()
