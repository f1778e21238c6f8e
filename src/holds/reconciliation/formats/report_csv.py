"""Reads any other processor's report from a table, by a mapping of its columns."""

import re
from collections import Counter

from . import values
from .errors import FileError
from .options import ReadOptions
from .records import Contents, Report, ReportRow
from .report_table import drop_notes, purchase_sign, report_dates
from .table import Layout, from_csv

LAYOUT = Layout(
    headings={
        "id": "id, row id",
        "transaction_id": "transaction id",
        "payment_id": "payment id, authorization id, authorisation id",
        "type": "type, transaction type",
        "date": "report date, settlement date, date",
        "network": "network",
        "currency": "currency",
        "amount": "gross, gross amount, amount",
        "interchange": "interchange",
        "fees": "fees, fee",
        "net": "net, net amount",
    },
    required=("id|transaction_id", "amount"),
)


def read(text: str, options: ReadOptions) -> Contents:
    if not options.processor:
        raise FileError("set the option processor to say whose report this is")
    table = from_csv(text, LAYOUT, options)
    warnings = drop_notes(table)
    sign = purchase_sign(options)
    money = table.money("amount", "interchange", "fees", "net")
    if (
        not options.units
        and table.rows
        and all(table.text(row, "amount").strip("+-").isdecimal() for row in table.rows)
    ):
        raise FileError(
            f"{table.rows[0].place}: every amount is a whole number; set the option units=minor "
            "if they count cents, or units=major"
        )
    rows = []
    seen: Counter[str] = Counter()
    for line, (currency, (*figures, net)), day in zip(table.rows, money, report_dates(table), strict=True):
        row_id, transaction_id = table.id(line, "id"), table.id(line, "transaction_id")
        if not (row_id or transaction_id):
            raise FileError(f"{line.place}: the id is empty")
        is_fee = any(figures) and re.search("fee|interchange", table.text(line, "type").lower())
        if figures[0] is None and not is_fee:
            raise FileError(f"{line.place}: the amount is empty; if the row has only fees, write 0")
        gross, interchange, fees = (sign * (figure or 0) for figure in figures)
        if net is not None and sign * net != gross + interchange + fees:
            raise FileError(f"{line.place}: the amount, interchange and fees do not add up to the net")
        key = f"{day}:{transaction_id}"
        seen[key] += 1
        rows.append(
            ReportRow(
                id=row_id or f"{key}:{seen[key]}",
                kind=values.row_kind(table.text(line, "type"), gross),
                type=table.text(line, "type"),
                report_date=day,
                currency=currency,
                gross=gross,
                interchange=interchange,
                fees=fees,
                transaction_id=(transaction_id or None) if "transaction_id" in table.columns else row_id,
                payment_id=table.id(line, "payment_id") or None,
                network=table.text(line, "network").lower() or None,
            )
        )
    report = Report(processor=options.processor.lower(), rows=tuple(rows))
    return Contents(format="report-csv", report=report, warnings=warnings)
