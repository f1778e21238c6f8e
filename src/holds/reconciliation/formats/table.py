"""Finds the table in a CSV file, and reads its columns by what they hold."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from functools import lru_cache
from itertools import islice

from anyascii import anyascii
from msgspec import Struct

from holds.ledger.money import EXPONENTS

from . import spelling, values
from .errors import FileError, at, quoted
from .options import ReadOptions

ROWS_MAX = 500_000
_HEADER_ROW_MAX = 50
_HEAD_CHARACTERS = 64 * 1024
_DELIMITERS = ",;\t|"
_NO_VALUE = {"-", "--", "\N{EN DASH}", "\N{EM DASH}", "n/a", "na", "#n/a", "null", "none"}
_TOTALS = {"total", "totals", "subtotal", "grandtotal", "sum", "summe", "gesamt", "totaal", "totale"}
_FIGURES = re.compile(r"^[-+(]?\d|[,;|] ?[-+(]?\d+[.,]\d")  # An amount, or a row squeezed into one cell.
_ROUNDED_NUMBER = re.compile(r"\d([.,]\d+)?[Ee]\+\d+")
_WHOLE_NUMBER = re.compile(r"(\d+)[.,]0+")
_HEADING_CURRENCY = re.compile(r"[ _(\[]+(?:in )?([a-z]{3}|[€£$])[)\]]?$", re.IGNORECASE)


class Layout(Struct, frozen=True):
    """A kind of table."""

    headings: Mapping[str, str]  # For each field, the headings that it goes by: best first, with commas.
    required: tuple[str, ...]  # Fields that make a row the header. "a|b" asks for either.
    joined: tuple[str, ...] = ()  # Fields that take every column that fits, not only the best.
    rows_max: int = ROWS_MAX
    advice: str = "name the columns with the option columns, as in columns=date=Posted,amount=Sum"


class Row(Struct, gc=False):
    place: str
    cells: list[str]


@lru_cache(maxsize=4096)
def simplify(text: str) -> str:
    """A heading or a keyword without its letter case, accents, spaces and punctuation."""
    return re.sub("[^a-z0-9]", "", anyascii(text).lower())


def is_blank(cell: str) -> bool:
    return cell.lower() in _NO_VALUE


def is_total(cell: str) -> bool:
    return simplify(cell) in _TOTALS


class Table:
    def __init__(self, header: list[str], layout: Layout, options: ReadOptions) -> None:
        self.header = header
        self.options = options
        self.title: list[str] = []  # The cells above the header.
        self.rows: list[Row] = []
        self.columns: dict[str, list[int]] = {}
        self.missing: list[str] = []
        self._find_columns(layout)

    def _find_columns(self, layout: Layout) -> None:
        mapping = _parse_mapping(self.options.columns)
        full_names = [simplify(heading) for heading in self.header]
        names = [simplify(split_heading(heading)[0]) for heading in self.header]
        for field, heading in mapping.items():
            if found := [i for i, name in enumerate(full_names) if name and name == simplify(heading)]:
                self.columns[field] = found
            elif heading:
                self.missing.append(quoted(heading))
        taken = {index for found in self.columns.values() for index in found}
        for field, headings in layout.headings.items():
            if field in mapping:
                continue
            for heading in map(simplify, headings.split(",")):
                found = [i for i, name in enumerate(names) if name == heading and i not in taken]
                if found and (field not in self.columns or field in layout.joined):
                    self.columns.setdefault(field, []).extend(found)
                    taken.update(found)
        for fields in layout.required:
            if not any(field in self.columns for field in fields.split("|")):
                self.missing.append(fields.replace("|", " or "))

    def check_header(self, layout: Layout, place: str) -> None:
        if unknown := _parse_mapping(self.options.columns).keys() - layout.headings.keys():
            known = ", ".join(layout.headings)
            raise FileError(f"the option columns names {quoted(min(unknown))}; the fields are {known}")
        if self.missing:
            raise FileError(
                f"{place}: no column for {', '.join(self.missing)} among {quoted(', '.join(self.header))}; "
                + layout.advice
            )
        for field, found in self.columns.items():
            if len(found) > 1 and field not in layout.joined:
                raise FileError(
                    f"{place}: {' and '.join(quoted(self.header[index]) for index in found)} could each be "
                    f"the {field}; rename one, or choose with the option columns={field}=HEADING"
                )

    def text(self, row: Row, field: str) -> str:
        found = self.columns.get(field)
        if not found:
            return ""
        text = row.cells[found[0]] if len(found) == 1 else " ".join(row.cells[i] for i in found).strip()
        return "" if is_blank(text) else text

    def id(self, row: Row, field: str) -> str:
        """An id, which a spreadsheet may have taken for a number."""
        text = unicodedata.normalize("NFKC", self.text(row, field))
        if _ROUNDED_NUMBER.fullmatch(text):
            raise FileError(f"{row.place}: the id {quoted(text)} may have lost digits; save it as text")
        return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(text)) else text

    def is_note(self, row: Row) -> bool:
        """Whether a row is a total or a remark. A dated row never is: Total also sells petrol."""
        if any(spelling.date_readings(self.text(row, field)) for field in ("date", "value_date")):
            return False
        filled = [cell for cell in row.cells if cell]
        is_remark = len(filled) == 1 and not _FIGURES.search(filled[0])
        return is_remark or any(map(is_total, filled))

    def _cells(self, fields: Sequence[str]) -> Iterator[spelling.Cell]:
        return ((row.place, text) for row in self.rows for field in fields if (text := self.text(row, field)))

    def dates(self, *fields: str) -> list[list[date | None]]:
        """Each row's dates in these fields."""
        days = spelling.read_dates(self._cells(fields), self.options.date_order)
        return [[days.get(self.text(row, field)) for field in fields] for row in self.rows]

    def money(self, *fields: str) -> list[tuple[str, list[int | None]]]:
        """Each row's currency, and its amounts in these fields."""
        numbers = spelling.read_amounts(self._cells(fields), self.options.decimal_mark)
        headings = [self.header[index] for field in fields for index in self.columns.get(field, ())]
        in_header = [named for heading in headings if (named := split_heading(heading)[1])]
        in_cells = {text: named for text in numbers if (named := spelling.currencies_named(text))}
        # A line such as the closing balance often leaves the currency to the rest of the table.
        in_column = {text.upper() for _, text in self._cells(["currency"])}
        in_column = in_column or {named[0] for named in in_cells.values() if len(named) == 1}
        default = in_column.pop() if len(in_column) == 1 else self.options.currency
        money = []
        for row in self.rows:
            texts = [self.text(row, field) for field in fields]
            with at(row.place):
                marks = in_header + [in_cells[text] for text in texts if text in in_cells]
                currency = _currency(self.text(row, "currency") or default, marks)
                shift = -EXPONENTS[currency] if self.options.units == "minor" else 0
                amounts = [
                    values.minor_units(numbers[text].scaleb(shift), currency) if text else None
                    for text in texts
                ]
            money.append((currency, amounts))
        return money


