"""The rules of bookkeeping, checked on a run of records.

Each record is compared with the one before it on its account and on its hold. If every step is right, so is
every running total, and runs can be checked in any order.
"""

from collections.abc import Iterator, Mapping

from holds.cards.facts import Fact
from holds.cards.rule import evaluate
from holds.db.connections import Connection
from holds.feed.encoding import FACT_COLUMNS, TRANSACTION_COLUMNS, Record, Row
from holds.ledger.accounts import RESERVED_PREFIXES
from holds.verify.faults import Fault

_LEGS, _REVERSES = TRANSACTION_COLUMNS.index("legs"), TRANSACTION_COLUMNS.index("reverses_id")
_HOLD, _SEQUENCE = FACT_COLUMNS.index("hold_id"), FACT_COLUMNS.index("sequence")

_BAD_LEGS = "is not legs 1 to n, non-zero, in its accounts' one currency, summing to zero"
_BAD_TOTAL = "has a running total that is not the sum of the account's entries"

_WRONG_OPENINGS = """
SELECT id FROM unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bigint[])
    o (id, account, sequence, available, held)
WHERE (SELECT available_after = o.available AND held_after = o.held FROM ledger_entry
       WHERE account_id = o.account AND sequence = o.sequence AND available_after IS NOT NULL
       LIMIT 1) IS NOT TRUE
"""
_WRONG_REVERSALS = """
SELECT id FROM unnest($1::bigint[], $2::bigint[]) r (id, original) WHERE EXISTS (
    SELECT FROM ledger_entry WHERE transaction_id = ANY (ARRAY[r.id, r.original])
    GROUP BY account_id, held HAVING sum(amount) <> 0
)
"""
_EARLIER_FACTS = """
SELECT r.* FROM unnest($1::text[], $2::integer[]) h (id, sequence), LATERAL (
    SELECT * FROM reservation WHERE hold_id = h.id AND sequence < h.sequence ORDER BY sequence
) r
"""

_Totals = tuple[int, int, int]  # An account's sequence, and its available and held balances.


async def check_books(
    connection: Connection, records: list[Record], currencies: Mapping[int, str | None]
) -> list[Fault]:
    """Faults in no particular order, among them the first."""
    openings: list[tuple[int, ...]] = []
    faults = [fault for fault in [next(_check_entries(records, currencies, openings), None)] if fault]
    if openings:
        wrong = await connection.fetch(_WRONG_OPENINGS, *zip(*openings, strict=True))
        faults += [Fault.of(id, _BAD_TOTAL) for (id,) in wrong]
    if reversals := [(row[0], row[_REVERSES]) for _, _, _, row, _, _ in records if row and row[_REVERSES]]:
        wrong = await connection.fetch(_WRONG_REVERSALS, *zip(*reversals, strict=True))
        faults += [Fault.of(id, "is not the negation of the one that it reverses") for (id,) in wrong]
    fault = _check_holds(records, await _earlier_facts(connection, records))
    return [*faults, fault] if fault else faults


def _check_entries(
    records: list[Record], currencies: Mapping[int, str | None], openings: list[tuple[int, ...]]
) -> Iterator[Fault]:
    """Adds to `openings` the totals that each account must have had before its first record here."""
    totals: dict[int, _Totals] = {}
    for _, _, id, transaction, entries, fact in records:
        if not transaction:
            if entries or not fact:
                yield Fault.of(id, "is missing")
            continue
        if not entries or len(entries) != transaction[_LEGS]:
            yield Fault.of(id, _BAD_LEGS)
        net = number = 0
        changes: dict[int, _Totals] = {}
        for _, account, amount, sequence, available_after, held_after, leg, held, currency, name in entries:
            net += amount
            number += 1
            if not (amount and leg == number and currency == currencies[account] == entries[0][8]):
                yield Fault.of(id, _BAD_LEGS)
            if name.startswith(RESERVED_PREFIXES):
                if not sequence is available_after is held_after is None:
                    yield Fault.of(id, _BAD_TOTAL)
                continue
            if held and not (fact and fact[1] == account):
                yield Fault.of(id, "moves a customer's held money, and belongs to no hold of theirs")
            step, to_available, to_held = changes.pop(account, None) or (sequence, 0, 0)
            if step is None or step != sequence:
                yield Fault.of(id, _BAD_TOTAL)
            if held:
                to_held += amount
            else:
                to_available += amount
            if available_after is None or held_after is None:
                changes[account] = sequence, to_available, to_held
                continue
            before = sequence - 1, available_after - to_available, held_after - to_held
            if account not in totals and sequence > 1:
                openings.append((id, account, *before))
            elif totals.get(account, (0, 0, 0)) != before:
                yield Fault.of(id, _BAD_TOTAL)
            totals[account] = sequence, available_after, held_after
        if net or changes:
            yield Fault.of(id, _BAD_LEGS if net else _BAD_TOTAL)


async def _earlier_facts(connection: Connection, records: list[Record]) -> dict[str, list[Fact]]:
    firsts = {row[_HOLD]: row[_SEQUENCE] for _, _, _, _, _, row in reversed(records) if row}
    holds: dict[str, list[Fact]] = {}
    if continued := {hold: sequence for hold, sequence in firsts.items() if sequence > 1}:
        for row in await connection.fetch(_EARLIER_FACTS, list(continued), list(continued.values())):
            holds.setdefault(row[_HOLD], []).append(Fact(*row))
    return holds


def _check_holds(records: list[Record], holds: dict[str, list[Fact]]) -> Fault | None:
    """Replays each hold's facts through the rule, and compares that with what they posted."""
    for _, _, id, transaction, entries, row in records:
        if row:
            fact = Fact(*row[:-1])
            try:
                right = fact.posted == bool(transaction) and _follows(holds, fact, entries)
            except (ArithmeticError, TypeError, ValueError):  # Values that the engine never writes.
                right = False
            if not right:
                return Fault.of(id, f"did not post what the facts of hold {fact.hold_id} come to")
    return None


def _follows(holds: dict[str, list[Fact]], fact: Fact, entries: list[Row]) -> bool:
    held = spent = 0
    if facts := holds.get(fact.hold_id):
        held, spent = facts[-1].held, evaluate(facts, facts[-1].recorded_at).spent
        facts.append(fact)
    else:
        facts = holds[fact.hold_id] = [fact]
    for entry in entries:
        if entry[1] == fact.account_id:
            spent -= entry[2]
            held += entry[2] * entry[7]
    state = evaluate(facts, fact.recorded_at)
    return (
        fact.held == held == state.held
        and spent == state.spent
        and fact.sequence == len(facts)
        and fact.account_id == facts[0].account_id
    )
