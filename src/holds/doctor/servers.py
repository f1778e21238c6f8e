"""PostgreSQL and Redis."""

import asyncio
from datetime import UTC, datetime

from redis.asyncio import Redis
from redis.exceptions import RedisError

from holds.db.connections import READING, Connection, Pool
from holds.db.watch import Watch
from holds.doctor.findings import Finding, failure, ok, warning
from holds.feed.cache import Cache
from holds.parsing import CLOCK_SKEW_MAX
from holds.settings import Settings

CLOCK_SKEW_WARNING_S = 2.0
CONNECTIONS_FREE_MIN = 25  # What one more worker can come to use.
OLD_TRANSACTION_S = 600
REDIS_TIMEOUT_S = 2.0

_SERVER = """
SELECT current_setting('server_version') AS version, current_setting('autovacuum')::boolean AS autovacuum,
       current_setting('max_connections')::integer
           - (SELECT sum(numbackends) FROM pg_stat_database) AS free,
       (SELECT coalesce(extract(epoch FROM max(now() - xact_start)), 0) FROM pg_stat_activity
        WHERE backend_xmin IS NOT NULL AND backend_type = 'client backend') AS oldest_s,
       (SELECT rolsuper FROM pg_roles WHERE rolname = session_user) AS superuser
"""
_RECORD = ["ledger_transaction", "ledger_entry", "reservation", "decision"]
_CHANGEABLE = """
SELECT name FROM unnest($1::text[]) name
WHERE has_table_privilege(name, 'DELETE, TRUNCATE') OR has_any_column_privilege(name, 'UPDATE')
"""
_SWITCHED_OFF = """
SELECT tgname || ' on ' || tgrelid::regclass FROM pg_trigger
WHERE NOT tgisinternal AND tgenabled IN ('D', 'R') AND pg_table_is_visible(tgrelid)
"""


async def examine_postgres(connection: Connection) -> list[Finding]:
    [server] = await connection.fetch(_SERVER)
    findings = []
    if not server["autovacuum"]:
        findings.append(
            warning("database", "Autovacuum is off, so the work queues will bloat.", "Turn it on.")
        )
    if server["free"] < CONNECTIONS_FREE_MIN:
        detail = f"Only {server['free']} connections are free."
        findings.append(warning("database", detail, "Raise max_connections, or run fewer workers."))
    if server["oldest_s"] > OLD_TRANSACTION_S:
        detail = (
            f"A transaction has been open for {server['oldest_s'] // 60:.0f} minutes, and holds up vacuum."
        )
        findings.append(warning("database", detail, "Find it in pg_stat_activity, and end it."))
    if server["superuser"]:
        advice = "In production, serve as a plain login role that is a member of holds_service."
        findings.append(warning("database", "HOLDS_DATABASE_URL logs in as a superuser.", advice))
    return [
        ok("database", f"PostgreSQL {server['version'].split()[0]} answers."),
        *findings,
        await _clock(connection),
    ]


async def _clock(connection: Connection) -> Finding:
    sent = datetime.now(UTC)
    theirs = await connection.fetchval("SELECT clock_timestamp()")
    return judge_clock(max((sent - theirs).total_seconds(), (theirs - datetime.now(UTC)).total_seconds(), 0))


def judge_clock(skew_s: float) -> Finding:
    if skew_s < CLOCK_SKEW_WARNING_S:
        return ok("clock", "This machine's agrees with the database's.")
    finding = failure if skew_s > CLOCK_SKEW_MAX.total_seconds() else warning
    advice = "Run NTP on both. Signatures, expiries and cut-offs depend on it."
    return finding("clock", f"This machine's and the database's are {skew_s:,.0f} seconds apart.", advice)


async def examine_ledger(connection: Connection, settings: Settings) -> list[Finding]:
    return [await _role(connection), await _durability(settings), await _redis(settings)]


async def _role(connection: Connection) -> Finding:
    if tables := ", ".join(row[0] for row in await connection.fetch(_CHANGEABLE, _RECORD)):
        advice = f"As the owner: REVOKE UPDATE, DELETE, TRUNCATE ON {tables} FROM holds_service, PUBLIC."
        return failure("role", f"holds_service can change {tables}.", advice)
    if triggers := ", ".join(row[0] for row in await connection.fetch(_SWITCHED_OFF)):
        advice = "As the owner, ALTER TABLE … ENABLE TRIGGER. Then run `holds verify`."
        return failure("role", f"Triggers that guard the ledger are off: {triggers}.", advice)
    return ok("role", "holds_service can only add to the ledger, and the triggers are on.")


async def _durability(settings: Settings) -> Finding:
    """The service's own test, which includes a commit that the standby has to confirm."""
    obstacles: list[str | None] = []
    watch = Watch(settings.database_url, settings.replicated, obstacles.append)
    try:
        await watch.check()
    finally:
        watch.close()
    if obstacles:
        advice = "Writes are refused until this is put right: see pg_stat_replication and postgresql.conf."
        return failure("durability", str(obstacles[0]), advice)
    if settings.replicated:
        return ok("durability", "Commits reach the disk, and a synchronous standby confirms them.")
    advice = "For production, add a synchronous standby and unset HOLDS_DURABILITY."
    return warning("durability", "Commits reach the disk, but there is only one copy of them.", advice)


async def _redis(settings: Settings) -> Finding:
    if not (url := settings.text("REDIS_URL")):
        return ok("redis", "None is configured, so PostgreSQL serves every read.")
    try:
        async with asyncio.timeout(REDIS_TIMEOUT_S), Redis.from_url(url) as redis:
            await redis.ping()
    except ValueError:
        return failure(
            "redis", "HOLDS_REDIS_URL cannot be read.", "Give a redis://, rediss:// or unix:// URL."
        )
    except (RedisError, OSError) as error:
        detail = f"It does not answer, so PostgreSQL serves every read. {error}".strip()
        return warning("redis", detail, "Start it, or correct HOLDS_REDIS_URL.")
    pool = Pool(settings.database_url, READING, 1)
    cache = Cache(url, pool, replicated=settings.replicated)
    try:
        if await cache.is_current():
            return ok("redis", "It answers, and is up to date.")
    finally:
        pool.close()
        await cache.close()
    advice = "Check that `holds serve` is running, with the same HOLDS_REDIS_URL on every node."
    return warning("redis", "It answers, but is behind the ledger, and so is not used.", advice)
