"""Which events a record gives rise to."""

from holds.commands import Kind

TRANSACTION_POSTED = "transaction.posted"
ACCOUNT_OVERDRAWN = "account.overdrawn"

HOLD_EVENTS = tuple(
    f"hold.{name}" for name in ("opened", "changed", "declined", "captured", "refunded", "voided", "expired")
)

# The types of transaction that are an event of their own, besides `transaction.posted`.
TRANSACTION_EVENTS = {
    "payout": "payout.created",
    "payout_paid": "payout.paid",
    "payout_rejected": "payout.rejected",
    "payout_returned": "payout.returned",
    "cash_matched": "reconciliation.matched",
    "report_matched": "reconciliation.matched",
    "processor_paid": "reconciliation.matched",
    "match_reversed": "reconciliation.unmatched",
    "suspense_opened": "suspense.opened",
    "suspense_assigned": "suspense.assigned",
    "suspense_written_off": "suspense.written_off",
}

EVENT_TYPES = (
    *HOLD_EVENTS,
    TRANSACTION_POSTED,
    ACCOUNT_OVERDRAWN,
    *dict.fromkeys(TRANSACTION_EVENTS.values()),
)


def hold_event_type(kind: str, declined: bool, status: str, status_before: str | None) -> str:
    """Each fact is one event. `status_before` is None for a hold's first fact."""
    was_open, is_open = status_before == "open", status == "open"
    if kind == Kind.CAPTURE:
        return "hold.captured"
    if kind == Kind.REFUND:
        return "hold.refunded"
    if declined:
        return "hold.declined"
    if was_open and not is_open:
        return "hold.expired" if kind == Kind.EXPIRE or status == "expired" else "hold.voided"
    if (is_open and not was_open) or (kind == Kind.AUTHORIZE and status_before is None):
        return "hold.opened"
    return "hold.changed"


def matching_types(patterns: list[str]) -> frozenset[str]:
    """A pattern is a type, a family such as `hold.*`, or `*`."""
    types: set[str] = set()
    for pattern in patterns:
        matches = {type for type in EVENT_TYPES if pattern in (type, type.partition(".")[0] + ".*", "*")}
        if not matches:
            raise ValueError(f"`{pattern[:100]}` is not one of {', '.join(EVENT_TYPES)}")
        types |= matches
    return frozenset(types)
