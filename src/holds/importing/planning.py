"""Checks every row against the other files and the ledger, and works out the requests. It writes nothing."""

from collections import Counter
from collections.abc import Callable, Mapping
from datetime import datetime
from pathlib import Path

import msgspec
from msgspec import Struct

from holds.card_data import refuse_card_data
from holds.commands import Create, Open, Request, fingerprint, key_digest
from holds.db.connections import Connection
from holds.importing import rows
from holds.importing.sheet import Fault, Fields, Options, Sheet
from holds.importing.stored import Stored
from holds.ledger.accounts import Account, is_customer
from holds.profiles import AccountProfile, CardProfile, Customer, Merchant, Profile
from holds.reconciliation.formats.errors import FileError, quoted

KINDS = ("accounts", "merchants", "balances", "cards", "holds")

_encode = msgspec.json.Encoder(order="sorted").encode


class Tally(Struct):
    new: int = 0
    existing: int = 0  # Left as they are.


class Summary(Struct):
    """The totals are of all rows, new or not, to be compared with the old system's."""

    counts: dict[str, Tally]
    customer_balances: Counter[str]
    other_balances: Counter[str]
    held: Counter[str]
    left_out: list[str]  # Rows that are totals or remarks.


class Plan(Struct):
    stages: list[list[Request]]  # Each needs those before it.
    summary: Summary


async def plan(
    connection: Connection,
    files: Mapping[str, Path],
    as_of: datetime | None,
    options: Options,
    actor: str,
    announce: Callable[[str], None],
) -> Plan:
    planner = _Planner(Stored(connection), as_of, options, actor)
    steps = (planner.accounts, planner.merchants, planner.balances, planner.cards, planner.holds)
    for kind, step in zip(KINDS, steps, strict=True):
        if kind in files:
            announce(files[kind].name)
            await step(files[kind])
        if kind == "balances":
            planner.open_the_rest()
    if as_of and not (planner.has_balances or "holds" in files):
        raise FileError("--as-of is the time of the opening balances, and no file has a balance column")
    return Plan(planner.stages(), planner.summary)


