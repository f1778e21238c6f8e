"""Cards, and the facts that holds are made of. Fields are in the order of the tables' columns."""

from datetime import datetime

from msgspec import Struct

from holds.commands import Acceptor, Kind

OPENERS = frozenset((Kind.AUTHORIZE, Kind.REPORT))  # A hold with none of these has no authorisation.
TOTALS = OPENERS | {Kind.ADJUST}  # The kinds that state the whole authorised amount.


class Card(Struct, gc=False):
    id: int
    account_id: int
    token: str
    status: str
    replaces: str | None
    controls: str | None
    family_id: int  # The first of the cards that replace one another.
    usage_zone: str | None = None  # Set while the family has running totals.
    usage_currency: str | None = None


class Fact(Struct, gc=False):
    """A `reservation` row: one thing that is known about a hold."""

    id: int
    account_id: int
    amount: int  # What was approved, voided, captured…; for an adjustment or report, the new total.
    held: int  # What the hold reserved once this fact was recorded.
    occurred_at: datetime
    recorded_at: datetime
    expires_at: datetime | None  # As the caller stated it.
    requested: int | None  # What was asked for, if that is not what was approved.
    sequence: int  # 1, 2, 3… in order of arrival.
    lifetime_s: int | None  # How long the hold lasts from `recorded_at` by the rules in force then.
    step: int | None  # Which real-time question this is or, if forced, is the last to answer.
    posted: bool
    forced: bool
    final: bool  # Whether it closes the hold.
    provisional: bool  # Our answer to a real-time question. It counts until the processor's own.
    hold_id: str
    kind: str
    status: str  # The hold's status once this fact was recorded.
    actor: str
    declined: str | None = None  # Why, if it was refused.
    processor: str | None = None
    card: str | None = None
    merchant_id: str | None = None
    merchant_name: str | None = None
    mcc: str | None = None
    country: str | None = None
    network: str | None = None
    channel: str | None = None
    ref: str | None = None
    version: list[int] | None = None
    aliases: list[str] | None = None
    external_ref: str | None = None
    metadata: str | None = None

    @property
    def merchant(self) -> Acceptor | None:
        if self.merchant_id or self.merchant_name or self.mcc or self.country:
            return Acceptor(self.merchant_id, self.merchant_name, self.mcc, self.country)
        return None
