"""Times each route and console page, one request at a time, on a ledger that loadtests.large has filled."""

import random
import time
import uuid
from datetime import UTC, datetime, timedelta
from functools import partial
from statistics import median
from typing import Any

import httpx
from holds.simulator.bank import Booking, statement
from lxml import html

from loadtests import database
from loadtests.runner import SHARED_CARDS
from loadtests.systems import API_KEY, Holds
from loadtests.wrk import BenchmarkError

IBAN = "DE89370400440532013000"
REPEATS = 7

READS = """
/v1/accounts /v1/accounts/{account} /v1/accounts/{account}/history /v1/accounts/{account}/balance
/v1/accounts/{account}/balance?at={past} /v1/accounts/{account}/balance?known_at={past}
/v1/accounts/{account}/entries /v1/accounts/{account}/summary
/v1/cards /v1/cards?account={account} /v1/cards/{card} /v1/cards/{card}/usage
/v1/merchants /v1/merchants/{merchant}/balance /v1/merchants/{merchant}/balance?at={past}
/v1/merchants/{merchant}/totals /v1/bank-accounts /v1/totals /v1/trial-balance /v1/trial-balance?at={past}
/v1/holds /v1/holds?status=open /v1/holds?status=declined /v1/holds?status=expired
/v1/holds?account={account} /v1/holds?merchant={merchant} /v1/holds?merchant={merchant}&status=declined
/v1/holds/{hold} /v1/holds/{hold}/events /v1/exceptions /v1/inbox /v1/unmatched-captures
/v1/transactions /v1/transactions?external_ref={hold} /v1/transactions/{transaction}
/v1/transactions/{transaction}/proof /v1/checkpoint /v1/events /v1/events?type=account.overdrawn /v1/audit
/v1/settlements /v1/settlements/{settlement} /v1/settlements/{settlement}/files /v1/unassigned-captures
/v1/unassigned-captures/merchants /v1/payouts /v1/payouts?merchant={merchant} /v1/payouts/{payout}/statement
/v1/statements /v1/reconciliation /v1/processor-days /v1/suspense /v1/suspense/items /metrics /health
/console /console/search?q={hold} /console/search?q=nothing /console/accounts /console/accounts/{account}
/console/accounts/merchant:{merchant} /console/accounts/system:funding:USD /console/cards/{card}
/console/holds /console/holds?show=declined /console/holds/{hold}
/console/transactions /console/transactions/{transaction} /console/trial-balance /console/inbox
/console/exceptions /console/network /console/suspense /console/suspense/{item} /console/statements
/console/settlements /console/settlements/{settlement} /console/payouts /console/payouts/{payout}
/console/audit
"""

_MONEY = {"amount": 100, "currency": "USD"}
# In this order, they are the life of one hold.
WRITES: dict[str, dict[str, Any]] = {
    "/v1/holds": {"id": "{new}", "card": "{card}", **_MONEY},
    "/v1/holds/{new}/increment": {"amount": 100},
    "/v1/holds/{new}/adjust": {"total": 300},
    "/v1/holds/{new}/void": {"amount": 100},
    "/v1/holds/{new}/capture": {},
    "/v1/holds/{new}/refund": {"amount": 50},
    "/v1/holds/{new}/chargeback": {"dispute": "{new}", "amount": 50},
    "/v1/accounts": {"id": "{new}", "currency": "USD"},
    "/v1/cards": {"token": "{new}", "account": "{new}"},
    "/v1/deposits": {"account": "{account}", **_MONEY},
    "/v1/transfers": {"source": "{account}", "destination": "{new}", **_MONEY},
    "/v1/withdrawals": {"account": "{new}", **_MONEY},
    "/v1/merchants": {"id": "{new}", "currency": "USD"},
}


def measure(holds: Holds, accounts: int, merchants: int) -> dict[str, float]:
    """Median milliseconds, by request. Each repeat asks about another account, card, merchant and hold."""
    times: dict[str, list[float]] = {}
    with holds.client() as client:

        def timed(method: str, template: str, names: dict[str, Any], **request: Any) -> Any:
            headers, started = {"Idempotency-Key": str(uuid.uuid4())}, time.perf_counter()
            path = template.format(**names)
            answer = client.request(method, path, headers=headers, follow_redirects=True, **request)
            times.setdefault(f"{method} {template}", []).append((time.perf_counter() - started) * 1e3)
            if not answer.is_success:
                raise BenchmarkError(f"{method} {answer.url} gave {answer.status_code}: {answer.text[:400]}")
            return answer

        _close_the_day(holds, partial(timed, "POST", names={}))
        log_in(client)
        for _ in range(REPEATS):
            names = _pick(holds, accounts, merchants)
            for template in READS.split():
                timed("GET", template, names)
            for template, body in WRITES.items():
                fields = {name: v.format(**names) if isinstance(v, str) else v for name, v in body.items()}
                timed("POST", template, names, json=fields)
    return {name: round(median(samples), 1) for name, samples in times.items()}


def _close_the_day(holds: Holds, post: partial[Any]) -> None:
    if database.value(holds.database_url, "SELECT EXISTS (SELECT FROM payout)"):
        return
    post("/v1/bank-accounts", json={"id": "main", "currency": "USD", "name": "Benchmark", "iban": IBAN})
    post("/v1/settlements")
    unknown = [Booking(1_000, text="Unknown")]
    post("/v1/statements", content="".join(statement(IBAN, "USD", 1, datetime.now(UTC).date(), 0, unknown)))
    database.wait_for_feed(holds.database_url)


def log_in(client: httpx.Client) -> None:
    page: Any = html.fromstring(client.get("/console/login").text)
    client.post("/console/login", data=dict(page.forms[-1].form_values()) | {"key": API_KEY})


def _pick(holds: Holds, accounts: int, merchants: int) -> dict[str, Any]:
    value, number = partial(database.value, holds.database_url), random.randrange(accounts)
    capture = f"FROM ledger_transaction WHERE external_ref = 'payment_{number}'"
    return {
        "account": f"account_{SHARED_CARDS}{number}",
        "card": f"{SHARED_CARDS}{number}",
        "hold": f"payment_{number}",
        "merchant": f"merchant_{random.randrange(merchants)}",
        "transaction": value(f"SELECT id {capture}"),
        "past": f"{value(f'SELECT recorded_at {capture}') + timedelta(seconds=1):%Y-%m-%dT%H:%M:%SZ}",
        "settlement": value("SELECT min(id) FROM settlement"),
        "payout": value("SELECT id FROM payout ORDER BY random() LIMIT 1"),
        "item": value("SELECT min(line_id) FROM suspense_item"),
        "new": f"new_{uuid.uuid4()}",
    }
