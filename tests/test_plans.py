"""The engine and the feed plan each statement once, perhaps on empty tables, and keep the plan for good.

So no plan of theirs may read a whole table or index. PostgreSQL logs them all, those in triggers too.
"""

import json
import re

import pytest
from holds.db import migrations, private

from tests.console_support import busy_ledger
from tests.support import eventually, expect, from_now, serving, sql, wait

LOGGING_PLANS = {
    "shared_buffers": "32MB",
    "autovacuum": "off",
    "session_preload_libraries": "auto_explain",
    "auto_explain.log_min_duration": "0",
    "auto_explain.log_nested_statements": "on",
    "auto_explain.log_settings": "on",
    "auto_explain.log_format": "json",
}
FIRST_COLUMNS = """
SELECT indexrelid::regclass::text, attname FROM pg_index
JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
"""
NEVER_LARGE = {"feed_head", "feed_queue", "webhook_endpoint"}


def plans_of_traffic(folder, statistics):
    with private.postgres(folder, LOGGING_PLANS) as url:
        wait(migrations.migrate(url))
        if statistics == "of a few rows":
            with serving(url, folder) as api:
                api.do(api.hold(api.account(1_000), 100, merchant={"id": api.merchant()}) + "/capture")
        if statistics != "none":
            sql(url, "VACUUM ANALYZE")
        with serving(url, folder) as api:
            send_traffic(api)
        first_columns = dict(map(tuple, sql(url, FIRST_COLUMNS)))
    log = (folder / "postgres" / "server.log").read_text()
    logged = map(json.loads, set(re.findall(r"plan:\n(\t\{\n.*?\n\t\})\n", log, re.S)))
    kept = [plan for plan in logged if plan["Settings"].get("plan_cache_mode") == "force_generic_plan"]
    return kept, first_columns


def send_traffic(api):
    busy_ledger(api)
    account, merchant = api.account(10_000), api.merchant()
    hold = api.hold(account, 1_000, merchant={"id": merchant})
    for action in ("increment", "capture", "refund", "refund"):
        expect(api.do(f"{hold}/{action}", key="repeated", amount=100), 201)
    transfer = api.do("/v1/transfers", source=account, destination=api.account(), amount=1, currency="USD")
    expect(api.do(f"/v1/transactions/{expect(transfer, 201)['id']}/reverse"), 201)
    expect(api.do("/v1/exchanges", source=account, destination="kenji", amount=100, rate="150"), 201)
    expect(api.patch(f"/v1/cards/{api.card(account)}", json={"controls": {"daily": 100}}), 200)
    expect(api.patch(f"/v1/accounts/{account}", json={"credit_limit": 1}), 200)
    expect(api.do(api.hold(account, 100) + "/increment", amount=0, expires_at=from_now(days=9)), 201)
    expect(api.do(api.hold(account, 100, merchant={"id": "late"}) + "/capture", amount=100), 201)
    api.merchant(id="late")
    forced = {"account": account, "amount": 1, "currency": "USD", "force": True}
    expect(api.do("/v1/holds/early/capture", **forced), 201)
    expect(api.do("/v1/holds", id="early", **forced), 201)
    expect(api.patch(f"/v1/accounts/{account}", json={"credit_limit": 0}), 200)
    api.hold(account, 100, expires_at=from_now(seconds=1))
    deposit = {"op": "deposit", "account": account, "amount": 1, "currency": "USD"}
    api.batch(*[deposit] * 1_100)  # Enough for a snapshot.
    eventually(lambda: sql(api.database, "SELECT EXISTS (SELECT FROM balance_snapshot)")[0][0])
    eventually(lambda: api.balance(account)[1] == 100)


def whole_scans(node, first_columns, limited=False):
    """An index may be read from its end without a condition, if nothing is filtered before the limit."""
    if "Index Name" in node:
        sought = re.search(rf"\(\W?{first_columns[node['Index Name']]}\b", node.get("Index Cond", ""))
        if not (sought or (limited and "Filter" not in node) or node.get("Relation Name") in NEVER_LARGE):
            yield node["Index Name"]
    elif node["Node Type"] == "Seq Scan" and node["Relation Name"] not in NEVER_LARGE:
        yield node["Relation Name"]
    for child in node.get("Plans", ()):
        yield from whole_scans(child, first_columns, node["Node Type"] == "Limit")


@pytest.mark.parametrize("statistics", ["none", "of empty tables", "of a few rows"])
def test_no_plan_that_is_kept_reads_a_whole_table(tmp_path, statistics):
    plans, first_columns = plans_of_traffic(tmp_path, statistics)
    assert any("FOR NO KEY UPDATE SKIP LOCKED" in plan["Query Text"] for plan in plans)
    assert any("FROM added" in plan["Query Text"] for plan in plans)
    scans = {
        f"{name} in {' '.join(plan['Query Text'].split())[:200]}"
        for plan in plans
        for name in whole_scans(plan["Plan"], first_columns)
        if not name.startswith("pg_")
    }
    assert not scans, "\n".join(sorted(scans))
