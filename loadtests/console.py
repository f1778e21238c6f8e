"""How fast the console's pages are on a large ledger: `./run bench console`."""

import asyncio
import json
import time
from statistics import median

import click
import httpx
from holds.db.connections import connect
from holds.feed.rebuild import rebuild_snapshots
from holds.feed.records import FOLLOWING

from loadtests import database
from loadtests.routes import log_in
from loadtests.stack import POSITIVE, ledger

SAMPLES = 7

# Written straight into the tables. Payment n is authorised under id 4n and captured under 4n + 1, to the
# network. One payment in 50 is of account_0, one in 20 is followed by a decline, and one in 199 overdraws.
_FILL = """
SET session_replication_role = replica;
INSERT INTO ledger_account (id, credit_limit, created_at, customer, name, currency, status, profile)
SELECT n + 2, 0, now(), true, 'account_' || n, 'USD', 'active',
       json_build_object('id', 'account_' || n, 'currency', 'USD')
FROM generate_series(0, {accounts}) n
UNION ALL SELECT 1, 0, now(), false, 'system:network:USD', 'USD', 'active', NULL;

CREATE TEMPORARY TABLE payment AS
SELECT *, row_number() OVER (PARTITION BY account ORDER BY n) AS place FROM (
    SELECT n::bigint, CASE WHEN n % 50 = 0 THEN 2 ELSE n % {accounts} + 3 END AS account,
           now() - interval '365 days' * (1 - n::float8 / {payments}) AS at
    FROM generate_series(1, {payments}) n
) payments ORDER BY n;

INSERT INTO ledger_transaction (id, occurred_at, recorded_at, legs, type, actor, external_ref)
SELECT 4 * n + step, at, at, 2, type, 'benchmark', CASE step WHEN 1 THEN 'ref_' || n END
FROM payment, LATERAL (VALUES (0 * n, 'authorize'), (1, 'capture')) steps (step, type);

INSERT INTO ledger_entry
       (transaction_id, leg, account_id, amount, held, sequence, available_after, held_after, currency)
SELECT legs.*, 'USD' FROM payment, LATERAL (VALUES
    (4 * n, 1, account, -100, false, 2 * place - 1, NULL, NULL),
    (4 * n, 2, account, 100, true, 2 * place - 1, -100 * place, 100),
    (4 * n + 1, 1, account, -100, true, 2 * place, -100 * place, 0),
    (4 * n + 1, 2, 1, 100, false, NULL, NULL, NULL)
) legs;

INSERT INTO reservation (id, hold_id, sequence, kind, status, held, posted, final, declined, merchant_id,
       account_id, amount, occurred_at, recorded_at, lifetime_s, forced, provisional, actor)
SELECT facts.*, account, 100, at, at, 604800, false, false, 'benchmark' FROM payment, LATERAL (VALUES
    (4 * n, 'hold_' || n, 1, 'authorize', 'open', 100, true, false, NULL, 'shop_' || n % 100),
    (4 * n + 1, 'hold_' || n, 2, 'capture', 'captured', 0, true, true, NULL, NULL),
    (4 * n + 2, 'decline_' || n, 1, 'authorize', 'declined', 0, false, false, 'insufficient_funds', NULL)
) facts (id) WHERE id % 4 < 2 OR n % 20 = 0;

INSERT INTO exception (id, record_id, account_id, amount, recorded_at, hold_id, reason, detail)
SELECT 4 * n + 3, 4 * n + 1, account, 100, at, 'hold_' || n, 'insufficient_funds', 'It was forced.'
FROM payment WHERE n % 199 = 0;
INSERT INTO overdraft SELECT account_id FROM exception;

-- A processor's report has a line for one payment in ten. Only today's latest are still in suspense.
INSERT INTO external_line (id, amount, day, account, currency, row_id, details)
SELECT n, -n, at, 'processor:stripe:USD', 'USD', n, '{{}}' FROM payment WHERE n % 10 = 0;
INSERT INTO suspense_item
SELECT id, true, CASE WHEN id > {payments} - 200 THEN 'open' ELSE 'matched' END, 'Unknown.'
FROM external_line;
INSERT INTO line_event (line_id, recorded_at, sequence, status, actor)
SELECT line_id, now(), 1, status, 'benchmark' FROM suspense_item;

-- A week of five sources' traffic.
INSERT INTO traffic (span_s, started_at, source, operation, result, bucket, requests)
SELECT span_s, date_bin(span_s * interval '1 second', now(), 'epoch') - slot * span_s * interval '1 second',
       source, operation, result, bucket, 100
FROM unnest(ARRAY[60, 3600]) span_s, generate_series(1, 168) slot, generate_series(1, 6) bucket,
     unnest(ARRAY['api', 'stripe', 'lithic', 'marqeta', 'adyen']) source,
     (VALUES ('authorize', 'ok'), ('authorize', 'insufficient_funds'), ('events', 'ok'))
         AS answers (operation, result);

SELECT setval('id_block', (4 * {payments} / 100000 + 1) * 100000);
"""


def _pages(payments: int) -> list[str]:
    middle = payments // 200 * 100
    past = time.strftime("%Y-%m-%d", time.gmtime(time.time() - 180 * 86_400))
    return [
        "",
        "?period=week",
        f"/search?q=ref_{middle}",
        "/search?q=hold_",
        "/holds",
        f"/holds?after={4 * middle}",
        "/holds?show=declined",
        "/holds?account=account_0",
        "/holds?merchant=shop_7",
        f"/holds/hold_{middle}",
        f"/holds/decline_{middle}",
        "/accounts",
        "/accounts?kind=merchants",
        "/accounts/account_7",
        f"/accounts/account_7?at={past}",
        "/accounts/account_0",
        f"/accounts/account_0?at={past}",
        "/accounts/system:network:USD",
        "/transactions",
        "/trial-balance",
        f"/trial-balance?at={past}",
        "/exceptions",
        "/exceptions?show=disputable",
        "/exceptions?show=unmatched",
        "/exceptions?show=overdrawn",
        "/network",
        "/suspense",
        "/suspense?status=written_off",
    ]


@click.command(context_settings={"show_default": True})
@click.option("--entries", type=POSITIVE, default=10_000_000, help="Four for each payment.")
def main(entries: int) -> None:
    """Print the median time of each page in milliseconds, as JSON."""
    payments = max(entries // 4, 1_000)
    with ledger() as holds:
        url = holds.database_url
        database.execute(url, _FILL.format(payments=payments, accounts=payments // 25))
        database.execute(url, "VACUUM ANALYZE")
        asyncio.run(_take_snapshots(url))
        with holds.serving(), holds.client() as client:
            log_in(client)
            paths = [*(f"/console{page}" for page in _pages(payments)), "/metrics"]
            click.echo(json.dumps({path: _median_ms(client, path) for path in paths}, indent=2))


async def _take_snapshots(url: str) -> None:
    connection = await connect(url, FOLLOWING)
    await rebuild_snapshots(connection)
    await connection.close()


def _median_ms(client: httpx.Client, path: str) -> float:
    times = []
    for _ in range(SAMPLES):
        started = time.perf_counter()
        response = client.get(path, follow_redirects=True)
        times.append(time.perf_counter() - started)
        if not response.is_success or response.url.path == "/console/login":
            raise click.ClickException(f"{path} answered {response.status_code}.")
    return round(median(times) * 1e3, 1)


if __name__ == "__main__":
    main(prog_name="./run bench console")
