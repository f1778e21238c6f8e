"""Installs programs with the system's package manager. Needs only the standard library."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

POSTGRES_MAJOR_MIN = 15

TITLES = {
    "postgres": f"PostgreSQL {POSTGRES_MAJOR_MIN} or later",
    "redis": "Redis",
    "wrk": "wrk",
    "patroni": "Patroni",
    "etcd": "etcd",
    "docker-compose": "Docker Compose",
    "chromium": "Chromium",
    "prometheus": "Prometheus's promtool",
    "venv": "Python's venv module",
}

# Each manager's command, and its packages where they differ from our name. None of these starts a
# server that it installs; apt does, and has its own functions below.
MANAGERS = {
    "brew": ("brew install", {"postgres": "postgresql@16"}),
    "dnf": ("dnf install -y", {"postgres": "postgresql-server"}),
    "zypper": ("zypper --non-interactive install", {"postgres": "postgresql-server"}),
    "pacman": ("pacman -S --needed --noconfirm", {"postgres": "postgresql"}),
    "apk": ("apk add", {"postgres": "postgresql"}),
}
APT_INSTALL = "env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends"
# Packages that start a server, and that server's name.
APT_SERVERS = {
    "redis": ("redis-server", "redis-server"),
    "prometheus": ("prometheus", "prometheus"),
    "etcd": ("etcd-server", "etcd"),
    "patroni": ("patroni python3-etcd", "patroni"),
}


class InstallError(Exception):
    """A program could not be installed. The message says what to do."""


def install(program: str) -> None:
    title = TITLES[program]
    manager = next((name for name in ("apt-get", *MANAGERS) if shutil.which(name)), None)
    if manager is None:
        raise InstallError(f"{title} is missing, and no known package manager is here: install it by hand.")
    if manager != "brew" and os.geteuid() != 0 and not shutil.which("sudo"):
        raise InstallError(f"{title} is missing, and there is no sudo: have root install it with {manager}.")
    print(f"{title} is missing. Installing it with {manager}.", file=sys.stderr)
    try:
        if manager == "apt-get":
            _install_with_apt(program)
        else:
            command, names = MANAGERS[manager]
            _run(f"{command} {names.get(program, program)}", as_root=manager != "brew")
    except subprocess.CalledProcessError as error:
        raise InstallError(f"`{shlex.join(error.cmd)}` failed: install {title} by hand.") from error


def _install_with_apt(program: str) -> None:
    # One unreachable repository fails the update, and need not fail the installation.
    _run("apt-get update -qq", check=False)
    if program == "postgres":
        _install_postgres_with_apt()
    elif program in APT_SERVERS:
        names, service = APT_SERVERS[program]
        _run(f"{APT_INSTALL} {names}")
        _run(f"service {service} stop", check=False)
        _run(f"update-rc.d {service} disable", check=False)
    else:
        _run(f"{APT_INSTALL} {'python3.12-venv' if program == 'venv' else program}")


def _install_postgres_with_apt() -> None:
    search = ["apt-cache", "search", "--names-only", "^postgresql-[0-9]+$"]
    offered = subprocess.run(search, capture_output=True, text=True, check=True).stdout
    major = max(map(int, re.findall(r"^postgresql-(\d+) ", offered, re.MULTILINE)), default=0)
    if major < POSTGRES_MAJOR_MIN:
        raise InstallError(
            f"apt does not offer {TITLES['postgres']}: add the repository described at "
            "https://www.postgresql.org/download/ and try again."
        )
    # The package makes a cluster and starts it. We need only the programs, but a cluster that was
    # already there is somebody's, and is left as it is.
    cluster = Path(f"/etc/postgresql/{major}/main")
    existed = cluster.exists()
    _run(f"{APT_INSTALL} postgresql-{major}")
    if cluster.exists() and not existed:
        _run(f"pg_ctlcluster {major} main stop", check=False)
        _run(f"sed -i s/^auto/manual/ {cluster}/start.conf")


def _run(line: str, *, as_root: bool = True, check: bool = True) -> None:
    command = shlex.split(line)
    if as_root and os.geteuid() != 0:
        command.insert(0, "sudo")
    print(f"+ {shlex.join(command)}", file=sys.stderr)
    path = os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"])
    subprocess.run(command, check=check, stdout=sys.stderr, env=os.environ | {"PATH": path})
