"""Finds what lines stand for. Only an id makes a match, and then the amount has to agree as well."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from holds.db.connections import Connection
from holds.ledger.money import to_major
from holds.reconciliation import candidates
from holds.reconciliation.candidates import EXPECTED, OWED, Expected, Owed
from holds.reconciliation.formats import Entry, ReportRow
from holds.reconciliation.lines import Line, Match
from holds.settlement.payouts import Payout, find_payouts

TEXT_WORDS_MAX = 8

_PAYOUT_ID = re.compile(r"(?<![0-9a-f])[0-9a-f]{32}(?![0-9a-f])")
# Banks break a transfer's text into lines wherever one is full, even inside the id.
_BROKEN_PAYOUT_ID = re.compile(r"payout((?: ?[0-9a-f]){32})")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# A word of the text could be a reference if it is long enough, and has a digit.
_WORD = re.compile(r"(?<![\w.:-])(?=[\w.:-]*\d)\w[\w.:-]{4,}\w")
_BY_RULE = {"fee": ("bank_fee", "bank_fees"), "interest": ("bank_interest", "interest")}

_BY_REFERENCE = EXPECTED.format(
    key="key",
    source="""unnest($1::text[]) key, LATERAL (
        SELECT id, type, occurred_at FROM ledger_transaction WHERE uetr = key UNION ALL
        SELECT id, type, occurred_at FROM ledger_transaction WHERE end_to_end_id = key UNION ALL
        SELECT id, type, occurred_at FROM ledger_transaction WHERE external_ref = key OFFSET 0
    ) t""",
)
_BY_HOLD = EXPECTED.format(
    key="key",
    source="""unnest($1::text[]) key, LATERAL (
        SELECT t.id, t.type, t.occurred_at FROM reservation r JOIN ledger_transaction t ON t.id = r.id
        WHERE r.hold_id = coalesce((SELECT hold_id FROM hold_alias WHERE alias = key), key)
        ORDER BY r.sequence
    ) t""",
)
_FILES = "SELECT message_id, bank_account_id, id FROM payout_file WHERE message_id = ANY ($1)"
_IN_FILE = "p.paid_by IS NULL AND NOT p.rejected AND p.bank_account_id = $1 AND p.file_id = $2"


class Matcher:
    """Matches one slice of lines. It remembers what it has given out, so nothing is matched twice."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[Entry, list[str]]] = {}  # By line, with the payout ids in it.
        self._rows: dict[int, ReportRow] = {}
        self._payouts: dict[str, Payout] = {}  # By the digits of the UETR.
        self._files: dict[str, list[Payout]] = {}
        self._by_reference: dict[str, list[Expected]] = defaultdict(list)
        self._by_hold: dict[str, list[Expected]] = defaultdict(list)
        self._owed: dict[str, Owed] = {}
        self._claimed: set[str] = set()

    async def load(self, connection: Connection, lines: list[Line]) -> None:
        for line in lines:
            if line.statement_id:
                entry = line.entry
                self._entries[line.id] = entry, _payout_ids(entry)
            else:
                self._rows[line.id] = line.row
        if ids := {id for _, ids in self._entries.values() for id in ids}:
            self._keep(await find_payouts(connection, "p.uetr = ANY ($1)", list(ids)))
        others = [entry for entry, ids in self._entries.values() if not self._is_one_payout(entry, ids)]
        await self._load_references(connection, {each for entry in others for each in _references(entry)})
        found = self._files.keys() | self._owed.keys() | self._by_reference.keys()
        unknown = [entry for entry in others if found.isdisjoint(_references(entry))]
        await self._load_references(connection, {each for entry in unknown for each in _recased(entry)})

        ids = {id for row in self._rows.values() for id in _row_ids(row)}
        await _load_expected(connection, _BY_REFERENCE, ids, self._by_reference)
        holds = {id for line in lines if line.id in self._rows for id in _hold_ids(line, self._rows[line.id])}
        await _load_expected(connection, _BY_HOLD, holds, self._by_hold)

    async def _load_references(self, connection: Connection, references: set[str]) -> None:
        if not references:
            return
        for name, payouts in (await payouts_in_files(connection, list(references))).items():
            self._files[name] = self._keep(payouts)
        rows = await connection.fetch(OWED + "AND reference = ANY ($1)", list(references))
        self._owed |= {row[0]: Owed(*row) for row in rows}
        await _load_expected(connection, _BY_REFERENCE, references, self._by_reference)

    def _is_one_payout(self, entry: Entry, ids: list[str]) -> bool:
        return any(self._payouts[id].amount == abs(entry.amount) for id in ids if id in self._payouts)

    def _keep(self, payouts: list[Payout]) -> list[Payout]:
        return [self._payouts.setdefault(payout.uetr.hex, payout) for payout in payouts]

    def match(self, line: Line) -> Match | str:
        """The line's match, which the caller must book, or why there is none."""
        if not line.amount:
            return Match("report_matched", "nothing: it moves no money", [])
        why = None
        for option in self._entry_options(line) if line.statement_id else self._row_options(line):
            if isinstance(option, str):
                why = why or option
            elif option.amount != line.amount:
                expected = to_major(option.amount, line.currency)
                why = why or f"It names {option.target}, which is for {expected} {line.currency}."
            else:
                self._claimed.update(option.claims)
                return option
        return why or "Nothing that the ledger is waiting for has any of its ids."

    def _entry_options(self, line: Line) -> Iterator[Match | str]:
        entry, ids = self._entries[line.id]
        payouts = [self._payouts[id] for id in ids if id in self._payouts]
        if len(payouts) > 1 and line.amount < 0:
            yield candidates.of_batch(line, f"{len(payouts)} payouts", payouts)
        if payouts:
            yield candidates.of_payout(line, payouts[0])
        # A debit for a whole file may list only some of its payouts.
        if not self._is_one_payout(entry, ids):
            for reference in _references(entry) + _recased(entry):
                if reference in self._files:
                    yield candidates.of_batch(line, f"file {reference}", self._files[reference])
                elif reference in self._owed and self._owed[reference].claim not in self._claimed:
                    yield candidates.of_processor_day(line, self._owed[reference])
                for leg in self._unclaimed(line, self._by_reference, [reference]):
                    yield candidates.of_transactions(line, [leg])
        if entry.kind in _BY_RULE:
            type, account = _BY_RULE[entry.kind]
            name = f"system:{account}:{line.currency}"
            yield Match(type, f"account {name}", [(name, line.amount)])

    def _row_options(self, line: Line) -> Iterator[Match | str]:
        row = self._rows[line.id]
        named = list(self._unclaimed(line, self._by_reference, _row_ids(row)))
        for legs in (named, list(self._unclaimed(line, self._by_hold, _hold_ids(line, row)))):
            yield from (candidates.of_transactions(line, [leg]) for leg in legs)
            if len(legs) > 1:  # One row can cover several clearings.
                yield candidates.of_transactions(line, legs)

    def _unclaimed(
        self, line: Line, found: dict[str, list[Expected]], keys: Iterable[str]
    ) -> Iterator[Expected]:
        seen = set()
        for key in keys:
            for leg in found.get(key, ()):
                id = str(leg.transaction_id)
                if leg.account in line.stand_ins and id not in self._claimed and id not in seen:
                    seen.add(id)
                    yield leg


