"""Reads camt.053 statements, one entry at a time.

Elements are found by local name and the schema is not enforced, because banks' files often break it.
"""

import io
import re
from datetime import date, timedelta
from decimal import Decimal
from functools import lru_cache

from lxml import etree

from holds.ledger.money import EXPONENTS

from . import values
from .errors import FileError, at, quoted
from .options import ReadOptions
from .records import Contents, Entry, EntryKind, Statement
from .xml_kind import check_is_camt053

# The text below an element, by path. An amount's currency is under its path plus "@Ccy".
Fields = dict[str, str]

_AMOUNT = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)")
_TRUE = {"true", "1"}
_KINDS: dict[str, EntryKind] = {
    "RRTN": "return",
    "ARET": "return",
    "CHRG": "fee",
    "FEES": "fee",
    "COMM": "fee",
    "INTR": "interest",
}
_CODE_PATHS = ("BkTxCd/Domn/Cd", "BkTxCd/Domn/Fmly/Cd", "BkTxCd/Domn/Fmly/SubFmlyCd")
_DETAIL_AMOUNT_PATHS = ("Amt", "AmtDtls/TxAmt/Amt", "AmtDtls/CntrValAmt/Amt", "AmtDtls/InstdAmt/Amt")
_TEXT_PATHS = ("RmtInf/Ustrd", "RmtInf/Strd/AddtlRmtInf", "AddtlTxInf", "RtrInf/AddtlInf")


def read(data: bytes, options: ReadOptions) -> Contents:
    reader = _Reader(options)
    handlers = {
        "GrpHdr": reader.end_header,
        "Acct": reader.end_account,
        "Bal": reader.end_balance,
        "TxDtls": reader.end_detail,
        "NtryDtls": reader.end_batch,
        "Ntry": reader.end_entry,
        "Stmt": reader.end_statement,
    }
    data = data.lstrip()  # XML allows nothing before its declaration, but pasted files have blank lines.
    try:
        check_is_camt053(data)
        for _, element in etree.iterparse(
            io.BytesIO(data),
            tag=[f"{{*}}{name}" for name in handlers],
            resolve_entities=False,
            remove_blank_text=True,
            remove_comments=True,
            remove_pis=True,
        ):
            name = _path("", element.tag)
            fields: Fields = {}
            _flatten(element, "", fields)
            with at(f"{name} at line {element.sourceline}"):
                handlers[name](fields)
            element.clear()
    except etree.XMLSyntaxError as error:
        raise FileError(f"the XML is damaged or cut short: {error.msg}") from error
    if not reader.statements:
        raise FileError("the camt.053 file holds no statement (Stmt)")
    return Contents(format="camt053", statements=tuple(reader.statements), warnings=tuple(reader.warnings))


@lru_cache(maxsize=4096)
def _path(parent: str, tag: str) -> str:
    name = tag.rpartition("}")[2]
    return f"{parent}/{name}" if parent else name


def _flatten(element: etree._Element, parent: str, fields: Fields) -> None:
    """Collects the text below an element. An element that repeats gives one line each time."""
    for child in element:
        path = _path(parent, child.tag)
        if len(child):
            _flatten(child, path, fields)
        elif (text := child.text) and (text := text.strip()):
            text = text.replace("\n", " ")
            fields[path] = f"{fields[path]}\n{text}" if path in fields else text
            if path.endswith("Amt"):
                fields[path + "@Ccy"] = child.get("Ccy", "").strip().upper()


