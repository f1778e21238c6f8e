"""What one run comes to for one merchant. No database, no clock."""

from datetime import datetime
from enum import StrEnum

from msgspec import Struct

from holds.profiles import BankAccount, Merchant
from holds.settlement import pain001


class Figures(Struct, gc=False):
    """From gross to net. Each amount is signed by its effect on what the merchant is owed."""

    brought_forward: int = 0
    captures: int = 0
    refunds: int = 0
    chargebacks: int = 0
    adjustments: int = 0
    returned: int = 0
    fees: int = 0
    reserve_held: int = 0
    reserve_released: int = 0

    @property
    def owed(self) -> int:
        return sum(getattr(self, field) for field in Figures.__struct_fields__)


class Reserve(Struct, gc=False):
    amount: int
    release_at: datetime
    held_by: int  # The period's sequence.


class Period(Struct):
    """A merchant's next period, as in the table settlement_period."""

    account_id: int
    merchant: Merchant
    sequence: int
    from_id: int
    below_id: int
    next_from_id: int
    cutoff: datetime
    figures: Figures
    returned_from: list[pain001.Party]  # The accounts that sent back a payout which nobody has resumed.
    released: list[Reserve]
    held: list[Reserve] = []
    has_entries: bool = False


class Obstacle(StrEnum):
    """Why a balance is carried forward, in order of precedence."""

    NEGATIVE_BALANCE = "negative_balance"
    BELOW_MINIMUM = "below_minimum"
    NO_BANK_DETAILS = "no_bank_details"
    PAYOUT_RETURNED = "payout_returned"
    NO_PAYING_ACCOUNT = "no_paying_account"
    ABOVE_MAXIMUM = "above_maximum"  # For the part that one transfer cannot carry.


def paying_account(merchant: Merchant, banks: dict[int, BankAccount]) -> int | None:
    """The bank account that the merchant names, or else the only one in its currency."""
    fitting = [
        id
        for id, bank in banks.items()
        if bank.currency == merchant.currency and merchant.bank_account in (None, bank.id)
    ]
    return fitting[0] if len(fitting) == 1 else None


def payable(period: Period, bank_account_id: int | None) -> tuple[int, Obstacle | None]:
    """What to pay now, and why any of the balance stays behind."""
    owed, creditor = period.figures.owed, pain001.party_of(period.merchant)
    if owed <= 0:
        return 0, Obstacle.NEGATIVE_BALANCE if owed else None
    if owed < period.merchant.minimum_payout:
        return 0, Obstacle.BELOW_MINIMUM
    if not pain001.can_be_paid(creditor):
        return 0, Obstacle.NO_BANK_DETAILS
    if any((each.iban or each.number) == (creditor.iban or creditor.number) for each in period.returned_from):
        return 0, Obstacle.PAYOUT_RETURNED
    if bank_account_id is None:
        return 0, Obstacle.NO_PAYING_ACCOUNT
    maximum = pain001.amount_max(period.merchant.currency)
    return min(owed, maximum), Obstacle.ABOVE_MAXIMUM if owed > maximum else None
