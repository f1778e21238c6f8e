"""The ledger's invariants, each checked against the rows alone."""

from itertools import groupby

from msgspec import Struct

from holds.cards.facts import Fact
from holds.cards.rule import evaluate
from holds.db.connections import Connection
from holds.verify.usage import wrong_usage

# Each query finds the first row that breaks the rule.
_RULES = {
    "transaction {} is not legs 1 to n, non-zero, in its accounts' one currency, summing to zero": """
        SELECT coalesce(t.id, e.transaction_id) FROM ledger_transaction t
        FULL JOIN ledger_entry e ON e.transaction_id = t.id LEFT JOIN ledger_account a ON a.id = e.account_id
        GROUP BY 1, t.legs
        HAVING (sum(e.amount) = 0 AND count(*) = t.legs AND min(e.leg) = 1 AND max(e.leg) = t.legs
            AND min(e.currency) = max(e.currency) AND bool_and(e.amount <> 0)
            AND bool_and((a.currency = e.currency AND a.customer = (e.sequence IS NOT NULL)) IS TRUE)
        ) IS NOT TRUE
    """,
    "transaction {} has a running total that is not the sum of the account's entries": """
        SELECT transaction_id FROM (
            SELECT transaction_id,
                   min(sequence) = row_number() OVER history AND count(available_after) = 1
                   AND max(available_after) = sum(sum(amount * (NOT held)::int)) OVER history
                   AND max(held_after) = sum(sum(amount * held::int)) OVER history AS right
            FROM ledger_entry WHERE sequence IS NOT NULL GROUP BY account_id, transaction_id
            WINDOW history AS (PARTITION BY account_id ORDER BY transaction_id)
        ) totals WHERE totals.right IS NOT TRUE
    """,
    "transaction {} is not the negation of the one that it reverses": """
        SELECT t.id FROM ledger_transaction t JOIN ledger_entry e ON e.transaction_id IN (t.id, t.reverses_id)
        WHERE t.reverses_id IS NOT NULL GROUP BY t.id, e.account_id, e.held HAVING sum(e.amount) <> 0
    """,
    "transaction {} moves a customer's held money, and belongs to no hold": """
        SELECT transaction_id FROM ledger_entry e
        WHERE held AND sequence IS NOT NULL
        AND NOT EXISTS (SELECT FROM reservation r WHERE r.id = e.transaction_id)
    """,
    "record {} is the answer to an idempotency key, and is missing": """
        SELECT record_id FROM decision d WHERE record_id IS NOT NULL
        AND NOT EXISTS (SELECT FROM reservation r WHERE r.id = d.record_id)
        AND NOT EXISTS (SELECT FROM ledger_transaction t WHERE t.id = d.record_id)
    """,
}

_FACTS = """
SELECT r, coalesce(e.posted, 0) AS posted, coalesce(e.held, 0) AS held,
       EXISTS (SELECT FROM open_hold o WHERE (o.account_id, o.id) = (r.account_id, r.id)) AS queued
FROM reservation r, LATERAL (
    SELECT sum(amount) AS posted, sum(amount) FILTER (WHERE held) AS held
    FROM ledger_entry WHERE transaction_id = r.id AND account_id = r.account_id
) e ORDER BY r.hold_id, r.sequence
"""


class Verdict(Struct):
    ok: bool
    transactions: int
    fault: str | None


async def verify(connection: Connection) -> Verdict:
    async with connection.transaction(isolation="repeatable_read", readonly=True):
        count = await connection.fetchval("SELECT count(*) FROM ledger_transaction")
        fault = (
            await _broken_rule(connection) or await _wrong_hold(connection) or await wrong_usage(connection)
        )
    return Verdict(fault is None, count, fault)


async def _broken_rule(connection: Connection) -> str | None:
    for fault, query in _RULES.items():
        if id := await connection.fetchval(f"SELECT min(id) FROM ({query}) bad (id)"):
            return fault.format(id)
    return None


async def _wrong_hold(connection: Connection) -> str | None:
    """Replays each hold's facts through the rule, and compares that with what they posted."""
    for hold, group in groupby(await connection.fetch(_FACTS), lambda row: row["r"]["hold_id"]):
        rows, facts, held, spent = list(group), list[Fact](), 0, 0
        for row in rows:
            fact = Fact(*row["r"])
            facts.append(fact)
            held, spent = held + row["held"], spent - row["posted"]
            state = evaluate(facts, fact.recorded_at)
            if (fact.sequence, fact.held, held, spent) != (len(facts), state.held, state.held, state.spent):
                return f"record {fact.id} did not post what the facts of hold {hold} come to"
        if rows[0]["queued"] != (held > 0):
            return f"the expiry queue is wrong about hold {hold}"
    return None
