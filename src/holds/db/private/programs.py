"""Finds the programs of PostgreSQL and Redis, wherever a package manager put them."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from holds.db.private.errors import SetupError

POSTGRES_MAJOR_MIN = 15
POSTGRES_PROGRAMS = ("postgres", "initdb", "psql")

# Most packages keep the server's programs off the PATH.
POSTGRES_FOLDERS = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "usr/libexec/postgresql*",
    "usr/lib/postgresql*/bin",
    "usr/local/pgsql/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
    "home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
    "Applications/Postgres.app/Contents/Versions/*/bin",
)


def find_postgres(major: int | None = None) -> Path:
    """Return a folder that has PostgreSQL's programs, all of one supported version (`major`, if given)."""
    for folder in _postgres_folders():
        found = _postgres_major(folder)
        if found is not None and found >= POSTGRES_MAJOR_MIN and major in (None, found):
            return folder
    wanted = f"PostgreSQL {major}" if major else f"PostgreSQL {POSTGRES_MAJOR_MIN} or later"
    if chosen := os.environ.get("HOLDS_POSTGRES_BIN"):
        raise SetupError(f"{chosen} lacks the programs of {wanted}: correct or unset HOLDS_POSTGRES_BIN.")
    raise SetupError(f"{wanted} was not found: install it, or set HOLDS_POSTGRES_BIN to its bin folder.")


def find_redis() -> Path | None:
    """Return the Redis server, or Valkey, which some systems ship in its place."""
    found = shutil.which("redis-server") or shutil.which("valkey-server")
    return Path(found).absolute() if found else None


def _postgres_folders() -> Iterator[Path]:
    if chosen := os.environ.get("HOLDS_POSTGRES_BIN"):
        yield Path(chosen).absolute()
        return
    for entry in os.get_exec_path():
        yield Path(entry).absolute()
    for pattern in POSTGRES_FOLDERS:
        yield from sorted(Path("/").glob(pattern), reverse=True)


def _postgres_major(folder: Path) -> int | None:
    """The major version that all the programs in the folder report, if they agree."""
    if not all(os.access(folder / name, os.X_OK) for name in POSTGRES_PROGRAMS):
        return None
    majors = {_reported_major(folder / name) for name in POSTGRES_PROGRAMS}
    return majors.pop() if len(majors) == 1 else None


def _reported_major(program: Path) -> int | None:
    try:
        answer = subprocess.run([program, "--version"], capture_output=True, timeout=10, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    match = re.search(rb"\(PostgreSQL\) (\d+)", answer.stdout)
    return int(match[1]) if match else None
