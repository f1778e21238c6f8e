"""Accounts, cards, merchants and bank accounts, as callers create, change and read them."""

from collections.abc import Callable
from typing import Annotated, ClassVar, Literal
from zoneinfo import ZoneInfo

from msgspec import Meta, Struct
from schwifty import BIC, IBAN

from holds.countries import country_code
from holds.fields import (
    Amount,
    AmountOrZero,
    Country,
    Currency,
    Id,
    Mcc,
    Metadata,
    SignedAmount,
    Text,
    currency_code,
)
from holds.ledger.accounts import RESERVED_PREFIXES, is_customer

BasisPoints = Annotated[int, Meta(ge=0, le=10_000)]
AccountNumber = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9 ./-]{0,33}$(?!\n)")]
TimeOfDay = Annotated[str, Meta(pattern=r"^([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9])?$(?!\n)")]
PainVersion = Literal["09", "03"]
Days = Annotated[int, Meta(ge=0, le=3_650)]

_READERS: dict[str, Callable[[str], object]] = {
    "iban": IBAN,
    "bic": BIC,
    "time_zone": ZoneInfo,
}


def _check_readable(profile: Struct, *fields: str) -> None:
    for field in fields:
        try:
            if (value := getattr(profile, field)) is not None:
                _READERS[field](value)
        except (ValueError, KeyError, OSError):
            raise ValueError(f"`{field}` is not valid") from None


class AccountProfile(Struct, forbid_unknown_fields=True):
    """What stands behind a ledger account. The account's name is `prefix` + `id`."""

    kind: ClassVar[str]
    prefix: ClassVar[str]

    id: Id
    currency: Currency

    def __post_init__(self) -> None:
        self.currency = currency_code(self.currency)


class Customer(AccountProfile):
    kind = "account"
    prefix = ""

    credit_limit: AmountOrZero = 0
    status: Literal["active", "frozen", "closed"] = "active"
    metadata: Metadata | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not is_customer(self.id):
            raise ValueError(f"`id` cannot start with any of {', '.join(RESERVED_PREFIXES)}")


class BankDetails(AccountProfile):
    name: Text | None = None
    iban: Text | None = None
    number: AccountNumber | None = None  # For an account that has no IBAN.
    bic: Text | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_readable(self, "iban", "bic")


class BankAccount(BankDetails):
    """One of the programme's own."""

    kind = "bank_account"
    prefix = "bank:"

    opening_balance: SignedAmount = 0
    pain_version: PainVersion = "09"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.iban or self.number):
            raise ValueError("Give `iban` or `number`")


class Merchant(BankDetails):
    kind = "merchant"
    prefix = "merchant:"

    fee_bps: BasisPoints = 0
    fee_fixed: AmountOrZero = 0
    reserve_bps: BasisPoints = 0
    reserve_days: Days = 0
    delay_days: Days = 0
    cutoff: TimeOfDay | None = None
    time_zone: Text | None = None
    minimum_payout: Amount = 1
    bank_account: Id | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_readable(self, "time_zone")


class Controls(Struct, forbid_unknown_fields=True, omit_defaults=True):
    per_transaction: AmountOrZero | None = None
    daily: AmountOrZero | None = None
    monthly: AmountOrZero | None = None
    time_zone: Text | None = None  # Where days and months begin. None is UTC.
    allowed_mccs: Annotated[list[Mcc], Meta(max_length=10_000)] | None = None
    blocked_mccs: Annotated[list[Mcc], Meta(max_length=10_000)] | None = None
    blocked_countries: Annotated[list[Country], Meta(max_length=1_000)] | None = None

    def __post_init__(self) -> None:
        _check_readable(self, "time_zone")
        for country in self.blocked_countries or ():
            if not country_code(country):
                raise ValueError(f"`blocked_countries` has {country}, which is not an ISO 3166 code")


class CardProfile(Struct, forbid_unknown_fields=True):
    kind: ClassVar[str] = "card"

    token: Id
    account: Id
    status: Literal["active", "blocked"] = "active"
    controls: Controls | None = None
    replaces: Id | None = None


Profile = AccountProfile | CardProfile