class _Planner:
    def __init__(self, stored: Stored, as_of: datetime | None, options: Options, actor: str) -> None:
        self._stored, self._as_of, self._options, self._actor = stored, as_of, options, actor
        self.summary = Summary({kind: Tally() for kind in KINDS}, Counter(), Counter(), Counter(), [])
        self.has_balances = False
        self._customers: list[str] = []
        self._seen: dict[str, set[str]] = {kind: set() for kind in KINDS}
        self._profiles: dict[str, Profile] = {}  # Of new accounts and merchants that get no opening balance.
        self._openings: list[Request] = []
        self._cards: list[Request] = []
        self._holds: list[Request] = []

    def stages(self) -> list[list[Request]]:
        """Cards come after balances, since a card lets in the messages that were waiting for it."""
        created = [Request(Create(profile), self._actor) for profile in self._profiles.values()]
        return [created + self._openings, self._cards, self._holds]

    async def accounts(self, path: Path) -> None:
        self._customers = await self._account_profiles("accounts", path, rows.ACCOUNTS, Customer)

    async def merchants(self, path: Path) -> None:
        await self._account_profiles("merchants", path, rows.MERCHANTS, Merchant)

    async def _account_profiles(
        self, kind: str, path: Path, headings: Mapping[str, str], type: type[AccountProfile]
    ) -> list[str]:
        sheet = self._sheet(path, headings, "id", "currency")
        sheet.read_amounts(rows.AMOUNTS, [code.upper() for code in sheet.texts("currency")])
        states = await self._stored.states(type, sheet.texts("id"))
        existing = [type.prefix + id for id in states]
        await self._stored.load_accounts(existing)
        opens = "balance" in sheet.columns and self._expect_balances(sheet)
        done = await self._stored.fingerprints(map(_balance_key, existing if opens else ()))

        def take(fields: Fields) -> None:
            balance = fields.pop("balance", None)
            profile = rows.profile(fields, type)
            name = type.prefix + profile.id
            if self._is_new(kind, "id", profile.id, profile, states):
                self._profiles[name] = profile
                self._stored.accounts[name] = Account(
                    0, name, profile.currency, fields.get("status", "active")
                )
            if opens:
                self._open(self._stored.accounts[name], balance, done)

        sheet.each(take)
        return sheet.texts("id")

    async def balances(self, path: Path) -> None:
        sheet = self._sheet(path, rows.BALANCES, "account", "balance")
        self._expect_balances(sheet)
        if self._customers and not sheet.rows and self._seen["balances"].isdisjoint(self._customers):
            raise FileError(f"{sheet.name} has no rows, so every account would open at zero, for good")
        names = sheet.texts("account")
        await self._stored.load_accounts(names)
        sheet.read_amounts(rows.AMOUNTS, list(map(self._stored.currency, names)))
        done = await self._stored.fingerprints(
            _balance_key(name) for name in names if name not in self._profiles
        )

        def take(fields: Fields) -> None:
            account = self._account(fields.get("account"), fields)
            if account.name.startswith(("bank:", "system:opening:")):
                raise Fault(
                    "account", "a bank account has an opening_balance of its own, and system:opening none"
                )
            self._open(account, fields.get("balance"), done)

        sheet.each(take)

    def open_the_rest(self) -> None:
        """An account that the balances leave out opens at zero: its past must not be posted either."""
        for name in self._customers if self.has_balances else ():
            account = self._stored.accounts[name]
            if name not in self._seen["balances"] and not account.sequence and not account.as_of:
                self._open(account, 0, {})

    def _expect_balances(self, sheet: Sheet) -> bool:
        if not self._as_of:
            raise FileError(
                f"{sheet.name} has balances: give the time at which they were taken, with --as-of"
            )
        self.has_balances = True
        return True

    def _open(self, account: Account, balance: int | None, done: Mapping[str, int]) -> None:
        assert self._as_of
        name = account.name
        if balance is None:
            raise Fault("balance", "it is empty; write 0 if that is the balance")
        self._once("balances", "balance", name)
        key, essence = _balance_key(name), fingerprint(_encode((balance, self._as_of)))
        customer, tally = is_customer(name), self.summary.counts["balances"]
        (self.summary.customer_balances if customer else self.summary.other_balances)[account.currency] += (
            balance
        )
        if done.get(key) == essence or (key not in done and not balance and account.as_of == self._as_of):
            tally.existing += 1
        elif key in done or account.as_of:
            raise Fault("balance", f"{name} was imported with another balance or --as-of; post a correction")
        elif account.sequence:
            raise Fault("balance", f"{name} already has entries, so it cannot take an opening balance")
        elif balance and account.status == "closed":
            raise Fault("balance", "a closed account must be at zero")
        elif customer or balance or name in self._profiles:
            tally.new += 1
            account.as_of = self._as_of
            command = Open(name, balance, self._as_of, self._profiles.pop(name, None))
            self._openings.append(Request(command, self._actor, key if balance else None, essence))
        else:
            tally.existing += 1

    async def cards(self, path: Path) -> None:
        sheet = self._sheet(path, rows.CARDS, "token", "account")
        await self._stored.load_accounts(sheet.texts("account"))
        sheet.read_amounts(rows.AMOUNTS, list(map(self._stored.currency, sheet.texts("account"))))
        states = await self._stored.states(CardProfile, sheet.texts("token"))

        def take(fields: Fields) -> None:
            self._customer(fields.get("account"), fields)
            card = rows.card(fields)
            if self._is_new("cards", "token", card.token, card, states):
                self._stored.cards[card.token] = card.account
                self._cards.append(Request(Create(card), self._actor))

        sheet.each(take)

    async def holds(self, path: Path) -> None:
        sheet = self._sheet(path, rows.HOLDS, "id", "processor", "card|account", "amount")
        if not (as_of := self._as_of):
            raise FileError(f"{sheet.name} has holds: give the time at which they were open, with --as-of")
        stored, cards, accounts = self._stored, sheet.texts("card"), sheet.texts("account")
        await stored.load_cards(cards)
        await stored.load_accounts(accounts)
        owners = [stored.cards.get(card, account) for card, account in zip(cards, accounts, strict=True)]
        sheet.read_amounts(rows.AMOUNTS, list(map(stored.currency, owners)))
        existing = await stored.holds(map(rows.hold_id, sheet.texts("processor"), sheet.texts("id")))
        done = await stored.fingerprints(map(_hold_key, existing))
        tally = self.summary.counts["holds"]

        def take(fields: Fields) -> None:
            account = self._owner(fields)
            command = rows.hold(fields, account, as_of)
            assert command.hold and command.amount
            self._once("holds", "id", command.hold)
            self.summary.held[account.currency] += command.amount
            key, essence = _hold_key(command.hold), fingerprint(_encode((command.amount, as_of)))
            if done.get(key) == essence:
                tally.existing += 1
            elif existing.get(command.hold, (account.name, False)) != (account.name, False):
                raise Fault("id", f"the hold {command.hold} exists, with another amount or account")
            elif account.as_of != as_of:
                raise Fault("card" if command.card else "account", _needs_opening(account))
            else:
                tally.new += 1
                self._holds.append(Request(command, self._actor, key, essence))

        sheet.each(take)

    def _owner(self, fields: Fields) -> Account:
        if (card := fields.get("card")) is None:
            return self._customer(fields.get("account"), fields)
        if card not in self._stored.cards:
            refuse_card_data(card, "card")
            raise Fault("card", f"there is no card {quoted(card)}, in the files or the ledger")
        name = self._stored.cards[card]
        return self._customer(fields.get("account", name), fields, name)

    def _customer(self, name: str | None, fields: Fields, owner: str | None = None) -> Account:
        if owner and name != owner:
            raise Fault("account", f"the card is on the account {owner}")
        if name and not is_customer(name):
            raise Fault("account", "it must be a customer's account")
        return self._account(name, fields)

    def _account(self, name: str | None, fields: Fields) -> Account:
        if not name:
            raise Fault("account", "it is empty")
        if not (account := self._stored.accounts.get(name)):
            refuse_card_data(name, "account")
            raise Fault("account", f"there is no account {quoted(name)}, in the files or the ledger")
        if fields.get("currency", account.currency).upper() != account.currency:
            raise Fault("currency", f"{name} is in {account.currency}")
        return account

    def _sheet(self, path: Path, headings: Mapping[str, str], *required: str) -> Sheet:
        sheet = Sheet(path, headings, required, self._options)
        self.summary.left_out += [f"{sheet.name}: {place}" for place in sheet.left_out]
        return sheet

    def _once(self, kind: str, column: str, id: str) -> None:
        if id in self._seen[kind]:
            raise Fault(column, f"{id} is given twice")
        self._seen[kind].add(id)

    def _is_new(
        self, kind: str, column: str, id: str, profile: Profile, states: Mapping[str, list[Profile]]
    ) -> bool:
        self._once(kind, column, id)
        if id not in states:
            self.summary.counts[kind].new += 1
            return True
        if profile not in states[id]:
            field = next(
                name
                for name in profile.__struct_fields__
                if getattr(profile, name) != getattr(states[id][0], name)
            )
            raise Fault(
                field, f"the {profile.kind} {id} exists with another value; change it through the API"
            )
        self.summary.counts[kind].existing += 1
        return False


def _balance_key(name: str) -> str:
    return key_digest("import:balance", name)


def _hold_key(id: str) -> str:
    return key_digest("import:hold", id)


def _needs_opening(account: Account) -> str:
    if account.as_of:
        return f"{account.name} was imported as of {account.as_of:%Y-%m-%dT%H:%M:%SZ}; give that --as-of"
    return f"{account.name} has no opening balance; import one, even if it is 0"