class _Reader:
    """Gathers each element as it ends, so that the inner ones are ready when the outer one needs them."""

    def __init__(self, options: ReadOptions) -> None:
        self.options = options
        self.header: Fields = {}
        self.account: Fields = {}
        self.balances: list[tuple[str, int, Fields]] = []
        self.batch_details: list[Fields] = []
        self.details: list[Fields] = []
        self.entries: list[Entry] = []
        self.statements: list[Statement] = []
        self.warnings: dict[str, None] = {}  # An ordered set.

    def end_header(self, header: Fields) -> None:
        self.header = header

    def end_account(self, account: Fields) -> None:
        self.account = self.account or {f"Acct/{path}": text for path, text in account.items()}

    def _fill_currency(self, fields: Fields) -> None:
        """An amount that names no currency is in the account's. XXX is the code for none."""
        for path in ("Amt@Ccy", "AmtDtls/TxAmt/Amt@Ccy"):
            if fields.get(path) in ("", "XXX"):
                own = self.account.get("Acct/Ccy", "").upper()
                fields[path] = values.currency_code(own if own in EXPONENTS else self.options.currency)

    def end_balance(self, balance: Fields) -> None:
        code = (_first(balance, "Tp/CdOrPrtry/Cd", "Tp/CdOrPrtry/Prtry", "Tp/Cd") or "").upper()
        if code in ("OPBD", "PRCD", "CLBD", "ITBD"):
            self._fill_currency(balance)
            self.balances.append((code, _signed(balance, "Amt", balance.get("CdtDbtInd")), balance))

    def end_detail(self, detail: Fields) -> None:
        self.batch_details.append(detail)

    def end_batch(self, batch: Fields) -> None:
        if not self.batch_details and batch:
            # A batch that lists no payments stands as one detail for all of them.
            names = {"Btch/TtlAmt": "Amt", "Btch/TtlAmt@Ccy": "Amt@Ccy", "Btch/CdtDbtInd": "CdtDbtInd"}
            self.batch_details.append({new: batch[old] for old, new in names.items() if old in batch})
        for detail in self.batch_details:
            for name in ("PmtInfId", "MsgId"):
                if batch_reference := values.reference(batch.get(f"Btch/{name}")):
                    detail[f"Refs/{name}"] = batch_reference
        self.details += self.batch_details
        self.batch_details = []

    def end_entry(self, entry: Fields) -> None:
        details, self.details, self.batch_details = self.details + self.batch_details, [], []
        status = (_first(entry, "Sts", "Sts/Cd", "Sts/Prtry") or "BOOK").upper()
        if status != "BOOK":
            self.warnings[f"entries with status {quoted(status)} are not booked and were left out"] = None
            return
        if "CdtDbtInd" not in entry:
            raise ValueError("CdtDbtInd is missing, so the entry could be money in or out")
        for fields in (entry, *details):
            self._fill_currency(fields)
        amount = _signed(entry, "Amt", entry["CdtDbtInd"])
        if len(details) <= 1:
            self.entries.append(self._entry(entry, details[0] if details else {}, amount))
        elif not _is_bare_batch(details, amount) and (amounts := _split(entry, details, amount)):
            parts = tuple(self._entry(entry, *part) for part in zip(details, amounts, strict=True))
            self.entries.append(self._entry(entry, _in_common(details), amount, parts=parts))
        else:
            ids = filter(None, (values.reference(detail.get("Refs/EndToEndId")) for detail in details))
            self.entries.append(self._entry(entry, _in_common(details), amount, covered_ids=tuple(ids)))

    def _entry(
        self,
        entry: Fields,
        detail: Fields,
        amount: int,
        parts: tuple[Entry, ...] = (),
        covered_ids: tuple[str, ...] = (),
    ) -> Entry:
        kind = _kind(entry, detail)
        text = " ".join(filter(None, [*map(detail.get, _TEXT_PATHS), entry.get("AddtlNtryInf")]))
        text = values.free_text(text)
        # A return keeps the roles of the payment that it undoes.
        party = "RltdPties/Cdtr" if (amount < 0) != (kind == "return") else "RltdPties/Dbtr"
        return Entry(
            amount=amount,
            currency=entry["Amt@Ccy"],
            booked_on=self._day(_first(entry, "BookgDt/Dt", "BookgDt/DtTm")),
            value_on=self._day(_first(entry, "ValDt/Dt", "ValDt/DtTm")),
            kind=kind,
            code=_code(detail) or _code(entry) or entry.get("BkTxCd/Prtry/Cd"),
            return_reason=_first(detail, "RtrInf/Rsn/Cd", "RtrInf/Rsn/Prtry"),
            uetr=values.uetr(detail.get("Refs/UETR")),
            end_to_end_id=values.reference(detail.get("Refs/EndToEndId"))
            or values.packed_end_to_end_id(text),
            instruction_id=values.reference(detail.get("Refs/InstrId")),
            batch_id=values.reference(detail.get("Refs/PmtInfId")) or values.packed_batch_id(text),
            message_id=values.reference(detail.get("Refs/MsgId")),
            reference=values.reference(detail.get("RmtInf/Strd/CdtrRefInf/Ref")),
            bank_reference=values.reference(
                detail.get("Refs/AcctSvcrRef") or _first(entry, "AcctSvcrRef", "NtryRef")
            ),
            counterparty=_first(detail, f"{party}/Nm", f"{party}/Pty/Nm"),
            counterparty_account=_account(detail, f"{party}Acct"),
            text=text,
            parts=parts,
            covered_ids=covered_ids,
        )

    def end_statement(self, statement: Fields) -> None:
        statement_id = statement.get("Id") or self.options.statement_id
        if not statement_id:
            raise ValueError("the statement has no Id; set the option statement_id")
        currency = self._currency()
        page = _whole_number(statement.get("StmtPgntn/PgNb") or self.header.get("MsgPgntn/PgNb")) or 1
        last_mark = statement.get("StmtPgntn/LastPgInd") or self.header.get("MsgPgntn/LastPgInd", "true")
        is_last_page = last_mark.lower() in _TRUE

        def balances(code: str) -> list[tuple[int, date | None]]:
            return [
                (amount, self._day(_first(fields, "Dt/Dt", "Dt/DtTm")))
                for found, amount, fields in self.balances
                if found == code and fields["Amt@Ccy"] == currency
            ]

        # Between pages, an interim balance stands in for the opening or the closing one.
        interim = balances("ITBD")
        openings = balances("OPBD") or balances("PRCD") or ([interim.pop(0)] if page > 1 and interim else [])
        closings = balances("CLBD") or ([] if is_last_page else interim)
        opening, opened_on = openings[0] if openings else (None, None)
        closing, closed_on = closings[-1] if closings else (None, None)
        days = [day for day in (closed_on, *(entry.booked_on for entry in self.entries)) if day]
        # Banks date an opening balance on the first day or on the one before it.
        first_days = [*days, opened_on + timedelta(days=1)] if days and opened_on else days
        currencies = {entry.currency for entry in self.entries} | {f["Amt@Ccy"] for *_, f in self.balances}
        for other in sorted(currencies - {currency}):
            warning = f"statement {quoted(statement_id)} is in {currency}; its {other} amounts are not added"
            self.warnings[warning] = None
        self.statements.append(
            Statement(
                account=_account(self.account, "Acct") or values.account_number(self.options.account),
                id=statement_id,
                currency=currency,
                starts_on=self._day(statement.get("FrToDt/FrDtTm")) or min(first_days, default=None),
                ends_on=self._day(statement.get("FrToDt/ToDtTm")) or max(days, default=None),
                opening=opening,
                closing=closing,
                entries=tuple(self.entries),
                sequence=_whole_number(_first(statement, "ElctrncSeqNb", "LglSeqNb")),
                page=page,
                is_last_page=is_last_page,
            )
        )
        self.account, self.balances, self.entries = {}, [], []

    def _currency(self) -> str:
        found = [
            self.account.get("Acct/Ccy", "").upper(),  # XXX on an account of several currencies.
            *(fields["Amt@Ccy"] for *_, fields in self.balances),
            *(entry.currency for entry in self.entries[:1]),
        ]
        return values.currency_code(
            next((code for code in found if code in EXPONENTS), self.options.currency)
        )

    def _day(self, text: str | None) -> date | None:
        """The day as the bank wrote it, whatever the zone. No sum depends on it, so a bad one only warns."""
        if not text:
            return None
        try:
            if (day := date.fromisoformat(text[:10])).year in values.YEARS:
                return day
        except ValueError:
            pass
        self.warnings[f"{quoted(text)} is not a date and was left out"] = None
        return None


