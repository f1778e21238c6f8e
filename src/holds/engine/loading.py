"""Works out what a batch touches, locks its accounts, and reads their state."""

from asyncpg import Record

from holds.cards.matching import link_alias
from holds.cards.networks import NetworkRules
from holds.cards.rule import evaluate
from holds.cards.views import hold_outcome
from holds.commands import (
    Bookkeeping,
    Command,
    Create,
    Exchange,
    HoldCommand,
    Kind,
    Link,
    Open,
    Patch,
    Post,
    Request,
    Reverse,
    TopUp,
)
from holds.db.connections import Connection
from holds.engine.book import Answer, Loaded
from holds.engine.top_ups import load_top_ups
from holds.engine.usage import load_usage
from holds.ledger.accounts import Account, is_customer
from holds.outcomes import Code, Outcome, Refusal, TransactionView
from holds.profiles import AccountProfile
from holds.queries.holds import read_holds
from holds.queries.transactions import read_transactions

_LOAD = "SELECT * FROM engine_load($1, $2, $3, $4, $5, $6)"
_BUILT_IN = """
SELECT id, name, currency FROM ledger_account WHERE name >= 'processor:' AND name < 'processor;'
UNION ALL
SELECT id, name, currency FROM ledger_account WHERE name >= 'system:' AND name < 'system;'
"""


class Needs:
    """The names of what some commands touch."""

    __slots__ = ("aliases", "cards", "holds", "locking", "profiles", "reading")

    def __init__(self) -> None:
        self.locking: list[str] = []
        self.reading: list[str] = []
        self.cards: list[str] = []
        self.holds: list[str] = []
        self.aliases: list[str] = []
        self.profiles: list[str] = []

    def add(self, command: Command, originals: dict[int, TransactionView]) -> None:
        if isinstance(command, HoldCommand):
            self._add_hold(command)
        elif isinstance(command, Post):
            self._add_accounts(*(line.account for line in command.entries))
        elif isinstance(command, Exchange):
            self._add_accounts(command.source, command.destination)
        elif isinstance(command, Reverse):
            original = originals.get(command.transaction)
            for half in (original, original and original.linked):
                self._add_accounts(*(entry.account for entry in (half.entries if half else ())))
        elif isinstance(command, Bookkeeping):
            self._add_accounts(*{name for posting in command.postings for name, _ in posting.legs})
        elif isinstance(command, TopUp):
            self._add_accounts(*filter(None, [command.account]))
        elif isinstance(command, Link):
            self.holds += command.capture, command.hold
            self.aliases.append(link_alias(command.capture))
        elif isinstance(command, Create):
            profile = command.profile
            if isinstance(profile, AccountProfile):
                self._add_profile(profile.prefix + profile.id)
            else:
                self.cards += filter(None, (profile.token, profile.replaces))
                self._add_accounts(profile.account)
        elif isinstance(command, Open):
            self._add_profile(command.account)
        else:
            self._add_patch(command)

    def _add_hold(self, command: HoldCommand) -> None:
        if command.card:
            self.cards.append(command.card)
        if command.account:
            self._add_accounts(command.account)
        if command.hold:
            self.holds.append(command.hold)
        if command.linked:
            self.holds.append(command.linked)
        if command.via or command.aliases or command.kin:
            self.aliases += command.via + command.aliases + command.kin
        if command.kind == Kind.CHARGEBACK or command.kind == Kind.CHARGEBACK_REVERSAL:
            self.aliases.append(dispute_alias(command))
        # A hold that is only just being opened owes nothing to anyone.
        if (command.hold or command.capture) and command.merchant and not command.processor:
            self.reading.append(f"merchant:{command.merchant.id}")

    def _add_patch(self, command: Patch) -> None:
        if issubclass(command.type, AccountProfile):
            self._add_profile(command.type.prefix + command.id)
        else:
            self.cards.append(command.id)
            if command.account:
                self._add_accounts(command.account)

    def _add_accounts(self, *names: str) -> None:
        for name in names:
            (self.locking if is_customer(name) else self.reading).append(name)

    def _add_profile(self, name: str) -> None:
        self.locking.append(name)
        self.profiles.append(name)


def dispute_alias(command: HoldCommand) -> str:
    return f"dispute:{command.ref}"


async def load_built_in(connection: Connection) -> dict[str, Account]:
    return {row["name"]: Account(*row) for row in await connection.fetch(_BUILT_IN)}


async def load(
    connection: Connection, requests: list[Request], built_in: dict[str, Account], rules: NetworkRules
) -> Loaded:
    reversals = [request.command.transaction for request in requests if type(request.command) is Reverse]
    originals = await read_transactions(connection, reversals) if reversals else {}
    top_ups = [request.command for request in requests if type(request.command) is TopUp]
    payments = await load_top_ups(connection, top_ups) if top_ups else []
    needs = Needs()
    for request in requests:
        needs.add(request.command, originals)
    keys = [request.key for request in requests if request.key]
    names = needs.locking, needs.reading, needs.cards, needs.holds, needs.aliases
    state = await connection.fetchrow(_LOAD, keys, *map(set, names))
    assert state
    loaded = Loaded(state, built_in, rules, transactions=originals, top_ups=payments)
    await load_usage(connection, loaded)
    if state["decisions"]:
        loaded.answers = await _answers(connection, state["decisions"])
    if needs.profiles:
        query = "SELECT name, profile FROM ledger_account WHERE name = ANY ($1)"
        loaded.profiles = {
            row["name"]: row["profile"] for row in await connection.fetch(query, needs.profiles)
        }
    if originals:
        query = "SELECT reverses_id FROM ledger_transaction WHERE reverses_id = ANY ($1)"
        loaded.reversed = {row[0] for row in await connection.fetch(query, list(originals))}
    return loaded


async def _answers(connection: Connection, decisions: list[Record]) -> dict[str, Answer]:
    """Rebuilds earlier answers from the rows that they made."""
    ids = {decision["record_id"] for decision in decisions} - {None}
    facts = await connection.fetch(
        "SELECT id, hold_id, sequence, recorded_at FROM reservation WHERE id = ANY ($1)", list(ids)
    )
    holds = await read_holds(connection, {fact["hold_id"] for fact in facts}) if facts else {}
    outcomes = {}
    for id, hold_id, sequence, recorded_at in facts:
        hold = holds[hold_id]
        known = hold.facts[:sequence]
        outcomes[id] = hold_outcome(known, evaluate(known, recorded_at), hold.account, hold.currency)
    if others := ids - outcomes.keys():
        outcomes |= {
            id: Outcome(201, view) for id, view in (await read_transactions(connection, others)).items()
        }
    return {
        key.hex: Answer(fingerprint, outcomes[id] if id else Refusal(Code(refusal), detail).outcome())
        for key, fingerprint, id, refusal, detail in decisions
    }
