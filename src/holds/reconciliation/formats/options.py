"""What a file does not say about itself."""

from datetime import date
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

Format = Literal["camt053", "bank-csv", "stripe", "lithic", "adyen", "marqeta", "report-csv"]


class ReadOptions(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """Every option is one word or one line of text, so it fits a flag or a query parameter."""

    format: Annotated[Format | None, Meta(description="The file's format, if it is not recognised.")] = None
    account: Annotated[str | None, Meta(description="The bank account's id or IBAN, if not in the file.")] = (
        None
    )
    currency: Annotated[str | None, Meta(description="The currency, if the file has none.")] = None
    statement_id: Annotated[str | None, Meta(description="The statement's id, if the file has none.")] = None
    processor: Annotated[str | None, Meta(description="Whose report a report-csv file is.")] = None
    report_date: Annotated[date | None, Meta(description="The day of report rows that have none.")] = None
    encoding: Annotated[str, Meta(description="The encoding of CSV or JSON, such as cp1252.")] = "utf-8"
    columns: Annotated[str, Meta(description="Which column holds what: date=Posted,amount=Sum.")] = ""
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, Meta(description="How to read a date like 03/04/2024.")
    ] = None
    decimal_mark: Annotated[
        Literal["point", "comma"] | None, Meta(description="How to read an amount like 1,234.")
    ] = None
    debit_sign: Annotated[
        Literal["negative", "positive"] | None, Meta(description="The sign of money out, or of a purchase.")
    ] = None
    units: Annotated[
        Literal["major", "minor"] | None, Meta(description="Whether 1250 in a table is 1250.00 or 12.50.")
    ] = None
    accept_gap: Annotated[bool, Meta(description="Import a file although some of it is missing.")] = False
    keep_repeats: Annotated[bool, Meta(description="Import entries that look like ones already here.")] = (
        False
    )
