"""Whether the background work keeps up, and what waits for a person."""

from collections.abc import Iterator, Mapping
from typing import Any

from holds.db.connections import Connection
from holds.doctor.findings import Finding, failure, ok, warning
from holds.jobs.feed import OFFICE
from holds.metrics.gauges import QUEUES
from holds.reconciliation.suspense import suspense_summary
from holds.settings import Settings

LAG_MAX_S = 60

# See holds.jobs.election.
_IN_OFFICE = """
SELECT EXISTS (
    SELECT FROM pg_locks WHERE locktype = 'advisory' AND granted AND objsubid = 2
    AND classid = hashtext('holds')::oid AND objid = hashtext($1)::oid
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
)
"""
_KEYS = "SELECT (SELECT count(*) FROM api_key) > (SELECT count(*) FROM api_key_revocation)"
_SERVE = "Check that `holds serve` is running and takes writes, and read its log."

_FOR_PEOPLE = {
    "inbox_waiting": ("Processors' messages in the inbox", "Each has its reason, in the console's inbox."),
    "suspense_open_items": ("Open items in suspense", "Match, assign or write them off, in the console."),
    "unsent_payouts": (
        "Payouts in no downloaded file",
        "Run `holds settle --out DIR`, and send them to the bank.",
    ),
    "overdrawn_accounts": ("Overdrawn accounts", "The console lists them. Collect or write off each debt."),
}


async def examine(connection: Connection, settings: Settings) -> list[Finding]:
    [queues] = await connection.fetch(QUEUES)
    state = dict(queues) | {"suspense_open_items": (await suspense_summary(connection)).open_items}
    findings = [ok("jobs", "A node is running them.")]
    if not all([await connection.fetchval(_IN_OFFICE, office) for office in ("jobs", OFFICE)]):
        findings = [warning("jobs", "No node is running expiry, sealing and the other jobs.", _SERVE)]
    if not (settings.text("API_KEY") or await connection.fetchval(_KEYS)):
        advice = "Run `holds keys create NAME --scope all`."
        findings.append(warning("keys", "There is no API key, so nobody can call the API or log in.", advice))
    return [
        *findings,
        _seal(state, settings),
        *(list(_queues(state)) or [ok("backlog", "Nothing is waiting.")]),
    ]


def _seal(state: Mapping[str, Any], settings: Settings) -> Finding:
    if (lag_s := state["seal_lag_seconds"]) > LAG_MAX_S:
        return failure("seal", f"A record has waited {lag_s:,.0f} seconds to be sealed.", _SERVE)
    if state["sealed_records"] and not state["seal_signed"] and settings.text("SIGNING_KEY_FILE"):
        advice = "Set HOLDS_SIGNING_KEY_FILE for `holds serve` too, on every node."
        return warning("seal", "The latest checkpoint is unsigned.", advice)
    return ok(
        "seal", f"{state['sealed_records']:,} records are sealed, and it is {lag_s:.1f} seconds behind."
    )


def _queues(state: Mapping[str, Any]) -> Iterator[Finding]:
    if (lag_s := state["expiry_lag_seconds"]) > LAG_MAX_S:
        yield failure("backlog", f"A hold should have been released {lag_s:,.0f} seconds ago.", _SERVE)
    for name, (what, advice) in _FOR_PEOPLE.items():
        if state[name]:
            yield warning("backlog", f"{what}: {state[name]:,}.", advice)
