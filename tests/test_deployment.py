"""docker-compose.yml, and its scripts for PostgreSQL, which are run here without Docker."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import asyncpg
import pytest
import yaml
from holds.db import private
from holds.db.private.cluster import Cluster
from holds.db.private.folder import claimed

from tests.support import environment, eventually, run_holds, serving, sql

ROOT = Path(__file__).parents[1]
SMALL = {"shared_buffers": "32MB"}


def test_the_compose_file_pins_its_images_and_exposes_neither_a_database_nor_a_secret():
    text = (ROOT / "docker-compose.yml").read_text()
    compose = yaml.safe_load(text)
    images = re.findall(r"(?:image:|FROM) (\S+)", text + (ROOT / "Dockerfile").read_text())
    assert len(images) == 4 and all(re.search(r":\d+\.\d+", image) for image in images)
    assert compose["networks"]["data"]["internal"]
    for name, service in compose["services"].items():
        if "image" in service:
            assert "ports" not in service and service["networks"] == ["data"] and service["healthcheck"], name
        for variable, value in service["environment"].items():
            if value and re.search("PASSWORD|SECRET|AUTH|_URL|API_KEY", variable):
                assert re.search(r"\$\{\w+-}", value), variable


def test_docker_accepts_the_compose_file():
    for command in (["docker", "compose"], ["docker-compose"]):
        if (
            shutil.which(command[0])
            and not subprocess.run([*command, "version"], capture_output=True).returncode
        ):
            done = subprocess.run([*command, "config"], cwd=ROOT, capture_output=True, text=True)
            assert done.returncode == 0 and "node-2" in done.stdout, done.stderr
            return
    pytest.skip("Docker Compose is not installed")


def test_the_scripts_give_a_synchronous_pair_that_the_service_accepts_with_a_plain_role(tmp_path):
    programs, port = private.find_postgres(), str(private.free_port())
    variables = {"PATH": f"{programs}:{os.environ['PATH']}", "PGHOST": "127.0.0.1", "PGPORT": port}
    with private.postgres(tmp_path, SMALL | {"port": port}) as superuser:
        sql(superuser.removesuffix("holds") + "postgres", "DROP DATABASE holds")
        passwords = {
            "PGPASSWORD": urlsplit(superuser).password,
            "OWNER_PASSWORD": "owner",
            "DATABASE_PASSWORD": "first",
            "REPLICATION_PASSWORD": "second",
            "PGDATA": str(tmp_path / "postgres" / "data"),
        }
        subprocess.run([ROOT / "deploy/postgres/primary.sh"], env=variables | passwords, check=True)

    url, home = f"postgresql://holds:first@127.0.0.1:{port}/holds", tmp_path / "standby"
    with private.postgres(tmp_path, SMALL | {"port": port}), claimed(home) as lock:
        (home / "data").mkdir()
        standby = Cluster(Path(shutil.which("env")).parent, home / "data", home / "log", lock)
        settings = [f"{name}={value}" for name, value in (variables | {"PGPASSWORD": "second"}).items()]
        script = (ROOT / "deploy/postgres/standby.sh").read_text()
        options = [
            f"--port={private.free_port()}",
            "--unix_socket_directories=",
            "--listen_addresses=127.0.0.1",
        ]
        with standby.start("env", *settings, "sh", "-c", script, "sh", *options):
            owner = url.replace("holds:first", "holds_owner:owner")
            done = run_holds(environment(owner), "migrate", timeout=120)
            assert done.returncode == 0, done.stderr
            with serving(url, tmp_path, DURABILITY="") as api:
                eventually(lambda: api.get("/health").is_success)
                assert api.balance(api.account(5)) == (5, 0)
                assert api.all("/v1/audit", action="read")
                assert api.run("verify").returncode == 0
                assert api.run("keys", "create", "operator", "--scope=admin").returncode == 0
                doctor = api.run("doctor")
                assert doctor.returncode == 0 and "superuser" not in doctor.stdout, doctor.stdout
            with pytest.raises(asyncpg.InsufficientPrivilegeError):
                sql(url, "ALTER TABLE ledger_entry DISABLE TRIGGER USER")
