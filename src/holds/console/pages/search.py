"""One box for any id."""

from litestar import get
from msgspec import Struct

from holds.card_numbers import has_card_number
from holds.console.formats import url
from holds.console.rendering import Answer, redirect
from holds.console.visit import Visit
from holds.db.connections import Connection
from holds.fields import record_id

QUERY_LENGTH_MAX = 255
MATCHES_OF_A_KIND_MAX = 20
MESSAGES_READ_MAX = 2_000

# $1 is the text, $2 the text and the ids that it would have behind each processor's name, $3 the text as a
# number, and $4 the processors. Each look-up has a section, how it matches, and a query for ids there.
_LOOKUPS = [
    ("accounts", "Its id", "name FROM ledger_account WHERE name IN ($1, 'merchant:' || $1, 'bank:' || $1)"),
    ("cards", "Its token", "token FROM card WHERE token = $1"),
    ("holds", "Its id", "hold_id FROM reservation WHERE hold_id = ANY ($2) AND sequence = 1"),
    ("holds", "Another id for it", "hold_id FROM hold_alias WHERE alias = ANY ($2)"),
    ("holds", "Its reference", "hold_id FROM reservation WHERE external_ref = $1 AND NOT posted"),
    ("holds", "One of its events", "hold_id FROM reservation WHERE id = $3 AND NOT posted"),
    ("transactions", "Its id", "id::text FROM ledger_transaction WHERE id = $3"),
    ("transactions", "Its reference", "id::text FROM ledger_transaction WHERE external_ref = $1"),
    ("transactions", "Its end-to-end id", "id::text FROM ledger_transaction WHERE end_to_end_id = $1"),
    ("transactions", "Its UETR", "id::text FROM ledger_transaction WHERE uetr = lower($1)"),
    ("settlements", "Its id", "id::text FROM settlement WHERE id = $3"),
    ("settlements", "Its file", "settlement_id::text FROM payout_file WHERE message_id = rtrim($1, '.xml')"),
    ("suspense", "Its id", "id::text FROM external_line WHERE id = $3"),
    ("inbox", "Its id", "id::text FROM inbox WHERE id = $3 OR processor = ANY ($4) AND message_id = $1"),
    ("inbox", "It waits for this", "id::text FROM inbox WHERE status = 'waiting' AND waits_for = ANY ($2)"),
]
_SEARCH = " UNION ALL ".join(
    f"(SELECT '{section}', found.*, '{how}' FROM (SELECT {query} LIMIT {MATCHES_OF_A_KIND_MAX}) found)"
    for section, how, query in _LOOKUPS
)
_OWNERS = """
SELECT id::text, 'holds', hold_id FROM reservation WHERE id = ANY ($1)
UNION ALL SELECT id::text, 'payouts', id::text FROM payout WHERE id = ANY ($1)
"""
# A payment whose card is unknown has no hold, but the processor's word of it waits in the inbox.
_MENTIONING = f"""
SELECT id::text
FROM (SELECT id, body FROM inbox WHERE status = 'waiting' ORDER BY id DESC LIMIT {MESSAGES_READ_MAX}) latest
WHERE strpos(body::text, to_json($1::text)::text) > 0 LIMIT {MATCHES_OF_A_KIND_MAX}
"""
_STARTING = """
(SELECT 'accounts', name FROM ledger_account WHERE name > $1 AND name < $2 ORDER BY name LIMIT $3) UNION ALL
(SELECT 'cards', token FROM card WHERE token > $1 AND token < $2 ORDER BY token LIMIT $3) UNION ALL
(SELECT 'holds', hold_id FROM unnest($4::text[]) start, LATERAL (
    SELECT hold_id FROM reservation
    WHERE hold_id > start AND hold_id < start || chr(127) AND sequence = 1 ORDER BY hold_id LIMIT $3
) found LIMIT $3)
"""
KINDS = {
    "accounts": "Account",
    "cards": "Card",
    "holds": "Payment",
    "transactions": "Transaction",
    "inbox": "Message",
    "payouts": "Payout",
    "settlements": "Settlement run",
    "suspense": "Statement line",
}


class Match(Struct):
    section: str
    id: str
    how: str


@get("/search")
async def search(visit: Visit) -> Answer:
    text = (visit.text("q") or "")[:QUERY_LENGTH_MAX]
    processors = list(visit.node.processors)
    ids = [text, *(f"{processor}:{text}" for processor in processors)]
    async with visit.node.pool.acquire() as db:
        matches = await _exact(db, text, ids, processors) if text else []
        if len(matches) == 1:
            return redirect(url(matches[0].section, matches[0].id))
        if text and not matches:
            rows = await db.fetch(_STARTING, text, text + "\x7f", MATCHES_OF_A_KIND_MAX, ids)
            matches = [Match(section, id, "Its id starts like this") for section, id in rows]
            matches += [Match("inbox", id, "It mentions this") for (id,) in await db.fetch(_MENTIONING, text)]
    card_number = not matches and has_card_number(text)
    return visit.page(
        "search",
        q="" if card_number else text,
        matches=matches,
        matches_max=MATCHES_OF_A_KIND_MAX,
        kinds=KINDS,
        card_number=card_number,
    )


async def _exact(db: Connection, text: str, ids: list[str], processors: list[str]) -> list[Match]:
    matches = [Match(*row) for row in await db.fetch(_SEARCH, text, ids, record_id(text), processors)]
    # A reference on a transaction leads to its payment or payout, whose page shows it among the rest.
    referred = {match.id: match for match in matches if match.section == "transactions" and match.id != text}
    for id, section, owner in await db.fetch(_OWNERS, list(map(int, referred))):
        referred[id].section, referred[id].id = section, owner
    return list({(match.section, match.id): match for match in reversed(matches)}.values())[::-1]


ROUTES = [search]
