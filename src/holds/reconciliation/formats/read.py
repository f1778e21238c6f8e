"""Recognises a file's format and hands it to the right reader."""

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections import Counter

from . import adyen, bank_csv, camt053, json_pages, lithic, marqeta, report_csv, stripe
from .errors import FileError, at, quoted
from .json_pages import Pages
from .options import Format, ReadOptions
from .records import Contents
from .table import has_header
from .values import YEARS

FILE_BYTES_MAX = 200_000_000

_XML_START = re.compile(rb"[\s\x00\xef\xbb\xbf\xfe\xff]{0,1024}<")
_JSON_START = re.compile(r"\s*(\{|\[\s*[{\]])")
_MARKS = {BOM_UTF8: "utf-8", BOM_UTF16_LE: "utf-16", BOM_UTF16_BE: "utf-16"}
_NOT_READ = {
    b"PK\x03\x04": "this is a ZIP archive or an Excel workbook; unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "this is an Excel workbook; save it as CSV",
    b"\x1f\x8b": "this file is compressed with gzip; unpack it first",
    b"%PDF": "this is a PDF; ask the bank for camt.053 or CSV",
    b":20:": "this is an MT940 statement; ask the bank for camt.053 or CSV",
}


def check_size(size_bytes: int) -> None:
    """Refuses an oversize file. Call it with a length on disk or in a header, to avoid loading one."""
    if size_bytes > FILE_BYTES_MAX:
        raise FileError(f"the file is over the size limit of {FILE_BYTES_MAX // 10**6} MB; send it in parts")


def read_file(data: bytes, options: ReadOptions | None = None, token_map: bytes | None = None) -> Contents:
    """Reads a whole file or raises FileError. `token_map` is the second file that Marqeta's report needs."""
    contents = _read(data, options or ReadOptions(), token_map)
    _check_ids(contents)
    _check_dates(contents)
    return contents


def _read(data: bytes, options: ReadOptions, token_map: bytes | None) -> Contents:
    check_size(len(data))
    for start, message in _NOT_READ.items():
        if data.startswith(start):
            raise FileError(message)
    if options.format == "camt053" or (not options.format and _XML_START.match(data)):
        return camt053.read(data, options)
    source = _decode(data, options)
    match options.format or _recognise(source, options), source:
        case "bank-csv", str(text):
            return bank_csv.read(text, options)
        case "report-csv", str(text):
            contents = report_csv.read(text, options)
        case "adyen", str(text):
            contents = adyen.read(text, options)
        case "stripe", Pages() as pages:
            contents = stripe.read(pages)
        case "lithic", Pages() as pages:
            contents = lithic.read(pages)
        case "marqeta", _:
            with at("the token map"):
                tokens = None if token_map is None else _decode(token_map, options)
            contents = marqeta.read(source, options, tokens)
        case name, _:
            raise FileError(
                f"the format {name} is not read from {'CSV' if isinstance(source, str) else 'JSON'}"
            )
    return contents


def _decode(data: bytes, options: ReadOptions) -> str | Pages:
    text = decode_text(data, options)
    return json_pages.parse(text) if _JSON_START.match(text) else text


def decode_text(data: bytes, options: ReadOptions) -> str:
    encoding = next((name for mark, name in _MARKS.items() if data.startswith(mark)), options.encoding)
    try:
        text = data.decode(encoding).removeprefix("\N{BYTE ORDER MARK}")
    except LookupError as error:
        raise FileError(f"the option encoding names an unknown one: {quoted(options.encoding)}") from error
    except ValueError as error:
        raise FileError(
            f"the file is not {encoding} text ({error}); save it as UTF-8, "
            "or set the option encoding, as in encoding=cp1252 or encoding=utf-16"
        ) from error
    if not text or text.isspace():
        raise FileError("the file is empty")
    if "\0" in text or "\\u0000" in text:
        raise FileError("the file has NUL characters; if it is UTF-16 text, set the option encoding=utf-16")
    return text


def _recognise(source: str | Pages, options: ReadOptions) -> Format:
    if isinstance(source, str):
        if has_header(source, adyen.SIGNATURE):
            return "adyen"
        if has_header(source, marqeta.SIGNATURE):
            return "marqeta"
        return "report-csv" if options.processor else "bank-csv"
    first = source.records[0] if source.records else {}
    if "object" in first:
        return "stripe"
    if "report_date" in first and ("details" in first or "transactions_gross_amount" in first):
        return "lithic"
    if "transaction_token" in first:
        return "marqeta"
    raise FileError(
        "this JSON has no records of Stripe, Lithic or Marqeta; if it is theirs, set the option format"
    )


def _check_ids(contents: Contents) -> None:
    """Pages that overlap would count the same money twice."""
    rows = contents.report.rows + contents.report.totals if contents.report else ()
    for row_id, count in Counter(row.id for row in rows).items():
        if count > 1:
            raise FileError(f"the report has {count} rows with the id {quoted(row_id)}")


def _check_dates(contents: Contents) -> None:
    """Some systems write 0001-01-01 or 9999-12-31 for no date. The database would store them as infinity."""
    rows = contents.report.rows + contents.report.totals if contents.report else ()
    entries = [entry for statement in contents.statements for entry in statement.entries]
    days = {day for entry in entries for day in (entry.booked_on, entry.value_on)}
    days |= {day for statement in contents.statements for day in (statement.starts_on, statement.ends_on)}
    for day in days | {row.report_date for row in rows}:
        if day and day.year not in YEARS:
            raise FileError(f"the date {day} is not in the years {YEARS[0]} to {YEARS[-1]}; correct it")
