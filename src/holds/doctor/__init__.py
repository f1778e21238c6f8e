"""Checks a deployment, and says what to do about each thing that it finds. It changes nothing.

configuration   the settings, and the files that they name
servers         PostgreSQL and Redis
backlog         whether the background work keeps up, and what waits for a person
"""

from collections.abc import AsyncIterator

from holds.db.connections import OUTAGES, OWNER, READING, connect
from holds.db.migrations import SchemaError, check_schema
from holds.doctor import backlog, configuration, servers
from holds.doctor.findings import Finding, failure, ok
from holds.settings import Settings, SettingsError


async def examine(settings: Settings) -> list[Finding]:
    findings = list(configuration.examine(settings))
    try:
        async for finding in _examine_servers(settings):
            findings.append(finding)
    except SettingsError:
        findings.append(
            failure("database", "It was not examined.", "Correct the settings, and run this again.")
        )
    except OUTAGES as error:
        advice = "Check HOLDS_DATABASE_URL, and that a primary is up and lets this machine in."
        findings.append(failure("database", str(error) or "It did not answer in time.", advice))
    return findings


async def _examine_servers(settings: Settings) -> AsyncIterator[Finding]:
    url, _ = settings.database_url, settings.replicated
    connection = await connect(url, OWNER)
    try:
        for finding in await servers.examine_postgres(connection):
            yield finding
    finally:
        connection.terminate()
    try:
        await check_schema(url)
    except SchemaError as error:
        yield failure("schema", "It does not fit this release, so the rest was not examined.", str(error))
        return
    yield ok("schema", "It is this release's.")
    connection = await connect(url, READING)
    try:
        for finding in await servers.examine_ledger(connection, settings):
            yield finding
        for finding in await backlog.examine(connection, settings):
            yield finding
    finally:
        connection.terminate()
