"""Reads Adyen's balance platform accounting report."""

from . import values
from .errors import FileError
from .options import ReadOptions
from .records import Contents, Report, ReportRow
from .report_table import drop_notes, report_dates
from .table import Layout, from_csv, simplify

# Every change of status is a row that repeats Amount. Only Balance (PC) is money that moved.
LAYOUT = Layout(
    headings={
        "payment_id": "Transfer Id",
        "transaction_id": "Transaction Id",
        "category": "Category",
        "status": "Status",
        "type": "Type",
        "date": "Booking Date",
        "currency": "Payment Currency, Currency",
        "amount": "Balance (PC), Balance (Payment Currency)",
    },
    required=("payment_id", "transaction_id", "category", "amount"),
)
# The accounting report is known by these even if it lacks a column, so it is never taken for a bank's.
SIGNATURE = Layout(LAYOUT.headings, required=("payment_id", "category"))


def read(text: str, options: ReadOptions) -> Contents:
    table = from_csv(text, LAYOUT, options)
    warnings = drop_notes(table)
    rows, other_count = [], 0
    for row, (currency, (amount,)), day in zip(
        table.rows, table.money("amount"), report_dates(table), strict=True
    ):
        if not amount:
            continue
        category, type_ = simplify(table.text(row, "category")), table.text(row, "type")
        transaction_id = table.text(row, "transaction_id")
        if not (category and transaction_id):
            raise FileError(f"{row.place}: money moved, but the Category or the Transaction Id is empty")
        if category != "issuedcard":
            other_count += 1
            continue
        gross, fees = (0, -amount) if simplify(type_) == "fee" else (-amount, 0)
        rows.append(
            ReportRow(
                id=transaction_id,
                kind=values.row_kind(f"{type_} {table.text(row, 'status')}", gross),
                type=type_,
                report_date=day,
                currency=currency,
                gross=gross,
                fees=fees,
                transaction_id=transaction_id,
                payment_id=table.text(row, "payment_id") or None,
            )
        )
    if other_count:
        warnings += (f"rows outside the category issuedCard were left out: {other_count}",)
    return Contents(format="adyen", report=Report(processor="adyen", rows=tuple(rows)), warnings=warnings)
