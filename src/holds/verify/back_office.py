"""The invariants of settlement and reconciliation."""

from holds.db.connections import Connection

PAGE_PERIODS = 500

_BALANCES = """
SELECT a.id, split_part(a.name, ':', 2) AS kind, a.currency,
       (SELECT coalesce(sum(amount), 0) FROM ledger_entry WHERE account_id = a.id AND sequence IS NULL)
           AS balance
FROM ledger_account a WHERE NOT a.customer AND a.name ~ '^system:(payouts|reserve|suspense):'
"""
_LAST_LINE_EVENTS = "SELECT DISTINCT ON (line_id) * FROM line_event ORDER BY line_id, sequence DESC"


def _equals_its_list(kind: str, amounts: str) -> str:
    """`amounts` gives an id, a currency and an amount for each thing that the account should hold."""
    return f"""
        SELECT coalesce(b.id, l.id) FROM (SELECT * FROM ({_BALANCES}) b WHERE kind = '{kind}') b
        FULL JOIN (
            SELECT min(id) AS id, currency, sum(amount) AS amount FROM ({amounts}) l (id, currency, amount)
            GROUP BY currency
        ) l USING (currency)
        WHERE coalesce(b.balance, 0) <> coalesce(l.amount, 0)
    """


# A period takes only what no earlier one took. So if each is the sum of its entries, and the next starts
# where it stopped, every capture is in exactly one, and so in one payout or carried towards one.
_PERIODS = """
SELECT p.account_id, p.sequence, p.settlement_id,
       (p.captures, p.refunds, p.chargebacks, p.adjustments, p.returned, p.fees, p.reserve_held,
        p.next_from_id) = ROW(l.*) AS is_right
FROM (
    SELECT * FROM settlement_period WHERE (account_id, sequence) > ($1, $2)
    ORDER BY account_id, sequence LIMIT $3
) p, LATERAL (
    SELECT coalesce(sum(amount) FILTER (WHERE due AND category = 'captures'), 0) AS captures,
           coalesce(sum(amount) FILTER (WHERE due AND category = 'refunds'), 0) AS refunds,
           coalesce(sum(amount) FILTER (WHERE due AND category = 'chargebacks'), 0) AS chargebacks,
           coalesce(sum(amount) FILTER (WHERE due AND category = 'adjustments'), 0) AS adjustments,
           coalesce(sum(amount) FILTER (WHERE due AND category = 'returned'), 0) AS returned,
           coalesce(-sum(fee) FILTER (WHERE due), 0) AS fees,
           coalesce(-sum(reserve) FILTER (WHERE due), 0) AS reserve_held,
           coalesce(min(transaction_id) FILTER (WHERE NOT due), p.below_id) AS next_from_id
    FROM merchant_lines(p.account_id, p.sequence, p.from_id, p.below_id, p.cutoff, p.until)
) l
ORDER BY 1, 2
"""

# Each query finds the rows that break its rule.
_RULES = {
    "settlement {} has a period that does not start where the merchant's one before it stopped": """
        SELECT p.settlement_id FROM settlement_period p
        LEFT JOIN settlement_period b ON (b.account_id, b.sequence) = (p.account_id, p.sequence - 1)
        WHERE (p.sequence, p.from_id, p.brought_forward)
           <> (coalesce(b.sequence, 0) + 1, coalesce(b.next_from_id, 0), coalesce(b.carried_forward, 0))
           OR p.below_id < b.below_id
    """,
    "transaction {} is not the fee, reserve or payout that a settlement period comes to": """
        SELECT coalesce(e.id, p.id, 1) FROM (
            SELECT t.id, t.type, e.account_id, e.amount FROM ledger_transaction t
            JOIN ledger_entry e ON e.transaction_id = t.id AND e.leg = 1
            WHERE t.type IN ('merchant_fees', 'reserve_held', 'reserve_released', 'payout')
        ) e FULL JOIN (
            SELECT x.*, p.account_id FROM settlement_period p, LATERAL (VALUES
                (p.fees_id, 'merchant_fees', p.fees), (p.held_id, 'reserve_held', p.reserve_held),
                (p.released_id, 'reserve_released', p.reserve_released), (p.payout_id, 'payout', p.paid)
            ) x (id, type, amount) WHERE x.amount <> 0
        ) p USING (id, type, account_id, amount) WHERE e.id IS NULL OR p.id IS NULL
    """,
    "payout {} does not agree with its period, its transaction or its latest event": """
        SELECT coalesce(o.id, p.payout_id) FROM payout o
        FULL JOIN (SELECT * FROM settlement_period WHERE payout_id IS NOT NULL) p ON p.payout_id = o.id
        LEFT JOIN ledger_transaction t ON t.id = o.id
        LEFT JOIN (SELECT DISTINCT ON (payout_id) * FROM payout_event ORDER BY payout_id, sequence DESC) e
            ON e.payout_id = o.id
        WHERE (o.account_id, o.amount, o.uetr::text, o.events, o.file_id, o.paid_by,
               o.returned_by, o.rejected)
            IS DISTINCT FROM (p.account_id, -p.paid, t.uetr, coalesce(e.sequence, 0), e.file_id, e.paid_by,
                              e.returned_by, e.rejected IS TRUE)
    """,
    "payment file {} does not add up to the payouts that are in it": """
        SELECT f.id FROM payout_file f LEFT JOIN payout p ON p.file_id = f.id
        GROUP BY f.id HAVING (count(p.id), sum(p.amount)) IS DISTINCT FROM (f.payouts, f.total)
    """,
    "the balance of payouts in transit (row {}) is not the sum of those that are": _equals_its_list(
        "payouts",
        "SELECT p.id, a.currency, p.amount FROM payout p JOIN ledger_account a ON a.id = p.account_id"
        " WHERE p.paid_by IS NULL AND NOT p.rejected",
    ),
    "the reserve's balance (row {}) is not the sum of what has yet to be released": _equals_its_list(
        "reserve",
        "SELECT a.id, a.currency, r.amount FROM reserve r JOIN ledger_account a ON a.id = r.account_id"
        " WHERE r.released_by IS NULL",
    ),
    "the suspense balance (row {}) is not the sum of its open items": _equals_its_list(
        "suspense",
        "SELECT l.id, l.currency, l.amount FROM suspense_item s JOIN external_line l ON l.id = s.line_id"
        " WHERE s.status = 'open'",
    ),
    "line {} has a status in suspense that is not that of its latest event": f"""
        SELECT line_id FROM ({_LAST_LINE_EVENTS}) e FULL JOIN suspense_item s USING (line_id)
        WHERE e.status IS DISTINCT FROM coalesce(s.status, 'matched')
    """,
    "bank statement {} does not add up to its lines": """
        SELECT s.id FROM bank_statement s LEFT JOIN external_line l ON l.statement_id = s.id
        GROUP BY s.id HAVING (count(l.entry_amount), coalesce(sum(l.amount), 0)) <> (s.entries, s.net)
    """,
}


async def broken_rule(connection: Connection) -> str | None:
    after = 0, 0
    while periods := await connection.fetch(_PERIODS, *after, PAGE_PERIODS):
        if wrong := next((period for period in periods if not period["is_right"]), None):
            return f"settlement {wrong['settlement_id']} has a period that is not the sum of its entries"
        after = periods[-1]["account_id"], periods[-1]["sequence"]
    for fault, query in _RULES.items():
        if id := await connection.fetchval(f"SELECT min(id) FROM ({query}) bad (id)"):
            return fault.format(id)
    return None