async def _load_expected(
    connection: Connection, query: str, keys: set[str], found: dict[str, list[Expected]]
) -> None:
    for record in await connection.fetch(query, list(keys)) if keys else ():
        found[record[0]].append(Expected(*record))


async def payouts_in_files(connection: Connection, names: list[str]) -> dict[str, list[Payout]]:
    """For each of the names that is a payment file's message id, its payouts that are in transit."""
    files = await connection.fetch(_FILES, names)
    return {name: await find_payouts(connection, _IN_FILE, *ids) for name, *ids in files}


def _payout_ids(entry: Entry) -> list[str]:
    """What could be a payout's id, the most reliable first."""
    fields = entry.uetr, entry.end_to_end_id, *entry.covered_ids, entry.instruction_id, entry.reference
    ids = _PAYOUT_ID.findall(" ".join(filter(None, fields)).replace("-", "").lower())
    text = entry.text.lower()
    ids += _PAYOUT_ID.findall(text)
    ids += [re.sub("[ -]", "", id) for id in _BROKEN_PAYOUT_ID.findall(text) + _UUID.findall(text)]
    return list(dict.fromkeys(ids))


def _references(entry: Entry) -> list[str]:
    """What could be the id of a transaction, a payment file or a processor's day, the most reliable first."""
    fields = entry.uetr, entry.end_to_end_id, entry.reference, entry.batch_id, entry.message_id
    words = _WORD.findall(entry.text)[:TEXT_WORDS_MAX]
    return list(dict.fromkeys(each for each in (*fields, entry.instruction_id, entry.text, *words) if each))


def _recased(entry: Entry) -> list[str]:
    """Payers type a reference in either letter case, and many banks turn it into capitals."""
    return [other for each in _references(entry) for other in (each.upper(), each.lower()) if other != each]


def _row_ids(row: ReportRow) -> list[str]:
    return [id for id in (*row.event_ids, row.transaction_id) if id]


def _hold_ids(line: Line, row: ReportRow) -> list[str]:
    """A hold goes by the processor's id with its name in front or, if it came through the API, without."""
    processor = line.account.split(":")[1]
    return [name for id in (row.transaction_id, row.payment_id) if id for name in (f"{processor}:{id}", id)]
