"""Applies the numbered SQL files in migrations/."""

from collections.abc import Awaitable, Callable
from importlib.resources import files

import asyncpg

from holds.db.connections import OWNER, Connection, connect

NEWER = "The database was migrated by a newer release of holds: upgrade this one."

_FOLDER = files("holds") / "migrations"
_LOCK = "SELECT pg_advisory_xact_lock(hashtext('holds'), hashtext('migrate'))"


class SchemaError(Exception):
    """The database's schema does not fit this release. The message says what to do."""


def known() -> dict[int, str]:
    """This release's migration files, by version."""
    names = sorted(file.name for file in _FOLDER.iterdir() if file.name[0].isdigit())
    return {int(name.partition("_")[0]): name for name in names}


async def migrate(
    url: str, record: Callable[[Connection, list[str]], Awaitable[None]] | None = None
) -> list[str]:
    """Applies what is missing, all or nothing, and returns the files' names.

    `record` is given them inside the transaction, where it cannot collide with another migration.
    """
    connection = await connect(url, OWNER)
    try:
        if connection.get_server_version().major < 15:
            raise SchemaError("holds needs PostgreSQL 15 or later.")
        if await connection.fetchval("SHOW server_encoding") != "UTF8":
            raise SchemaError("The database must be in UTF-8: create it with ENCODING 'UTF8'.")
        async with connection.transaction(isolation="read_committed"):
            await connection.execute(_LOCK)
            await connection.execute(
                "CREATE TABLE IF NOT EXISTS schema_migration (version integer PRIMARY KEY,"
                " name text NOT NULL, applied_at timestamptz NOT NULL DEFAULT now())"
            )
            missing = await _missing(connection)
            for version, name in missing.items():
                await connection.execute((_FOLDER / name).read_text("utf-8"))
                await connection.execute("INSERT INTO schema_migration VALUES ($1, $2)", version, name)
            await connection.execute((_FOLDER / "privileges.sql").read_text("utf-8"))
            if record:
                await record(connection, list(missing.values()))
        return list(missing.values())
    except asyncpg.InsufficientPrivilegeError as error:
        raise SchemaError(
            f"Cannot migrate: {error.args[0]}. Connect as the database's owner, who must either have"
            " CREATEROLE or be a member of an existing role holds_service."
        ) from None
    finally:
        await connection.close()


async def check_schema(url: str) -> None:
    """Raises unless the database is exactly at this release's schema, with its role in place."""
    connection = await connect(url, OWNER)
    try:
        await connection.execute("SET ROLE holds_service")
        ready = not await _missing(connection)
    except (asyncpg.SyntaxOrAccessError, asyncpg.InvalidParameterValueError):
        ready = False
    finally:
        await connection.close()
    if not ready:
        raise SchemaError("The database is not set up for this release: run `holds migrate`.")


async def _missing(connection: Connection) -> dict[int, str]:
    applied = {row["version"] for row in await connection.fetch("SELECT version FROM schema_migration")}
    migrations = known()
    if applied - migrations.keys():
        raise SchemaError(NEWER)
    return {version: name for version, name in migrations.items() if version not in applied}
