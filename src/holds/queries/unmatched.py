"""Captures that still lack an authorisation, each with the holds that it is likely to belong to."""

from collections import defaultdict
from heapq import nlargest

from msgspec import Struct

from holds.cards.matching import likeness, weight
from holds.db.connections import Connection
from holds.outcomes import HoldView
from holds.queries.exceptions import RESOLUTION
from holds.queries.holds import read_holds
from holds.queries.paging import Page, Window, fetch_page

SUGGESTIONS_MAX = 5
CANDIDATES_MAX = 1_000  # Of an account's open holds, the newest.

_UNMATCHED = f"""
SELECT d.id, x.hold_id, x.account_id FROM disputable d JOIN exception x ON x.id = d.id
WHERE d.ground = 'no_authorization' AND {RESOLUTION} IS NULL
  AND x.id = (SELECT min(id) FROM exception WHERE hold_id = x.hold_id AND dispute = 'no_authorization')
  AND ($1::text IS NULL OR x.account_id = (SELECT id FROM ledger_account WHERE name = $1))
  AND ($2::text IS NULL OR x.hold_id = $2)
"""
_OPEN = """
SELECT (SELECT hold_id FROM reservation WHERE id = o.id) FROM unnest($1::bigint[]) account (id),
LATERAL (SELECT id FROM open_hold WHERE account_id = account.id ORDER BY id DESC LIMIT $2) o
"""


class Suggestion(Struct):
    hold: HoldView
    because: list[str]


class UnmatchedCapture(Struct):
    id: str
    capture: HoldView
    suggestions: list[Suggestion]  # The likeliest first.


async def list_unmatched(
    connection: Connection, window: Window, account: str | None = None, id: str | None = None
) -> Page[UnmatchedCapture]:
    rows, cursor = await fetch_page(connection, window, _UNMATCHED, account, id)
    captures = await read_holds(connection, (row["hold_id"] for row in rows))
    open_ids = await connection.fetch(_OPEN, list({row["account_id"] for row in rows}), CANDIDATES_MAX)
    candidates = defaultdict(list)
    for stored in (await read_holds(connection, (row[0] for row in open_ids))).values():
        if (hold := stored.view()).held:
            candidates[hold.account].append(hold)
    views = (captures[row["hold_id"]].view() for row in rows)
    return Page(
        [UnmatchedCapture(each.id, each, _suggest(each, candidates[each.account])) for each in views], cursor
    )


def _suggest(capture: HoldView, holds: list[HoldView]) -> list[Suggestion]:
    likely = (Suggestion(hold, signs) for hold in holds if (signs := likeness(capture, hold)))
    # Of equals, the oldest hold is the one whose capture is due.
    return nlargest(
        SUGGESTIONS_MAX, likely, lambda each: (weight(each.because), -each.hold.created_at.timestamp())
    )
