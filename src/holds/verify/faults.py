"""What verification finds."""

from typing import NamedTuple

# PostgreSQL can store what Python cannot read: asyncpg raises OverflowError for it.
IMPOSSIBLE_TIME = "has a time outside the years 1 to 9999"


class Fault(NamedTuple):
    message: str  # A clause, such as "transaction 7 does not sum to zero".
    record: int | None = None  # The id of the transaction or hold fact, if one is to blame.

    @classmethod
    def of(cls, id: int, predicate: str) -> "Fault":
        return cls(f"transaction {id} {predicate}", id)
