"""Sends events to webhook endpoints, at least once each, signed as in Standard Webhooks.

Each endpoint has a task, a cursor and connections of its own. An event that fails is set aside to be
tried again, so that the rest go on. When too many are set aside the cursor waits, and none is ever dropped.
"""

import asyncio
import logging
import random
import time
from collections.abc import Iterator

import httpx
import msgspec
from asyncpg import Record

from holds.db.connections import OUTAGES, Pool
from holds.feed.event_types import matching_types
from holds.feed.events import SLOTS, Event, list_events, read_events
from holds.processors.standard_webhooks import signature, signing_key

log = logging.getLogger(__name__)

PAGE_EVENTS = 100
RETRYING_MAX = 100
REQUESTS_AT_ONCE = 10
REQUEST_TIMEOUT_S = 15.0
REPLY_BYTES_MAX = 65_536
FIRST_RETRY_S = 1.0
LAST_RETRY_S = 3_600.0

_GONE = "HTTP 410"

_ACTIVE = "SELECT id, url FROM webhook_endpoint WHERE status = 'active'"
_DUE = f"""
SELECT * FROM (
    SELECT e.id, url, event_types, cursor, h.ledger::text,
           array_remove(ARRAY[secret, CASE WHEN old_secret_ends_at > now() THEN old_secret END], NULL)
               AS secrets,
           cursor < h.size * {SLOTS} AND r.waiting < $2 AS advances, r.retries
    FROM feed_head h, webhook_endpoint e, LATERAL (
        SELECT count(*) AS waiting,
               array_agg((event_id, attempts)) FILTER (WHERE retry_at <= now()) AS retries
        FROM webhook_retry WHERE endpoint_id = e.id
    ) r
    WHERE status = 'active' AND e.id = coalesce($1, e.id)
) endpoint WHERE advances OR retries IS NOT NULL
"""

# Does nothing if an operator has moved the cursor or the address meanwhile, or deleted the endpoint.
_RECORD = """
WITH endpoint AS (
    UPDATE webhook_endpoint SET cursor = $4, status = CASE WHEN $5 THEN 'disabled' ELSE status END
    WHERE id = $1 AND url = $2 AND cursor = $3 RETURNING id
), done AS (
    DELETE FROM webhook_retry WHERE endpoint_id = (SELECT id FROM endpoint) AND event_id = ANY ($6)
)
INSERT INTO webhook_retry
SELECT id, event_id, now() + wait_s * interval '1 second', attempts, error
FROM endpoint, unnest($7::bigint[], $8::float8[], $9::integer[], $10::text[])
    f (event_id, wait_s, attempts, error)
ON CONFLICT (endpoint_id, event_id)
DO UPDATE SET retry_at = excluded.retry_at, attempts = excluded.attempts, error = excluded.error
"""


def wait_s(attempts: int) -> float:
    """After this many failures. It doubles each time, and is spread so that retries do not come together."""
    return min(FIRST_RETRY_S * 2.0 ** min(attempts - 1, 30), LAST_RETRY_S) * random.uniform(1.0, 1.25)


def signed_headers(secrets: list[str], id: str, body: bytes) -> dict[str, str]:
    now = str(int(time.time()))
    keys = (signing_key("endpoint", secret) for secret in secrets)
    return {
        "content-type": "application/json",
        "webhook-id": id,
        "webhook-timestamp": now,
        "webhook-signature": " ".join(
            signature(key, id.encode(), now.encode(), body).decode() for key in keys
        ),
    }


class Courier:
    def __init__(self, pool: Pool, *, replicated: bool) -> None:
        self._pool, self._replicated = pool, replicated
        self._tasks: dict[tuple[int, str], asyncio.Task[None]] = {}  # By endpoint and address.
        self._tls = httpx.create_ssl_context()

    async def dispatch(self) -> None:
        """Starts on each endpoint with something due, and stops on any that is gone, without waiting."""
        async with self._pool.acquire() as connection:
            active = set(map(tuple, await connection.fetch(_ACTIVE)))
            due = await connection.fetch(_DUE, None, RETRYING_MAX) if active else []
        self._tasks = {target: task for target, task in self._tasks.items() if not task.done()}
        for target in self._tasks.keys() - active:
            self._tasks[target].cancel()
        for id, url in {(endpoint["id"], endpoint["url"]) for endpoint in due}.difference(self._tasks):
            self._tasks[id, url] = asyncio.create_task(self._serve(id, url))

    async def close(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    async def _serve(self, id: int, url: str) -> None:
        # No redirects and no proxies: an event goes only where an administrator said.
        async with httpx.AsyncClient(verify=self._tls, trust_env=False, timeout=None) as client:
            try:
                while await self._round(client, id, url):
                    pass
            except OUTAGES as error:
                log.warning("Webhook endpoint %d will be served later: %s", id, error)
                await asyncio.sleep(FIRST_RETRY_S)
            except Exception:
                log.exception("Webhook endpoint %d could not be served", id)
                await asyncio.sleep(FIRST_RETRY_S)

    async def _round(self, client: httpx.AsyncClient, id: int, url: str) -> bool:
        async with self._pool.acquire() as connection:
            endpoint = await connection.fetchrow(_DUE, id, RETRYING_MAX)
            if not endpoint or endpoint["url"] != url:
                return False
            attempts: dict[int, int] = dict(endpoint["retries"] or ())
            events, cursor = await read_events(connection, attempts), endpoint["cursor"]
            if endpoint["advances"]:
                types = matching_types(endpoint["event_types"])
                page = await list_events(connection, cursor, PAGE_EVENTS, types, self._replicated)
                events, cursor = events + page.data, int(page.next)

        errors: dict[int, str] = {}
        queue = iter(events)
        await asyncio.gather(*(_send_each(client, endpoint, queue, errors) for _ in range(REQUESTS_AT_ONCE)))
        counts = [attempts.get(event_id, 0) + 1 for event_id in errors]
        async with self._pool.acquire() as connection:
            await connection.execute(
                _RECORD,
                *(id, url, endpoint["cursor"], cursor, _GONE in errors.values()),
                list(attempts.keys() - errors.keys()),
                *(list(errors), list(map(wait_s, counts)), counts, list(errors.values())),
            )
        return True


async def _send_each(
    client: httpx.AsyncClient, endpoint: Record, queue: Iterator[Event], errors: dict[int, str]
) -> None:
    for event in queue:
        if error := await _send(client, endpoint, event):
            errors[int(event.id)] = error


async def _send(client: httpx.AsyncClient, endpoint: Record, event: Event) -> str | None:
    """Returns why the event was not taken, if it was not."""
    body = msgspec.json.encode(event)
    headers = signed_headers(endpoint["secrets"], f"evt_{endpoint['ledger'][:8]}_{event.id}", body)
    try:
        async with (
            asyncio.timeout(REQUEST_TIMEOUT_S),
            client.stream("POST", endpoint["url"], content=body, headers=headers) as reply,
        ):
            # A reply that is read to its end leaves the connection fit for the next request.
            async for _ in reply.aiter_raw():
                if reply.num_bytes_downloaded > REPLY_BYTES_MAX:
                    break
    except TimeoutError:
        return f"No answer in {REQUEST_TIMEOUT_S:.0f} seconds"
    except (httpx.HTTPError, OSError, UnicodeError) as error:
        return type(error).__name__
    return None if reply.is_success else f"HTTP {reply.status_code}"