def _currency(stated: str | None, marks: list[tuple[str, ...]]) -> str:
    """A row's currency, which every symbol or code beside its amounts has to agree with."""
    currency = values.currency_code(stated or next((mark[0] for mark in marks if len(mark) == 1), None))
    for mark in marks:
        if currency not in mark:
            raise ValueError(f"the currency is {currency}, but an amount is marked as {' or '.join(mark)}")
    return currency


def split_heading(heading: str) -> tuple[str, tuple[str, ...]]:
    """Takes the currency off a heading such as "Amount (EUR)"."""
    if match := _HEADING_CURRENCY.search(heading[-20:]):
        named = spelling.currencies_named(match[1])
        if named[0] in EXPONENTS:
            return heading.removesuffix(match[0]), named
    return heading, ()


def _parse_mapping(columns: str) -> dict[str, str]:
    pairs = [pair.partition("=") for pair in re.split(r",(?= *\w+ *=)", columns) if pair.strip()]
    if not all(equals for _, equals, _ in pairs):
        raise FileError("the option columns takes field=heading pairs, as in date=Posted,amount=Sum")
    return {field.strip().lower(): heading.strip() for field, _, heading in pairs}


def _lines(text: str, delimiter: str, strict: bool) -> Iterator[list[str]]:
    stream = io.StringIO(text, newline="")
    for cells in csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=strict):
        yield [_clean(cell) for cell in cells]


