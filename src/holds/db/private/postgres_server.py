"""A private PostgreSQL server: on loopback, behind a password that only the folder's owner can read."""

import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from holds.db.private.cluster import Cluster
from holds.db.private.errors import SetupError
from holds.db.private.folder import claimed, write_secret
from holds.db.private.process import free_port, wait_until_ready
from holds.db.private.programs import find_postgres

OWNER = "postgres"
DATABASE = "holds"

_MEMORY_MB = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2**20

SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "max_connections": "200",
    # A quarter of the memory, as PostgreSQL advises. It is taken only as the ledger grows into it.
    "shared_buffers": f"{min(_MEMORY_MB // 4, 4096)}MB",
    # Each checkpoint makes the next write to every page cost a whole page of WAL, so keep them rare.
    "max_wal_size": "4GB",
    "checkpoint_timeout": "15min",
    "random_page_cost": "1.1",
    "timezone": "UTC",
    # Some packages send the log elsewhere, where a failure to start could not be quoted.
    "logging_collector": "off",
}

ACCESS_RULES = """\
host all         all 127.0.0.1/32 scram-sha-256
host replication all 127.0.0.1/32 scram-sha-256
"""


@contextmanager
def postgres(folder: Path, settings: Mapping[str, str] = {}) -> Iterator[str]:
    """Run PostgreSQL in `folder`/postgres, and yield the owner's URL for the database `holds`.

    The data is kept for the next start. `settings` override the server's; without a `port` among
    them, each start takes a free one.
    """
    home = folder.absolute() / "postgres"
    data, log = home / "data", home / "server.log"
    with claimed(home) as lock:
        log.write_bytes(b"")
        if not data.exists():
            _create(home, lock, log, sync=settings.get("fsync") != "off")
        password, major = _read_existing(home)
        settings = {**SETTINGS, "port": str(free_port()), **settings}
        with serving(Cluster(find_postgres(major), data, log, lock), settings):
            yield f"postgresql://{OWNER}:{password}@127.0.0.1:{settings['port']}/{DATABASE}"


@contextmanager
def serving(cluster: Cluster, settings: Mapping[str, str]) -> Iterator[None]:
    """Run the server of an existing cluster, entering the block once it takes connections."""
    # The lock proves that no earlier server is left, whichever process has its pid by now.
    pid_file = cluster.data / "postmaster.pid"
    pid_file.unlink(missing_ok=True)
    with cluster.start("postgres", *(f"--{name}={value}" for name, value in settings.items())) as server:
        wait_until_ready("PostgreSQL", server, lambda: _says_ready(pid_file), cluster.log)
        yield


def _create(home: Path, lock: int, log: Path, *, sync: bool) -> None:
    """Build the cluster under another name, so that an interrupted start leaves no half-made one."""
    draft = Cluster(find_postgres(), home / "draft", log, lock)
    shutil.rmtree(draft.data, ignore_errors=True)
    draft.data.mkdir(mode=0o700)
    password = secrets.token_hex(24)
    write_secret(home / "password", password)
    draft.run("initdb", f"--username={OWNER}", "--auth=reject", "--encoding=UTF8", "--locale=C", "--no-sync")
    (draft.data / "pg_hba.conf").write_text(ACCESS_RULES)
    script = f"ALTER ROLE {OWNER} PASSWORD '{password}'\nCREATE DATABASE {DATABASE}\n"
    draft.run("postgres", "--single", "-F", "--exit_on_error=on", "postgres", script=script)
    if sync:
        draft.run("initdb", "--sync-only")
    draft.data.rename(home / "data")


def _read_existing(home: Path) -> tuple[str, int]:
    """The owner's password, and the major version that wrote the data."""
    try:
        return (home / "password").read_text().strip(), int((home / "data" / "PG_VERSION").read_text())
    except (OSError, ValueError) as error:
        raise SetupError(
            f"Cannot read {home} ({error}): restore it, or choose another data folder."
        ) from error


def _says_ready(pid_file: Path) -> bool:
    """The eighth line of the pid file is the server's status."""
    try:
        lines = pid_file.read_bytes().splitlines()
    except FileNotFoundError:
        return False
    return len(lines) >= 8 and lines[7].strip() == b"ready"