def _first(fields: Fields, *paths: str) -> str | None:
    for path in paths:
        if path in fields:
            return fields[path]
    return None


def _whole_number(text: str | None) -> int | None:
    return int(text) if text and text.isdecimal() and len(text) <= 18 else None


def _account(fields: Fields, path: str) -> str | None:
    return values.account_number(_first(fields, f"{path}/Id/IBAN", f"{path}/Id/Othr/Id"))


def _minor(text: str, currency: str) -> int:
    if not _AMOUNT.fullmatch(text):
        raise ValueError(f"the amount {quoted(text)} is not a plain decimal number")
    return values.minor_units(Decimal(text), values.currency_code(currency))


def _signed(fields: Fields, path: str, direction: str | None) -> int:
    """An amount with its sign. A reversal needs no flip: its direction is already that of the cash."""
    amount = _minor(fields.get(path, ""), fields.get(path + "@Ccy", ""))
    match direction and direction.upper():
        case "DBIT":
            return -abs(amount)
        case "CRDT" if amount < 0:
            raise ValueError("a negative amount is marked as a credit")
        case "CRDT" | None:
            return amount
    raise ValueError(f"CdtDbtInd is {quoted(direction or '')}, not CRDT or DBIT")


def _is_bare_batch(details: list[Fields], total: int) -> bool:
    """Whether this is one debit for a payment file, whose payments have no ids to be matched by."""
    if total > 0 or not any(_first(detail, "Refs/PmtInfId", "Refs/MsgId") for detail in details):
        return False
    paths = "Refs/UETR", "Refs/EndToEndId", "RmtInf/Ustrd", "RmtInf/Strd/CdtrRefInf/Ref", "AddtlTxInf"
    return not any(values.reference(detail.get(path)) for detail in details for path in paths)


def _split(entry: Fields, details: list[Fields], total: int) -> list[int] | None:
    """The amount of each detail, if together they make exactly the entry's."""
    amounts = []
    for detail in details:
        paths = (path for path in _DETAIL_AMOUNT_PATHS if detail.get(path + "@Ccy") == entry["Amt@Ccy"])
        try:
            amounts.append(_signed(detail, next(paths), detail.get("CdtDbtInd", entry["CdtDbtInd"])))
        except (StopIteration, ValueError):
            return None
    return amounts if sum(amounts) == total else None


def _in_common(details: list[Fields]) -> Fields:
    """What all the details agree on, and so holds for the entry that covers them."""
    return {
        path: text for path, text in details[0].items() if all(other.get(path) == text for other in details)
    }


def _code(fields: Fields) -> str | None:
    return "/".join(filter(None, map(fields.get, _CODE_PATHS))) or None


def _kind(entry: Fields, detail: Fields) -> EntryKind:
    if entry.get("RvslInd", "").lower() in _TRUE or any(path.startswith("RtrInf") for path in detail):
        return "return"
    # The entry comes first: the details of a fee carry the codes of the payments that it was for.
    for fields in (entry, detail):
        if kind := _KINDS.get(fields.get("BkTxCd/Domn/Fmly/SubFmlyCd", "").upper()):
            return kind
    return "payment"