def _clean(cell: str) -> str:
    """Drops spare white space, and the ="007" or '007 that makes a spreadsheet keep a cell as text."""
    cell = " ".join(cell.split())
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell.removeprefix("'")


def _best_header(text: str, layout: Layout, options: ReadOptions) -> tuple[Table, int, str]:
    """The row and the delimiter that fit the layout best."""
    candidates = []
    for delimiter in _DELIMITERS:
        with suppress(csv.Error):  # Under the wrong delimiter, quotes need not pair up.
            head = islice(_lines(text[:_HEAD_CHARACTERS], delimiter, strict=False), _HEADER_ROW_MAX)
            for number, cells in enumerate(head, start=1):
                candidates.append((Table(cells, layout, options), number, delimiter))

    def fit(candidate: tuple[Table, int, str]) -> tuple[int, int, int]:
        table = candidate[0]
        return -len(table.missing), len(table.columns), len(table.header)

    return max(candidates, key=fit, default=(Table([], layout, options), 1, ","))


def has_header(text: str, layout: Layout) -> bool:
    return not _best_header(text, layout, ReadOptions())[0].missing


def from_csv(text: str, layout: Layout, options: ReadOptions) -> Table:
    table, header_number, delimiter = _best_header(text, layout, options)
    table.check_header(layout, f"row {header_number}")
    number = 0
    try:
        # Strict, or a quote that is never closed would swallow the rows after it.
        for number, cells in enumerate(_lines(text, delimiter, strict=True), start=1):
            if number > layout.rows_max:
                raise FileError(f"the file is over the limit of {layout.rows_max:,} rows; send it in parts")
            if number < header_number:
                table.title += cells
            elif number > header_number and any(cells) and cells != table.header:
                table.rows.append(Row(f"row {number}", cells))
    except csv.Error as error:
        raise FileError(f"row {number + 1}: the quotes do not pair up ({error})") from error
    _align(table, delimiter)
    return table


def _align(table: Table, delimiter: str) -> None:
    """Pads short rows. Refuses long ones, since an unquoted 1,234.50 moves every cell after it."""
    width = len(table.header)
    named_width = max(index for index, heading in enumerate(table.header) if heading) + 1
    # Some banks end every row but the header with a delimiter.
    allowed = max(width, min((len(row.cells) for row in table.rows if len(row.cells) >= width), default=0))
    for row in table.rows:
        if len(row.cells) > allowed or any(row.cells[named_width:]):
            raise FileError(
                f"{row.place}: there are more cells than headings; put quotes around a value "
                f"that contains {quoted(delimiter)}"
            )
        row.cells += [""] * (width - len(row.cells))


def from_records(records: Sequence[Mapping[str, object]], layout: Layout, options: ReadOptions) -> Table:
    """A table from JSON objects."""
    table = Table(list(dict.fromkeys(name for record in records for name in record)), layout, options)
    if records:
        table.check_header(layout, "record 1")
    for number, record in enumerate(records, start=1):
        cells = ["" if record.get(name) is None else str(record[name]) for name in table.header]
        table.rows.append(Row(f"record {number}", cells))
    return table
