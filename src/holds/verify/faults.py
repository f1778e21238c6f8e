"""What verification finds."""

from typing import NamedTuple


class Fault(NamedTuple):
    message: str  # A clause, such as "transaction 7 does not sum to zero".
    record: int | None = None  # The id of the transaction or hold fact, if one is to blame.

    @classmethod
    def of(cls, id: int, predicate: str) -> "Fault":
        return cls(f"transaction {id} {predicate}", id)
