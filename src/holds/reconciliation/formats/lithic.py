"""Reads Lithic's settlement details and daily summaries."""

from datetime import date

from msgspec import Struct

from . import values
from .errors import at
from .json_pages import Minor, Pages, convert
from .records import Contents, Report, ReportRow


class _Amounts(Struct, kw_only=True):
    transactions_gross_amount: Minor
    interchange_gross_amount: Minor
    disputes_gross_amount: Minor
    other_fees_gross_amount: Minor
    currency: str | None = None
    network: str | None = None
    institution: str | None = None


class _Detail(_Amounts, kw_only=True):
    token: str
    type: str
    report_date: date
    transaction_token: str | None = None
    event_tokens: tuple[str, ...] | None = None


class _Total(_Amounts, kw_only=True):
    settled_net_amount: Minor | None = None


class _Summary(Struct):
    report_date: date
    details: list[_Total]
    currency: str | None = None
    is_complete: bool = True


def read(pages: Pages) -> Contents:
    rows, totals, is_complete = [], [], not pages.has_more
    for number, record in enumerate(pages.records, start=1):
        with at(f"record {number}"):
            if "details" in record:
                summary = convert(record, _Summary)
                totals += [_total(summary, total) for total in summary.details]
                is_complete &= summary.is_complete
            else:
                rows.append(_row(convert(record, _Detail)))
    report = Report(processor="lithic", rows=tuple(rows), totals=tuple(totals), is_complete=is_complete)
    return Contents(format="lithic", report=report)


def _row(detail: _Detail) -> ReportRow:
    gross = detail.transactions_gross_amount + detail.disputes_gross_amount
    kind = values.row_kind(detail.type, gross)
    return ReportRow(
        id=detail.token,
        kind=kind,
        type=detail.type,
        report_date=detail.report_date,
        currency=values.currency_code(detail.currency),
        gross=gross,
        interchange=detail.interchange_gross_amount,
        fees=detail.other_fees_gross_amount,
        transaction_id=detail.transaction_token,
        payment_id=None if kind == "dispute" else detail.transaction_token,  # There it names the dispute.
        event_ids=detail.event_tokens or (),
        network=detail.network and detail.network.lower(),
    )


def _total(summary: _Summary, total: _Total) -> ReportRow:
    currency = values.currency_code(total.currency or summary.currency)
    row = ReportRow(
        id=f"{summary.report_date}:{total.network}:{total.institution}:{currency}",
        kind="other",
        type="summary",
        report_date=summary.report_date,
        currency=currency,
        gross=total.transactions_gross_amount + total.disputes_gross_amount,
        interchange=total.interchange_gross_amount,
        fees=total.other_fees_gross_amount,
        network=total.network and total.network.lower(),
    )
    if total.settled_net_amount not in (None, row.net):
        raise ValueError(f"the amounts add up to {row.net}, not to the net of {total.settled_net_amount}")
    return row
