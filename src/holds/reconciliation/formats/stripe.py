"""Reads Stripe Issuing's transactions and settlements."""

from datetime import UTC, date, datetime
from typing import Annotated, Any

from msgspec import Meta, Struct

from . import values
from .errors import at
from .json_pages import Minor, Pages, convert
from .records import Contents, Report, ReportRow

UnixTime = Annotated[int, Meta(ge=0, lt=2**33)]

_OLD_NAMES = {
    "transaction_volume": "transaction_amount",
    "interchange_fees": "interchange_fees_amount",
    "network_fees": "network_fees_amount",
    "net_total": "net_total_amount",
}


class _Reference(Struct):
    id: str


class _NetworkData(Struct):
    processing_date: date | None = None


class _Transaction(Struct):
    id: str
    type: str
    amount: Minor
    currency: str
    created: UnixTime
    authorization: str | _Reference | None = None
    network_data: _NetworkData | None = None


class _Settlement(Struct):
    id: str
    currency: str
    clearing_date: UnixTime
    transaction_amount: Minor
    interchange_fees_amount: Minor
    network_fees_amount: Minor
    net_total_amount: Minor
    network: str | None = None


def read(pages: Pages) -> Contents:
    rows, totals = [], []
    for number, record in enumerate(pages.records, start=1):
        with at(f"record {number}"):
            match record.get("object"):
                case "issuing.transaction":
                    rows.append(_row(convert(record, _Transaction)))
                case "issuing.settlement":
                    totals.append(_total(record))
                case _:
                    raise ValueError("only issuing.transaction and issuing.settlement objects are reports")
    is_pending = any(record.get("status") == "pending" for record in pages.records)
    report = Report(
        processor="stripe",
        rows=tuple(rows),
        totals=tuple(totals),
        is_complete=not (pages.has_more or is_pending),
        is_test=any(record.get("livemode") is False for record in pages.records),
    )
    return Contents(format="stripe", report=report)


def _day(time: int) -> date:
    return datetime.fromtimestamp(time, UTC).date()


def _row(transaction: _Transaction) -> ReportRow:
    authorization, network_data = transaction.authorization, transaction.network_data
    return ReportRow(
        id=transaction.id,
        kind="refund" if transaction.type == "refund" else "purchase",
        type=transaction.type,
        report_date=(network_data.processing_date if network_data else None) or _day(transaction.created),
        currency=values.currency_code(transaction.currency),
        gross=-transaction.amount,
        transaction_id=transaction.id,
        payment_id=authorization.id if isinstance(authorization, _Reference) else authorization,
    )


def _total(record: dict[str, Any]) -> ReportRow:
    settlement = convert({_OLD_NAMES.get(name, name): value for name, value in record.items()}, _Settlement)
    # Stripe describes network fees as owed, yet its example subtracts them. The net shows which it is.
    fees = settlement.net_total_amount - settlement.transaction_amount + settlement.interchange_fees_amount
    if abs(fees) != abs(settlement.network_fees_amount):
        raise ValueError("the transactions, interchange and network fees do not add up to the net total")
    return ReportRow(
        id=settlement.id,
        kind="other",
        type="settlement",
        report_date=_day(settlement.clearing_date),
        currency=values.currency_code(settlement.currency),
        gross=settlement.transaction_amount,
        interchange=-settlement.interchange_fees_amount,
        fees=fees,
        network=settlement.network,
    )
