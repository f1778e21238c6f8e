"""The bodies of the API's requests, and the command that each stands for."""

from typing import Annotated, ClassVar

from msgspec import Meta, Struct
from msgspec.structs import asdict

from holds.commands import Acceptor, HoldCommand, Kind, Line, Movement, Post
from holds.fields import (
    AccountName,
    Amount,
    AmountOrZero,
    Currency,
    Id,
    Metadata,
    Reference,
    Text,
    Time,
    currency_code,
    in_utc,
)

LEGS_MAX = 1_000


class HoldBody(Struct, kw_only=True, forbid_unknown_fields=True):
    kind: ClassVar[str]

    # With `force`, these let any action name a hold that has not been seen yet.
    account: Id | None = None
    card: Id | None = None
    currency: Currency | None = None
    merchant: Acceptor | None = None

    force: bool = False
    occurred_at: Time | None = None
    external_ref: Reference | None = None
    metadata: Metadata | None = None

    def command(self, hold: str | None) -> HoldCommand:
        return self.finish(HoldCommand(self.kind, hold, **asdict(self)))

    def finish(self, command: HoldCommand) -> HoldCommand:
        if command.account and command.card:
            raise ValueError("Give `account` or `card`, not both")
        if command.currency:
            command.currency = currency_code(command.currency)
        if command.force and command.amount is None and command.kind in (Kind.CAPTURE, Kind.REFUND):
            raise ValueError(f"A forced {command.kind} must state its `amount`")
        command.occurred_at = in_utc(command.occurred_at, "occurred_at")
        command.expires_at = in_utc(command.expires_at, "expires_at")
        return command


class Authorize(HoldBody, kw_only=True):
    kind = Kind.AUTHORIZE

    id: Id | None = None
    amount: AmountOrZero
    currency: Currency
    allow_partial: bool = False
    capture: bool = False
    network: Text | None = None
    channel: Text | None = None
    expires_at: Time | None = None

    def command(self, hold: str | None) -> HoldCommand:
        if not (self.account or self.card):
            raise ValueError("Give `account` or `card`")
        if self.capture and not self.amount:
            raise ValueError("`amount` cannot be zero with `capture`")
        fields = asdict(self)
        minimum = 1 if fields.pop("allow_partial") else None
        return self.finish(HoldCommand(self.kind, fields.pop("id"), minimum=minimum, **fields))


class Increment(HoldBody, kw_only=True):
    kind = Kind.INCREMENT

    amount: AmountOrZero
    expires_at: Time | None = None


class Adjust(HoldBody, kw_only=True):
    kind = Kind.ADJUST

    total: AmountOrZero

    def command(self, hold: str | None) -> HoldCommand:
        fields = asdict(self)
        return self.finish(HoldCommand(self.kind, hold, fields.pop("total"), **fields))


class Capture(HoldBody, kw_only=True):
    kind = Kind.CAPTURE

    amount: Amount | None = None
    final: bool = True


class Void(HoldBody, kw_only=True):
    kind = Kind.VOID

    amount: Amount | None = None


class Refund(HoldBody, kw_only=True):
    kind = Kind.REFUND

    amount: Amount | None = None


class Chargeback(HoldBody, kw_only=True):
    kind = Kind.CHARGEBACK

    dispute: Id
    amount: Amount

    def command(self, hold: str | None) -> HoldCommand:
        fields = asdict(self)
        return self.finish(HoldCommand(self.kind, hold, ref=fields.pop("dispute"), **fields))


class ChargebackReversal(Chargeback, kw_only=True):
    kind = Kind.CHARGEBACK_REVERSAL


class Reassign(HoldBody, kw_only=True):
    kind = Kind.RECLASSIFY

    def command(self, hold: str | None) -> HoldCommand:
        if not (self.merchant and self.merchant.id):
            raise ValueError("Give `merchant.id`")
        if self.force or self.occurred_at:
            raise ValueError("A reassignment takes neither `force` nor `occurred_at`")
        return super().command(hold)


class PostBody(Movement, kw_only=True):
    def command(self) -> Post:
        raise NotImplementedError

    def post(self, type: str, entries: list[Line]) -> Post:
        shared = {field: getattr(self, field) for field in Movement.__struct_fields__}
        return Post(type=type, entries=entries, **shared)

    def move(self, type: str, source: str, destination: str, amount: int, currency: str) -> Post:
        if source == destination:
            raise ValueError("The two accounts must differ: see `destination` or `counter_account`")
        return self.post(type, [Line(source, -amount, currency), Line(destination, amount, currency)])


class Deposit(PostBody, kw_only=True):
    account: AccountName
    amount: Amount
    currency: Currency
    counter_account: AccountName | None = None

    @property
    def counter(self) -> str:
        return self.counter_account or f"system:funding:{currency_code(self.currency)}"

    def command(self) -> Post:
        return self.move("deposit", self.counter, self.account, self.amount, self.currency)


class Withdraw(Deposit, kw_only=True):
    def command(self) -> Post:
        return self.move("withdrawal", self.account, self.counter, self.amount, self.currency)


class Transfer(PostBody, kw_only=True):
    source: AccountName
    destination: AccountName
    amount: Amount
    currency: Currency

    def command(self) -> Post:
        return self.move("transfer", self.source, self.destination, self.amount, self.currency)


class Journal(PostBody, kw_only=True):
    entries: Annotated[list[Line], Meta(min_length=2, max_length=LEGS_MAX)]

    def command(self) -> Post:
        if len({line.currency for line in self.entries}) > 1:
            raise ValueError("`entries` must all be in one currency; use an exchange to convert")
        if total := sum(line.amount for line in self.entries):
            raise ValueError(f"`entries` must sum to zero, and they sum to {total}")
        return self.post("journal", self.entries)
