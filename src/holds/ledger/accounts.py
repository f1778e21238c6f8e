"""Accounts: customers', and the programme's own."""

import re
from datetime import datetime

from msgspec import Struct

from holds.ledger.money import EXPONENTS

RESERVED_PREFIXES = ("bank:", "merchant:", "processor:", "system:")

# These come into being with their first entry. Callers can name no other system account.
_BUILT_IN = re.compile(
    r"(?:system:(?:network|fees|losses|fx|funding|opening|interchange|network_fees|bank_fees|interest)"
    r"|processor:[a-z0-9_]+):([A-Z]{3})"
)
# Only settlement and reconciliation move these, so each balance is the sum of a list that they keep.
_INTERNAL = re.compile(r"system:(?:payouts|reserve|suspense):([A-Z]{3})")


class Account(Struct, gc=False):
    """An account's settings and, for a customer's, its balances after transaction number `sequence`."""

    id: int
    name: str
    currency: str
    status: str = "active"
    credit_limit: int = 0
    sequence: int = 0
    available: int = 0
    held: int = 0
    as_of: datetime | None = None  # If it was imported: its opening balance includes all before this.

    @property
    def spendable(self) -> int:
        return self.available + self.credit_limit


def is_customer(name: str) -> bool:
    return not name.startswith(RESERVED_PREFIXES)


def built_in_currency(name: str) -> str | None:
    """The currency of the built-in account of this name, if there is one."""
    match = _BUILT_IN.fullmatch(name)
    return match[1] if match and match[1] in EXPONENTS else None


def internal_currency(name: str) -> str | None:
    match = _INTERNAL.fullmatch(name)
    return match[1] if match and match[1] in EXPONENTS else None
