"""What the ledger already has of what the files name."""

from collections.abc import AsyncIterator, Iterable
from itertools import batched
from typing import Any, cast

import msgspec
from asyncpg import Record

from holds.db.connections import Connection
from holds.ledger.accounts import Account, built_in_currency
from holds.profiles import Profile

_AT_ONCE = 20_000

_ACCOUNTS = """
SELECT id, name, currency, status, credit_limit, coalesce((
    SELECT max(sequence) FROM ledger_entry WHERE account_id = a.id AND available_after IS NOT NULL
), 0), 0, 0, as_of
FROM ledger_account a WHERE name = ANY ($1)
"""
_CARDS = (
    "SELECT c.token, a.name FROM card c JOIN ledger_account a ON a.id = c.account_id WHERE token = ANY ($1)"
)
_HOLDS = """
SELECT r.hold_id, a.name, bool_or(r.kind = 'authorize')
FROM reservation r JOIN ledger_account a ON a.id = r.account_id WHERE r.hold_id = ANY ($1) GROUP BY 1, 2
"""
_PROFILES = "SELECT subject, profile FROM profile_change WHERE subject = ANY ($1) AND kind = $2"
_DECISIONS = "SELECT key, fingerprint FROM decision WHERE key = ANY ($1) AND refusal IS NULL"


class Stored:
    """The planner adds to `accounts` and `cards` those that it is going to create."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.accounts: dict[str, Account] = {}
        self.cards: dict[str, str] = {}  # Each one's account.

    async def load_accounts(self, names: Iterable[str]) -> None:
        missing = set(names) - self.accounts.keys()
        async for row in self._fetch(_ACCOUNTS, missing):
            self.accounts[row["name"]] = Account(*row)
        for name in missing:
            if currency := built_in_currency(name):
                self.accounts.setdefault(name, Account(0, name, currency))

    async def load_cards(self, tokens: Iterable[str]) -> None:
        found = {token: name async for token, name in self._fetch(_CARDS, set(tokens) - self.cards.keys())}
        self.cards |= found
        await self.load_accounts(found.values())

    def currency(self, name: str | None) -> str | None:
        account = self.accounts.get(name or "")
        return account.currency if account else None

    async def states(self, type: type[Profile], ids: Iterable[str]) -> dict[str, list[Profile]]:
        """Every state that each has had. An import that is repeated may find it changed since."""
        states: dict[str, list[Profile]] = {}
        async for id, profile in self._fetch(_PROFILES, ids, type.kind):
            states.setdefault(id, []).append(cast(Profile, msgspec.json.decode(profile, type=type)))
        return states

    async def holds(self, ids: Iterable[str]) -> dict[str, tuple[str, bool]]:
        """Each one's account, and whether it has an authorisation."""
        return {id: (name, authorized) async for id, name, authorized in self._fetch(_HOLDS, ids)}

    async def fingerprints(self, keys: Iterable[str]) -> dict[str, int]:
        return {key.hex: fingerprint async for key, fingerprint in self._fetch(_DECISIONS, keys)}

    async def _fetch(self, query: str, keys: Iterable[str], *arguments: Any) -> AsyncIterator[Record]:
        for some in batched((key for key in keys if "\0" not in key), _AT_ONCE):
            for row in await self._connection.fetch(query, some, *arguments):
                yield row
