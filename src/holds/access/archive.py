"""Copies old months of the audit log to files, and later removes them from the database.

A month is copied once it has been over for three months. It stays in the database as well until it has been
over for twelve, so that the year which must be kept never rests on a file alone. No file is ever deleted.
"""

import asyncio
import gzip
import hashlib
import os
from datetime import date
from pathlib import Path
from tempfile import NamedTemporaryFile

from msgspec import Struct

from holds.access import audit
from holds.db.connections import Connection, Pool

_ROWS_AT_ONCE = 5_000

_DUE = """
SELECT month, sha256, month + interval '13 months' <= now() AS expired
FROM audit_month LEFT JOIN audit_archive USING (month)
WHERE month + interval '4 months' <= now() ORDER BY month
"""
_ROWS = """
SELECT id, row_to_json(a)::text FROM audit_log a
WHERE recorded_at >= $1::date AND recorded_at < $1::date + interval '1 month' AND id > $2 ORDER BY id LIMIT $3
"""
_ARCHIVED = "INSERT INTO audit_archive VALUES ($1, $2, $3) ON CONFLICT DO NOTHING RETURNING true"


class Tidied(Struct):
    """The names of the files whose months were…"""

    archived: list[str] = []
    removed: list[str] = []
    kept: list[str] = []  # …due for removal, but whose file is missing or has changed.


async def archive(pool: Pool, folder: Path, actor: str) -> Tidied:
    async with pool.acquire() as connection:
        due = await connection.fetch(_DUE)
    done = Tidied()
    for month, digest, expired in due:
        path = folder / f"audit-{month:%Y-%m}.jsonl.gz"
        if digest is None:
            entries, digest = await _write(pool, month, path)
            async with pool.acquire() as connection, connection.transaction():
                if not await connection.fetchval(_ARCHIVED, month, entries, digest):
                    continue  # Another node was first.
                await audit.write(connection, actor, "audit.archived", path.name, sha256=digest)
            done.archived.append(path.name)
        if expired and await asyncio.to_thread(_sha256, path) != digest:
            done.kept.append(path.name)
        elif expired:
            async with pool.acquire() as connection, connection.transaction():
                await _remove(connection, month, path, actor)
            done.removed.append(path.name)
    return done


async def _remove(connection: Connection, month: date, path: Path, actor: str) -> None:
    await connection.execute("SELECT remove_audit_month($1)", month)
    await audit.write(connection, actor, "audit.removed", path.name)


async def _write(pool: Pool, month: date, path: Path) -> tuple[int, str]:
    """The same month always gives the same bytes, so two nodes may write it at once."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    entries = after = 0
    with NamedTemporaryFile(dir=path.parent, prefix=".draft-", delete_on_close=False) as draft:
        with gzip.GzipFile("", "wb", 6, draft, mtime=0) as packed:
            while True:
                async with pool.acquire() as connection:
                    rows = await connection.fetch(_ROWS, month, after, _ROWS_AT_ONCE)
                if not rows:
                    break
                await asyncio.to_thread(packed.write, "".join(f"{line}\n" for _, line in rows).encode())
                entries, after = entries + len(rows), rows[-1]["id"]
        draft.flush()
        return entries, await asyncio.to_thread(_publish, Path(draft.name), path)


def _publish(draft: Path, path: Path) -> str:
    _sync(draft)
    draft.replace(path)
    digest = _sha256(path)
    assert digest
    checksum = path.with_name(f"{path.name}.sha256")  # As `sha256sum --check` reads it.
    checksum.write_text(f"{digest}  {path.name}\n")
    _sync(checksum)
    _sync(path.parent)
    return digest


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _sha256(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
